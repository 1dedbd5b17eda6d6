"""The consumer's side of a signature. Needs only the standard library and rfc8785, and cryptography for Ed25519."""

import hmac
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, TypeAlias

from . import dynabench, ed25519, signing
from .errors import ConfigError, InvalidField, VerificationError
from .fields import quoted
from .keys import KINDS, Key, Keyring

_Verifier: TypeAlias = Key | ed25519.PublicKey
"""Each checks its own scheme and no other. A reply can only say which of the caller's keys to try."""

RECEIPT = {"task": str, "task_id": int, "round_id": int, "model": str, "key_id": str, "issued_at": int, "signed": str}
_CLOCK_SKEW_SECONDS = 60
_SHORTEST_DIGEST = 12
_OPTIONS: dict[str, tuple[Any, str]] = {
    "task": (str, "a task's name"),
    "round_id": (Number | None, "one round's number, or None for any round"),
    "task_id": (Number | None, "a number"),
    "max_age": (Number | None, "a number of seconds"),
    "expect": (Mapping | None, "a dict of the request's fields"),
    "model": (str | None, "the round's digest, as a string"),
}


def verify(
    request: Any,
    reply: Mapping[str, Any],
    *,
    task: str,
    round_id: int | None,
    secret: str | Sequence[str] | None = None,
    max_age: float | None = None,
    expect: Mapping[str, Any] | None = None,
    task_id: int | None = None,
    model: str | None = None,
    jwks: Mapping[str, Any] | None = None,
) -> Mapping[str, Any]:
    """Return `reply` if that task and round gave it for `request`; else raise VerificationError.

    `task` and `round_id` are what you expect: never copy them from the reply. A `round_id` of None
    accepts any round of the task. `request` is the parsed body that was sent.

    `secret` is one secret or several, for HMACs. `jwks` is a parsed JWKS, for Ed25519. Only what is given
    counts; with neither, keys are looked up as the server does.

    `max_age` is in seconds. `expect` holds fields that the request must have, such as a user's id.
    `model` is the round's digest, or at least its first 12 digits.
    """
    check_options(task=task, round_id=round_id, task_id=task_id, max_age=max_age, expect=expect or None, model=model)
    if model is not None and len(model) < _SHORTEST_DIGEST:
        raise ConfigError(f"give at least the first {_SHORTEST_DIGEST} digits of the model's digest")
    _require(reply, RECEIPT)
    keys = _keys(secret, jwks, task, reply["round_id"] if round_id is None else round_id)
    key = _key_named(reply["key_id"], keys)
    try:
        message = signing.message_of(request, reply)
    except (ValueError, RecursionError):
        raise VerificationError("the request or reply holds a value that no server signs") from None
    _compare(reply["signed"], key.digits, lambda signed: key.accepts(message, signed))

    if reply["task"] != task or round_id not in (None, reply["round_id"]):
        wanted = task if round_id is None else f"{task}/r{round_id}"
        raise VerificationError(f"the reply is from {reply['task']}/r{reply['round_id']}, not {wanted}")
    if task_id not in (None, reply["task_id"]):
        raise VerificationError(f"the reply has task id {reply['task_id']}, not {task_id}")
    if model is not None and not reply["model"].startswith(model):
        raise VerificationError(f"the reply is from model {reply['model']}, not {model}")
    if max_age is not None:
        _check_age(time.time() - reply["issued_at"], max_age)
    for name, value in (expect or {}).items():
        _check_field(request, name, value)
    return reply


def verify_dynabench(
    request: Any, reply: Mapping[str, Any], *, task_id: int, round_id: int, mode: str, secret: str | Sequence[str]
) -> Mapping[str, Any]:
    """Check a ``dynabench-sha1`` reply. The scheme is weak, so `verify` never falls back to it."""
    for name, value in (("task_id", task_id), ("round_id", round_id)):
        if not isinstance(value, Number | str):
            raise ConfigError(f"`{name}` must be one number, which the signature covers, not {type(value).__name__}")
    _require(reply, {"signed": str})
    claimed, keys = {**reply, "task_id": task_id, "round_id": round_id}, _given(secret)
    try:
        expected = [
            dynabench.signature_of(request, claimed, key.secret, mode, stripped=stripped)
            for key in keys
            for stripped in (False, True)
        ]
    except (KeyError, TypeError, AttributeError, UnicodeError, InvalidField):
        raise VerificationError(f"the request or reply does not have the shape of mode {mode!r}") from None
    _compare(
        reply["signed"], len(expected[0]), lambda signed: any(hmac.compare_digest(signed, each) for each in expected)
    )
    return reply


def check_options(**options: object) -> None:
    """A caller's mistake is not a VerificationError, which would pass for a forged reply."""
    for name, value in options.items():
        kind, wanted = _OPTIONS[name]
        if not isinstance(value, kind):
            raise ConfigError(f"`{name}` must be {wanted}, not {type(value).__name__}")


def _require(reply: object, kinds: Mapping[str, type]) -> None:
    if not isinstance(reply, Mapping):
        raise VerificationError("the reply is not a JSON object, so it is not signed")
    # Some parsers read every number as a double, and the signature allows for that.
    readable = {str: (str,), int: (int, float)}
    if missing := [name for name, kind in kinds.items() if type(reply.get(name)) not in readable[kind]]:
        raise VerificationError(f"the reply is not signed: it lacks a valid {', '.join(missing)}")


def _keys(secret: str | Sequence[str] | None, jwks: object, task: str, round_id: float) -> Iterable[_Verifier]:
    if secret is not None or jwks is not None:
        return [*(() if secret is None else _given(secret)), *(() if jwks is None else ed25519.from_jwks(jwks))]
    if not 0 <= round_id <= 2**31:
        raise VerificationError("the reply names a round that cannot exist")
    return _looked_up(task, int(round_id))


def _looked_up(task: str, round_id: int) -> Iterator[Key]:
    """Secrets first, so that a backend that checks HMACs never opens the private keys."""
    rings = [Keyring(task, round_id, kind) for kind in KINDS]
    for ring in [ring for ring in rings if ring.exists] or rings[:1]:  # which says where a secret is looked for
        yield from ring.keys()


def _given(secret: str | Sequence[str]) -> list[Key]:
    secrets = [secret] if isinstance(secret, str) else secret
    if secrets and not (isinstance(secrets, Collection) and all(isinstance(each or "", str) for each in secrets)):
        raise ConfigError("`secret` must be a string, or a list of strings")
    if not secrets or not all(secrets):
        raise ConfigError("the secret is empty, and anyone can sign with an empty secret")
    return [Key(each) for each in secrets]


def _key_named(key_id: str, keys: Iterable[_Verifier]) -> _Verifier:
    held = []
    for key in keys:
        held.append(key.id)
        if key.id == key_id:
            if key.retired_at is not None:
                raise VerificationError(f"the reply was signed with key {key.id}, which is retired")
            return key
    raise VerificationError(f"the reply was signed with an unknown key; the keys here are {', '.join(held)}")


def _compare(given: str, digits: int, matches: Callable[[str], bool]) -> None:
    if not given.isascii() or len(given) != digits:
        raise VerificationError(f'"signed" is not {digits} hex digits: is it of another scheme?')
    if not matches(given):
        raise VerificationError("the signature does not match: the request or the reply was changed")


def _check_age(age: float, max_age: float) -> None:
    if not age <= max_age:  # written so that a limit of NaN refuses
        raise VerificationError(f"the reply is {age:.0f} seconds old, past the limit of {max_age:g}")
    if age < -_CLOCK_SKEW_SECONDS:
        raise VerificationError(f"the reply is dated {-age:.0f} seconds ahead; check both machines' clocks")


def _check_field(request: Any, name: str, value: Any) -> None:
    try:
        wanted = signing.canonical(value)  # compared as JSON, where true is not 1
    except ValueError:
        raise ConfigError(f"the value expected for {quoted(name)} is not one that JSON carries exactly") from None
    if not isinstance(request, Mapping) or name not in request:
        raise VerificationError(f"the request lacks the expected field {quoted(name)}")
    if signing.canonical(request[name]) != wanted:
        raise VerificationError(f"the request's {quoted(name)} is not the expected one")
