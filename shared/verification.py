"""The consumer's side of a signature. Needs only the standard library and rfc8785."""

import hmac
from collections.abc import Mapping, Sequence
from typing import Any

from . import dynabench, signing
from .errors import ConfigError, InvalidField, VerificationError
from .keys import Key, Keyring

_RECEIPT = ("task", "task_id", "round_id", "model", "key_id", "issued_at", "signed")


def verify(
    request: Any,
    reply: Mapping[str, Any],
    *,
    task: str,
    round_id: int,
    secret: str | Sequence[str] | None = None,
) -> Mapping[str, Any]:
    """Return `reply` if that task and round gave it for `request`; else raise VerificationError.

    `task` and `round_id` are what you expect: never copy them from the reply. `request` is the
    parsed body that was sent. `secret` is one secret or several; without it they are looked up
    as the server does.
    """
    _require(reply, _RECEIPT)
    key = _key_named(reply["key_id"], _keys(secret, task, round_id))
    try:
        expected = signing.signature_of(request, reply, key.secret)
    except (ValueError, RecursionError):
        raise VerificationError("the request or reply holds a value that no server signs") from None
    _compare(expected, reply["signed"])
    if (reply["task"], reply["round_id"]) != (task, round_id):
        raise VerificationError(f"the reply is from {reply['task']}/r{reply['round_id']}, not {task}/r{round_id}")
    return reply


def verify_dynabench(
    request: Any, reply: Mapping[str, Any], *, task_id: int, round_id: int, mode: str, secret: str
) -> Mapping[str, Any]:
    """Check a ``dynabench-sha1`` reply. The scheme is weak, so `verify` never falls back to it."""
    _require(reply, ("signed",))
    claimed = {**reply, "task_id": task_id, "round_id": round_id}
    try:
        expected = dynabench.signature_of(request, claimed, secret, mode)
    except (KeyError, TypeError, AttributeError, UnicodeError, InvalidField):
        raise VerificationError(f"the request or reply does not have the shape of mode {mode!r}") from None
    _compare(expected, reply["signed"])
    return reply


def _require(reply: object, names: Sequence[str]) -> None:
    if not isinstance(reply, Mapping):
        raise VerificationError("the reply is not a JSON object, so it is not signed")
    if missing := [name for name in names if name not in reply]:
        raise VerificationError(f"the reply is not signed: it lacks {', '.join(missing)}")


def _keys(secret: str | Sequence[str] | None, task: str, round_id: int) -> list[Key]:
    if secret is None:
        return Keyring(task, round_id).keys()
    secrets = [secret] if isinstance(secret, str) else secret
    if not secrets or not all(secrets):
        raise ConfigError("the secret is empty, and anyone can sign with an empty secret")
    return [Key(each) for each in secrets]


def _key_named(key_id: object, keys: list[Key]) -> Key:
    for key in keys:
        if key.id == key_id:
            if key.retired_at is not None:
                raise VerificationError(f"the reply was signed with key {key.id}, which is retired")
            return key
    held = ", ".join(key.id for key in keys)
    raise VerificationError(f"the reply was signed with an unknown key; the keys here are {held}")


def _compare(expected: str, given: object) -> None:
    if not isinstance(given, str) or not given.isascii() or len(given) != len(expected):
        raise VerificationError(f'"signed" is not {len(expected)} hex digits: is it of another scheme?')
    if not hmac.compare_digest(expected, given):
        raise VerificationError("the signature does not match: the request or the reply was changed")
