"""Named tokens, which outlive a restart. The file holds only their hashes."""

import hashlib
import hmac
import logging
import os
import re
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from .. import schema
from ..errors import ConfigError
from ..files import read_json_object, write_json
from ..keys import secrets_path
from ..terminal import printable, say
from .history import Event, recorded_beside
from .secrets import locked

TOKENS_FORMAT = 1
TOKEN = re.compile(r"rs_[A-Za-z0-9_-]{43}")
NOT_ON_TORCHSERVE = "TorchServe takes only the tokens of its own start; for named tokens, serve with --backend fastapi"


@dataclass(frozen=True)
class NamedToken:
    name: str
    sha256: str
    """A token is 256 random bits, so neither a salt nor a slow hash would add anything."""
    manage: bool
    created_at: int = schema.bounded(least=0, most=2**36)


@dataclass(frozen=True)
class _TokensFile:
    format: int
    tokens: list[NamedToken]


def tokens_path() -> Path:
    named = os.environ.get("ROUNDSERVE_TOKENS_FILE")
    return Path(named).expanduser().absolute() if named else secrets_path().with_name("tokens.json")


def read_tokens(path: Path) -> list[NamedToken]:
    if not path.exists():
        return []
    advice = "is not a file of tokens; restore it, or delete it and add them again"
    return schema.read_secret(_TokensFile, read_json_object(path), TOKENS_FORMAT, path=path, advice=advice).tokens


def add_token(name: str, *, manage: bool = False, reason: str | None = None) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
        raise ConfigError(
            "a token's name has 1 to 64 letters, digits or _ . @ -, and starts with none of the last three"
        )
    if TOKEN.search(name):
        raise ConfigError("that is a token; give a name for the new one, such as the service that will use it")
    token = f"rs_{secrets.token_urlsafe(32)}"
    with locked(tokens_path()) as path:
        tokens = read_tokens(path)
        for each in tokens:
            if each.name.lower() == name.lower():  # as authors and reviewers, Sam and sam count as one person
                raise ConfigError(f"{path} already has a token named {each.name}; revoke it, or pick another name")
        event = Event(action="token-add", subject=name, detail="manage" if manage else "predict", reason=reason)
        with recorded_beside(path, event):
            _write(path, [*tokens, NamedToken(name, _hash(token), manage, int(time.time()))])
    return token


def revoke_token(name: str, reason: str | None = None) -> None:
    with locked(tokens_path()) as path:
        tokens = read_tokens(path)
        if name not in (names := [each.name for each in tokens]):
            # What was typed is not repeated: it may be the token itself.
            raise ConfigError(f"{path} has no token of that name; it has {', '.join(names) or 'none'}")
        with recorded_beside(path, Event(action="token-revoke", subject=name, reason=reason)):
            _write(path, [each for each in tokens if each.name != name])


def remark_on_tokens(backend: str) -> None:
    """Tell of named tokens that a server is about to refuse."""
    try:
        with suppress(OSError, RuntimeError):  # no file that it may look for, or no home
            if read_tokens(tokens_path()) and backend == "torchserve":
                say(f"The tokens in {tokens_path()} will not work. {NOT_ON_TORCHSERVE}.")
    except ConfigError as error:
        say(printable(f"Every named token is refused: {error}"))


def _write(path: Path, tokens: list[NamedToken]) -> None:
    write_json(path, asdict(_TokensFile(TOKENS_FORMAT, tokens)), private=True)


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Gate:
    """Who may use one port. The file is read again when it changes, so a revocation needs no restart."""

    def __init__(self, own_token: str | None, *, manages: bool = False) -> None:
        """Without a token of its own, the port is open."""
        self._own, self._manages = own_token, manages
        self._known: tuple[object, dict[str, str]] = None, {}
        """The file's version, and the name of each hash. They change together, for any thread that reads them."""

    def admits(self, token: str) -> bool:
        if self._own is None or hmac.compare_digest(token.encode(), self._own.encode()):
            return True
        return self.name_of(token) is not None

    def name_of(self, token: str) -> str | None:
        """None for all but the named tokens that open this port."""
        try:
            status = (path := tokens_path()).stat()
        except (OSError, RuntimeError):  # no such file, or no home to look in
            return None
        known, names = self._known
        if (version := (status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size)) != known:
            try:
                names = {each.sha256: each.name for each in read_tokens(path) if each.manage or not self._manages}
            except ConfigError as error:
                names = {}
                logging.getLogger("roundserve").error("Every named token is refused: %s", error)
            self._known = version, names
        return names.get(_hash(token))
