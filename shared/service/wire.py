"""Request bodies to values, and replies to bytes."""

import json
import math
import re
from typing import Any, NoReturn

import orjson

from ..archive.protocol import CONTENT_TYPE, Request, Response
from ..config import Limits
from ..errors import BadRequest, InvalidField, RequestError, TooLarge
from ..fields import quoted
from ..files import RepeatedKey, without_repeats

_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_GZIP = b"\x1f\x8b"
_MISREAD = re.compile(r';\s*charset="?((?:utf-?(?:7|16|32)|ucs|iso-2022)[\w-]*)', re.IGNORECASE)
"""Text in these passes for UTF-8. Latin-1 seldom does, and many clients declare it unasked for UTF-8."""
_TOO_LONG = "set_int_max_str_digits"
"""In the error with which Python refuses to read an integer."""
_ADD_HEADER = f"add the header 'Content-Type: {CONTENT_TYPE}'"


def decode(request: Request, limits: Limits, *, takes_plain_text: bool) -> Any:
    """The body as a JSON value that is safe to tokenize, sign and echo. Plain text is a string."""
    media_type = request.content_type.partition(";")[0].strip().lower()
    if media_type in _FORMS:
        raise BadRequest(f"the body was sent as a form, which destroys it; {_ADD_HEADER}")
    if len(request.body) > limits.body_bytes:
        raise TooLarge(f"the body has {len(request.body):,} bytes; send at most {limits.body_bytes:,}")
    if request.body.startswith(_GZIP):
        raise BadRequest("the body is gzipped; send it as it is, without Content-Encoding")
    try:
        text = request.body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadRequest(f"the body is not UTF-8 (byte {error.start}); encode it as UTF-8") from None
    declared = media_type == CONTENT_TYPE or media_type.endswith("+json")
    if declared or text.lstrip().startswith("{"):
        try:
            value = json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=without_repeats)
        except RepeatedKey as error:
            raise InvalidField(f"{quoted(error.args[0])} is given twice; send it once") from None
        except RecursionError:
            raise _too_deep(limits) from None
        except ValueError as error:
            if declared or not takes_plain_text:
                cause = "a number has too many digits; send it as a string" if _TOO_LONG in str(error) else error
                raise BadRequest(f"the body is not valid JSON: {cause}") from None
        else:
            _check(value, [], limits)
            return value
    if not takes_plain_text:
        raise BadRequest(f"this task reads several fields, so send a JSON object and {_ADD_HEADER}")
    _check_charset(request.content_type)
    return text


def _check_charset(content_type: str) -> None:
    if found := _MISREAD.search(content_type):
        raise BadRequest(f"the body's charset is {quoted(found[1].lower())}; encode it as UTF-8, and declare that")


def encode(reply: Any) -> bytes:
    return orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)


def as_body(value: Any) -> bytes:
    """JSON again, for a request that the platform has parsed. A lone surrogate is kept, as its escape."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")


def error_response(error: RequestError) -> Response:
    """For a host's own refusals, made before or after the service has its say."""
    return Response(error.status, encode(error.as_json()), {})


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")


def _too_deep(limits: Limits) -> TooLarge:
    return TooLarge(f"the body is nested too deeply; use at most {limits.nesting} levels")


def _check(value: Any, path: list[str | int], limits: Limits) -> None:
    if isinstance(value, dict | list):
        if len(path) >= limits.nesting:
            raise _too_deep(limits)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            path.append(key)
            if isinstance(key, str):
                _check(key, path, limits)
            _check(item, path, limits)
            path.pop()
    elif isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError as error:
            raise InvalidField(
                f"{_name(path)} has a lone surrogate at character {error.start}, as when an emoji is cut in half; "
                "remove it"
            ) from None
    elif (isinstance(value, float) and not math.isfinite(value)) or (isinstance(value, int) and abs(value) >= 2**63):
        raise InvalidField(f"{_name(path)} is too large a number; send it as a string")


def _name(path: list[str | int]) -> str:
    dotted = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path)
    return quoted(dotted.removeprefix(".")) if path else "the body"
