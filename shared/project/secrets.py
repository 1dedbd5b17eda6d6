"""The command line's care of the secrets file. Servers only ever read it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from ..errors import ConfigError
from ..keys import Key, read_keys, secrets_path, write_keys
from ..terminal import say


def ensure_secret() -> None:
    """Make the secrets file, with a random key, unless there is a secret for every round already."""
    if os.environ.get("ROUNDSERVE_SECRET") or secrets_path().exists():
        return
    with locked(secrets_path()) as path:
        if not path.exists():
            write_keys(path, [Key.generate()])
            say(f"Made a signing key in {path}")


def rotate_key() -> Key:
    """Add a key, which signs from now on."""
    key = Key.generate()
    with locked(secrets_path()) as path:
        write_keys(path, [*(read_keys(path) if path.exists() else []), key])
    return key


def retire_key(key_id: str) -> None:
    """Stop accepting a key. It stays in the file, so that a verifier can say why it refuses a reply."""
    with locked(secrets_path()) as path:
        keys = read_keys(path)
        if key_id not in (ids := [key.id for key in keys]):
            # What was typed is not repeated: it may be the secret itself.
            raise ConfigError(f"{path} has no key with that id; it has {', '.join(ids)}")
        if not any(key.retired_at is None and key.id != key_id for key in keys):
            raise ConfigError(f"without {key_id} no key could sign; run `roundserve keys rotate` first")
        now = int(time.time())
        write_keys(path, [replace(key, retired_at=key.retired_at or now) if key.id == key_id else key for key in keys])


@contextmanager
def locked(file: Path) -> Iterator[Path]:
    """Hold the file against other commands, so that none overwrites a key or token that another just made."""
    path = file.resolve()  # replacing a link would leave servers that read its target behind
    if path.exists() and path.stat().st_uid != os.geteuid():
        raise ConfigError(f"{path} belongs to another user, whose server could not read a new one; run this as them")
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield path
