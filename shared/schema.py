"""Fills a dataclass from a JSON object, so that each setting is declared once, with its type and default.

This is not pydantic, because a backend that only verifies reads the secrets file with no more than rfc8785 installed.
"""

import dataclasses
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from .errors import ConfigError

T = TypeVar("T")

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def bounded(default: Any = dataclasses.MISSING, *, least: float, most: float = math.inf) -> Any:
    """A numeric dataclass field that `read` keeps within a range, ends included."""
    return dataclasses.field(default=default, metadata={"range": (least, most)})


def one_of(default: Any, choices: Collection[str]) -> Any:
    """A dataclass field that `read` keeps to the keys of a table."""
    return dataclasses.field(default=default, metadata={"choices": choices})


def keys_of(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of an error message: the nearest known name, or else all of them."""
    names = sorted(known)
    close = get_close_matches(wrong.strip().lower(), names, n=1)
    return f"did you mean {close[0]!r}?" if close else f"choose from: {', '.join(names)}"


def read(cls: type[T], values: Mapping[str, Any], *, siblings: Iterable[str] = (), prefix: str = "") -> T:
    """Build `cls` from `values`. `siblings` are keys read elsewhere, offered when one is misspelt."""
    known = keys_of(cls)
    for key in values:
        if key not in known:
            raise ConfigError(f"unknown key {prefix + key!r}; {suggestion(key, [*known, *siblings])}")
    hints = get_type_hints(cls)
    arguments = {}
    for field in dataclasses.fields(cls):  # type: ignore[arg-type]
        name = prefix + field.name
        if field.name in values:
            value = arguments[field.name] = _convert(values[field.name], hints[field.name], name)
            if value is not None and "range" in field.metadata:
                _check_range(value, name, *field.metadata["range"])
            if value is not None and "choices" in field.metadata:
                _check_choice(value, name, field.metadata["choices"])
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise ConfigError(f"the key {name!r} is missing")
    return cls(**arguments)


def _check_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise ConfigError(f"{name!r} cannot be {value!r}; {suggestion(str(value), choices)}")


def _check_range(value: float, name: str, least: float, most: float) -> None:
    if not least <= value <= most:
        allowed = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ConfigError(f"{name!r} must be {allowed}, not {value}")


def _convert(value: Any, kind: Any, name: str) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin in (Union, UnionType):  # only `X | None`
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else _convert(value, inner, name)
    if origin is Literal:
        _check_choice(value, name, arguments)
        return value
    if origin is list:
        _require(isinstance(value, list), name, "a list", value)
        return [_convert(item, arguments[0], f"{name}[{index}]") for index, item in enumerate(value)]
    if origin is dict:
        _require(isinstance(value, dict), name, "an object", value)
        return {key: _convert(item, arguments[1], f"{name}.{key}") for key, item in value.items()}
    if issubclass(kind, Enum):
        _require(value in [member.value for member in kind], name, f"a known {kind.__name__}", value)
        return kind(value)
    if kind in _KINDS:
        return _scalar(value, kind, name)
    _require(isinstance(value, dict), name, "an object", value)
    return read(kind, value, prefix=f"{name}.")


def _scalar(value: Any, kind: type, name: str) -> Any:
    converted = value
    # Dynabench's files hold numbers and booleans as strings: "512", "True".
    if isinstance(value, str) and kind is bool:
        converted = {"true": True, "false": False}.get(value.strip().lower())
    elif (isinstance(value, str) and kind is not str) or (type(value) is int and kind is float):
        try:
            converted = kind(value)
        except (ValueError, OverflowError):
            converted = None
    elif isinstance(value, float) and kind is int and value.is_integer():
        converted = int(value)
    finite = not isinstance(converted, float) or math.isfinite(converted)
    _require(type(converted) is kind and finite, name, _KINDS[kind], value)
    return converted


def _require(holds: bool, name: str, expected: str, value: Any) -> None:
    if not holds:
        raise ConfigError(f"{name!r} must be {expected}, not {'null' if value is None else repr(value)}")


def check_format(values: Mapping[str, Any], newest: int) -> None:
    """Refuse a file from a later release before its unknown keys cause a less helpful error."""
    found = _scalar(values.get("format", 1), int, "format")
    if found > newest:
        raise ConfigError(f"it has format {found} and this roundserve reads up to {newest}; upgrade roundserve")


def read_stored(cls: type[T], values: Mapping[str, Any], newest: int) -> T:
    """What a build wrote from `cls`."""
    check_format(values, newest)
    return read(cls, values)


def whole_number(text: str, name: str, least: float = 1, most: float = math.inf) -> int:
    """The value of a variable, a flag or a property."""
    if not (text.strip().isdecimal() and len(text) < 19 and least <= int(text) <= most):
        allowed = f"from {least} {'up' if most == math.inf else f'to {most}'}"
        raise ConfigError(f"{name} must be a whole number {allowed}, not {text!r}")
    return int(text)


def read_secret(cls: type[T], values: Mapping[str, Any], newest: int, *, path: object, advice: str) -> T:
    """As `read`, for a file whose values no message may quote."""
    try:
        check_format(values, newest)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    with suppress(ConfigError):
        return read(cls, values)
    raise ConfigError(f"{path} {advice}")
