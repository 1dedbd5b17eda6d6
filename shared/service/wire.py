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
from ..files import RepeatedKey, json_fault, without_repeats

_FORMS = ("application/x-www-form-urlencoded", "multipart/form-data")
_GZIP = b"\x1f\x8b"
_CHARSET = re.compile(r""";\s*charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_READ_AS_UTF8 = re.compile(r"utf[_-]?8.*|(us-)?ascii|iso[_-]?8859[_-]1|latin[_-]?1|(windows-|cp)1252")
"""Many clients declare these unasked for UTF-8, and text that really is in one of them seldom passes for it."""
_NOT_ASCII_INSIDE = re.compile(r"utf[_-]?(7|16|32)|ucs|unicode|2022|hz")
"""Their bytes can all look like ASCII, and mean other characters."""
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
        _check_charset(request)
        advice = "encode it as UTF-8, and send it without Content-Encoding"  # brotli has no mark to know it by
        raise BadRequest(f"the body is not UTF-8 (byte {error.start}); {advice}") from None
    if not text.isascii() or "\0" in text:
        _check_charset(request)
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
                advice = "; send it as a string" * (json_fault(error) != str(error))
                raise BadRequest(f"the body is not valid JSON: {json_fault(error)}{advice}") from None
        else:
            _check(value, [], limits)
            return value
    if not takes_plain_text:
        raise BadRequest(f"this task reads several fields, so send a JSON object and {_ADD_HEADER}")
    if _NOT_ASCII_INSIDE.search(_charset_of(request)):
        _check_charset(request)
    return text


def _charset_of(request: Request) -> str:
    found = _CHARSET.search(request.content_type)
    return found[1].lower() if found else "utf-8"


def _check_charset(request: Request) -> None:
    """For a body that reads otherwise in another charset. Even a word in GBK or Big5 may be valid UTF-8."""
    if not _READ_AS_UTF8.fullmatch(charset := _charset_of(request)):
        raise BadRequest(f"the body's charset is {quoted(charset)}; encode it as UTF-8, and declare that") from None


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
