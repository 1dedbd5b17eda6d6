"""Where secrets come from: two environment variables, then the secrets file. None is built in."""

import hmac
import os
import secrets
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from . import schema
from .errors import ConfigError
from .files import read_json_object, write_json

SECRETS_FORMAT = 1


@dataclass(frozen=True)
class Key:
    secret: str = field(repr=False)
    created_at: int = 0
    retired_at: int | None = None

    @property
    def id(self) -> str:
        return hmac.new(self.secret.encode(), b"key_id", "sha256").hexdigest()[:8]

    @classmethod
    def generate(cls) -> "Key":
        return cls(secrets.token_hex(32), created_at=int(time.time()))


@dataclass(frozen=True)
class _SecretsFile:
    format: int
    keys: list[Key]
    """Oldest first."""


def secrets_path() -> Path:
    if named := os.environ.get("ROUNDSERVE_SECRETS_FILE"):
        return Path(named).expanduser().absolute()
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config_home) / "roundserve" / "secrets.json"


def read_keys(path: Path) -> list[Key]:
    advice = 'must look like {"format": 1, "keys": [{"secret": "..."}]}'
    keys = schema.read_secret(_SecretsFile, read_json_object(path), SECRETS_FORMAT, path=path, advice=advice).keys
    if not keys or not all(key.secret for key in keys):
        raise ConfigError(f"{path} {advice}")
    return keys


def write_keys(path: Path, keys: list[Key]) -> None:
    write_json(path, asdict(_SecretsFile(SECRETS_FORMAT, keys)), private=True)


class Keyring:
    """The keys of one round. The file is read again when it changes, so rotation needs no restart."""

    def __init__(self, task: str, round_id: int) -> None:
        self._variables = (
            f"ROUNDSERVE_SECRET_{task.upper().replace('-', '_')}_R{round_id}",
            "ROUNDSERVE_SECRET",
        )
        self._cached: tuple[object, list[Key]] = (None, [])

    def keys(self) -> list[Key]:
        """Oldest first, retired ones included."""
        for name in self._variables:
            if secret := os.environ.get(name):
                return [Key(secret)]
        path = secrets_path()
        try:
            status = path.stat()
        except OSError as error:
            raise ConfigError(
                f"no secret: set {' or '.join(self._variables)}, or put the secrets file at {path} "
                f"({error.strerror}). `roundserve build` makes one."
            ) from None
        version = (path, status.st_ino, status.st_mtime_ns, status.st_size)
        if version != self._cached[0]:
            self._cached = (version, read_keys(path))
        return self._cached[1]

    def signing_key(self) -> Key:
        for key in reversed(self.keys()):
            if key.retired_at is None:
                return key
        raise ConfigError(f"every key in {secrets_path()} is retired; run `roundserve keys rotate`")
