"""Where keys come from: two environment variables, then a file. None is built in.

Secrets and private keys lie in files of their own. The secrets file is handed to backends that verify HMACs, which must
not be able to sign with Ed25519; and released archives refuse a secrets file that has anything new in it.
"""

import hmac
import os
import re
import secrets
import time
from dataclasses import asdict, dataclass, field, make_dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

from . import ed25519, schema
from .errors import ConfigError
from .files import read_json_object, write_json

SECRETS_FORMAT = 1


def secrets_path() -> Path:
    if named := os.environ.get("ROUNDSERVE_SECRETS_FILE"):
        return Path(named).expanduser().absolute()
    config_home = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config_home) / "roundserve" / "secrets.json"


@dataclass(frozen=True)
class Key:
    """A secret that both signs and verifies. The class variables say where keys of a kind are kept."""

    secret: str = field(repr=False)
    created_at: int = 0
    retired_at: int | None = None

    scheme: ClassVar[str] = "hmac-sha256"
    noun: ClassVar[str] = "secret"
    variable: ClassVar[str] = "ROUNDSERVE_SECRET"
    listed_as: ClassVar[str] = "keys"
    """In its file. Each kind has its own name there, so that one kind's file is never read as the other's."""
    digits: ClassVar[int] = 64
    """Of a signature."""

    @staticmethod
    def path() -> Path:
        return secrets_path()

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_hex(32), created_at=int(time.time()))

    @property
    def id(self) -> str:
        return self.sign(b"key_id")[:8]

    def sign(self, message: bytes) -> str:
        return hmac.new(self.secret.encode(), message, "sha256").hexdigest()

    def accepts(self, message: bytes, signed: str) -> bool:
        return hmac.compare_digest(self.sign(message), signed)


@dataclass(frozen=True)
class PrivateKey(Key):
    """Its secret is the 32 bytes of an Ed25519 private key, in hex."""

    scheme = ed25519.SCHEME
    noun = "private key"
    variable = "ROUNDSERVE_PRIVATE_KEY"
    listed_as = "private_keys"
    digits = ed25519.PublicKey.digits

    def __post_init__(self) -> None:
        if not re.fullmatch("[0-9a-fA-F]{64}", self.secret.strip()):
            raise ConfigError("must be 64 hex digits, as `openssl rand -hex 32` prints")

    @staticmethod
    def path() -> Path:
        if named := os.environ.get("ROUNDSERVE_PRIVATE_KEYS_FILE"):
            return Path(named).expanduser().absolute()
        # Each secrets file of a folder has its own, or rotating a copy would change the key that servers sign with.
        beside = secrets_path()
        prefix = "" if beside.name == "secrets.json" else f"{beside.name.removesuffix('.json')}."
        return beside.parent / f"{prefix}private_keys.json"

    @property
    def public(self) -> ed25519.PublicKey:
        return ed25519.PublicKey.of(bytes.fromhex(self.secret))

    @property
    def id(self) -> str:
        return self.public.id

    def sign(self, message: bytes) -> str:
        return ed25519.sign(bytes.fromhex(self.secret), message)

    def accepts(self, message: bytes, signed: str) -> bool:
        return self.public.accepts(message, signed)


KINDS = (Key, PrivateKey)


def kind_for(signature: str) -> type[Key]:
    """The kind of key that a round with this ``signature`` signs with."""
    return PrivateKey if signature == PrivateKey.scheme else Key


def key_files() -> dict[str, str]:
    """The variables that show a process in another directory these same files."""
    return {"ROUNDSERVE_SECRETS_FILE": str(Key.path()), "ROUNDSERVE_PRIVATE_KEYS_FILE": str(PrivateKey.path())}


def read_keys(path: Path, kind: type[Key] = Key) -> list[Key]:
    """Oldest first."""
    advice = f'must look like {{"format": 1, "{kind.listed_as}": [{{"secret": "..."}}]}}'
    layout = make_dataclass("KeyFile", [("format", int), (kind.listed_as, list[kind])])  # type: ignore[valid-type]
    file: object = schema.read_secret(layout, read_json_object(path), SECRETS_FORMAT, path=path, advice=advice)
    keys: list[Key] = getattr(file, kind.listed_as)
    if not keys or not all(key.secret for key in keys):
        raise ConfigError(f"{path} {advice}")
    return keys


def write_keys(path: Path, keys: list[Key]) -> None:
    write_json(path, {"format": SECRETS_FORMAT, keys[0].listed_as: list(map(asdict, keys))}, private=True)


def variables_set(kind: type[Key]) -> list[str]:
    """Those that hold a key, for every round or for one."""
    pattern = rf"{kind.variable}(_.+_R[0-9]+)?"
    return sorted(name for name, value in os.environ.items() if value and re.fullmatch(pattern, name))


def public_keys() -> dict[str, Any]:
    """The JWKS of each private key that some round would sign or verify with here."""
    keys = [_from_variable(name, PrivateKey) for name in variables_set(PrivateKey)]
    if not os.environ.get(PrivateKey.variable) and PrivateKey.path().exists():
        keys += read_keys(PrivateKey.path(), PrivateKey)
    return jwks_of(keys)


def jwks_of(keys: list[Key]) -> dict[str, Any]:
    return ed25519.as_jwks(key.public for key in keys if isinstance(key, PrivateKey) and key.retired_at is None)


def _from_variable(name: str, kind: type[Key]) -> Key:
    try:
        return kind(os.environ[name])
    except ConfigError as error:
        raise ConfigError(f"{name} {error}") from None


class Keyring:
    """The keys of one round, of one kind. The file is read again when it changes, so rotation needs no restart."""

    def __init__(self, task: str, round_id: int, kind: type[Key] = Key) -> None:
        self.kind = kind
        self.variables = (f"{kind.variable}_{task.upper().replace('-', '_')}_R{round_id}", kind.variable)
        self._cached: tuple[object, list[Key]] = (None, [])

    @property
    def exists(self) -> bool:
        return any(map(os.environ.get, self.variables)) or os.path.exists(self.kind.path())  # noqa: PTH110 never raises

    def keys(self) -> list[Key]:
        """Oldest first, retired ones included."""
        for name in self.variables:
            if os.environ.get(name):
                return [_from_variable(name, self.kind)]
        path, noun = self.kind.path(), self.kind.noun
        try:
            status = path.stat()
        except OSError as error:
            raise ConfigError(
                f"no {noun}: set {' or '.join(self.variables)}, or put the {noun}s file at {path} "
                f"({error.strerror}). `roundserve build` makes one."
            ) from None
        version = (path, status.st_ino, status.st_mtime_ns, status.st_size)
        if version != self._cached[0]:
            self._cached = (version, read_keys(path, self.kind))
        return self._cached[1]

    def signing_key(self) -> Key:
        for key in reversed(self.keys()):
            if key.retired_at is None:
                return key
        raise ConfigError(f"every key in {self.kind.path()} is retired; run `roundserve keys rotate`")
