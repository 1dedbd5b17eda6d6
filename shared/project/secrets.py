"""The command line's care of the files of secrets and of private keys. Servers only ever read them."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from ..archive.record import Record
from ..errors import ConfigError
from ..keys import KINDS, Key, Keyring, PrivateKey, read_keys, write_keys
from ..terminal import say
from .history import Event, recorded_beside


def ensure_secret(kind: type[Key] = Key) -> None:
    """Make the file of this kind, with a random key, unless there is one for every round already."""
    if os.environ.get(kind.variable) or kind.path().exists():
        return
    with locked(kind.path()) as path:
        if not path.exists():
            key = kind.generate()
            with recorded_beside(path, Event(action="key-add", subject=key.id, detail=kind.scheme)):
                write_keys(path, [key])
            say(f"Made a signing key in {path}")


def ensure_private_key(record: Record) -> None:
    """If the round signs with one, and has none."""
    if record.interface.signature == PrivateKey.scheme and not Keyring(record.task, record.round_id, PrivateKey).exists:
        ensure_secret(PrivateKey)


def ensure_key(record: Record) -> None:
    """Whichever key the round needs to start."""
    ensure_private_key(record)
    if record.interface.signs and record.interface.signature != PrivateKey.scheme:
        ensure_secret()


def kinds_on_file() -> list[type[Key]]:
    return [kind for kind in KINDS if kind.path().exists()]


def rotate_key(kind: type[Key] = Key, reason: str | None = None) -> Key:
    """Add a key, which signs from now on."""
    key = kind.generate()
    with locked(kind.path()) as path:
        keys = read_keys(path, kind) if path.exists() else []
        with recorded_beside(path, Event(action="key-rotate", subject=key.id, detail=kind.scheme, reason=reason)):
            write_keys(path, [*keys, key])
    return key


def retire_key(key_id: str, reason: str | None = None) -> None:
    """Stop accepting a key. It stays in its file, so that a verifier can say why it refuses a reply."""
    kind = _kind_with(key_id)
    with locked(kind.path()) as path:
        keys = read_keys(path, kind)
        if not any(key.retired_at is None and key.id != key_id for key in keys):
            raise ConfigError(f"without {key_id} no key could sign; run `roundserve keys rotate` first")
        now = int(time.time())
        keys = [replace(key, retired_at=key.retired_at or now) if key.id == key_id else key for key in keys]
        with recorded_beside(path, Event(action="key-retire", subject=key_id, detail=kind.scheme, reason=reason)):
            write_keys(path, keys)


def _kind_with(key_id: str) -> type[Key]:
    searched = []
    for kind in kinds_on_file():
        if key_id in (ids := [key.id for key in read_keys(kind.path(), kind)]):
            return kind
        searched.append(f"{kind.path()} has {', '.join(ids)}")
    # What was typed is not repeated: it may be the secret itself.
    raise ConfigError("; ".join(["there is no key with that id", *searched]))


@contextmanager
def locked(file: Path) -> Iterator[Path]:
    """Hold the file against other commands, so that none overwrites a key or token that another just made."""
    path = file.resolve()  # replacing a link would leave servers that read its target behind
    if path.exists() and path.stat().st_uid != os.geteuid():
        raise ConfigError(f"{path} belongs to another user, whose server could not read a new one; run this as them")
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield path
