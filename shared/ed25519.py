"""Ed25519 (RFC 8032), and its public keys as a JWKS (RFC 8037). Only their use imports cryptography."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from types import ModuleType
from typing import Any, ClassVar, Self

from .errors import ConfigError

SCHEME = "ed25519"
_KEY_TYPE = {"kty": "OKP", "crv": "Ed25519"}


@dataclass(frozen=True)
class PublicKey:
    id: str
    point: bytes
    retired_at: ClassVar[None] = None
    """A JWKS leaves a retired key out."""
    digits: ClassVar[int] = 128

    @classmethod
    def of(cls, seed: bytes) -> Self:
        point: bytes = _private_key(seed).public_key().public_bytes_raw()
        return cls(hashlib.sha256(point).hexdigest()[:16], point)

    def accepts(self, message: bytes, signed: str) -> bool:
        key = _library().Ed25519PublicKey.from_public_bytes(self.point)
        from cryptography.exceptions import InvalidSignature

        if not re.fullmatch("[0-9a-f]{128}", signed):  # one spelling, so that a backend may tell replays by it
            return False
        try:
            key.verify(bytes.fromhex(signed), message)
        except InvalidSignature:
            return False
        return True


def sign(seed: bytes, message: bytes) -> str:
    signature: bytes = _private_key(seed).sign(message)
    return signature.hex()


def as_jwks(keys: Iterable[PublicKey]) -> dict[str, Any]:
    def as_jwk(key: PublicKey) -> dict[str, str]:
        x = base64.urlsafe_b64encode(key.point).decode().rstrip("=")
        return {**_KEY_TYPE, "x": x, "kid": key.id, "use": "sig", "alg": "EdDSA"}

    return {"keys": list(map(as_jwk, dict.fromkeys(keys)))}


def from_jwks(jwks: object) -> list[PublicKey]:
    """Keys of other types or uses are passed over, as RFC 7517 asks."""
    listed = jwks.get("keys") if isinstance(jwks, Mapping) else None
    if not isinstance(listed, list) or not all(isinstance(each, Mapping) for each in listed):
        raise ConfigError('the JWKS must be what `roundserve keys public` prints, parsed: {"keys": [{...}]}')
    ours = [each for each in listed if _KEY_TYPE.items() <= each.items() and each.get("use", "sig") == "sig"]
    if not ours:
        raise ConfigError("the JWKS has no Ed25519 key for signatures; take it from `roundserve keys public`")
    return list(map(_from_jwk, ours))


def _from_jwk(jwk: Mapping[str, Any]) -> PublicKey:
    kid, x = jwk.get("kid"), jwk.get("x")
    if "d" in jwk:
        raise ConfigError('the JWKS holds a private key, in "d"; a verifier must have only the public one')
    if not (isinstance(kid, str) and isinstance(x, str) and re.fullmatch("[A-Za-z0-9_-]{43}", x)):
        raise ConfigError('each Ed25519 key of the JWKS needs a "kid", and an "x" of 32 bytes in base64url')
    return PublicKey(kid, base64.urlsafe_b64decode(f"{x}="))


@lru_cache(maxsize=32)  # making one costs as much as a signature
def _private_key(seed: bytes) -> Any:
    return _library().Ed25519PrivateKey.from_private_bytes(seed)


def _library() -> ModuleType:
    try:
        from cryptography.hazmat.primitives.asymmetric import ed25519
    except ImportError:
        raise ConfigError("Ed25519 signatures need cryptography; pip install cryptography") from None
    return ed25519
