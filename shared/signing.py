"""What a signature covers: canonical JSON (RFC 8785), which survives being parsed and written again."""

import hmac
from collections.abc import Iterable, Mapping
from typing import Any

import rfc8785

_SAFE_INTEGER = 2**53 - 1


def canonical(value: Any) -> bytes:
    """Raises ValueError for what JSON cannot carry exactly: NaN, lone surrogates, most huge integers."""
    return rfc8785.dumps(_with_doubles(value))


def generate_response_signature(task_id: int, round_id: int, secret: str, parts: Iterable[Any]) -> str:
    """Sign ``[task_id, round_id, *parts]``; the result is 64 hex digits."""
    return hmac.new(secret.encode(), canonical([task_id, round_id, *parts]), "sha256").hexdigest()


def message_of(request: Any, reply: Mapping[str, Any]) -> bytes:
    """The bytes that ``signed`` covers, for this request and this reply with its receipt."""
    unsigned = {name: value for name, value in reply.items() if name != "signed"}
    return canonical([reply["task_id"], reply["round_id"], request, unsigned])


def survives_as_double(number: int) -> bool:
    """Whether JavaScript writes `number` back unchanged. If not, its neighbours would share its signature."""
    if abs(number) <= _SAFE_INTEGER:
        return True
    return abs(number) < 10**21 and rfc8785.dumps(float(number)) == str(number).encode()


def _with_doubles(value: Any) -> Any:
    """JavaScript writes 1e20 in full, which Python then reads as an integer that RFC 8785 lacks."""
    if isinstance(value, Mapping):
        return {name: _with_doubles(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_doubles(item) for item in value]
    if isinstance(value, int) and abs(value) > _SAFE_INTEGER and survives_as_double(value):
        return float(value)
    return value
