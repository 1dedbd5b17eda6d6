"""Checks on the fields of a request. Each error names the field and the fix."""

import json
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .errors import InvalidField, TooLarge

EMPTY_LIST = "is an empty list; send at least one text"
_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", int: "a number", float: "a number"}


def quoted(name: str) -> str:
    """A name from a request, made short and safe to show."""
    return json.dumps(name if len(name) <= 80 else name[:77] + "...")


def kind_of(value: object) -> str:
    return "null" if value is None else _KINDS.get(type(value), "another type")


def check_fields(data: Any, fields: Iterable[str]) -> bool:
    """Return True, or raise the 422 error that names every missing field."""
    if not isinstance(data, Mapping):
        raise InvalidField(f"send a JSON object with {', '.join(map(quoted, fields))}, not {kind_of(data)}")
    missing = [field for field in fields if field not in data]
    if missing:
        raise InvalidField(f"add the missing field{'s' * (len(missing) > 1)} {', '.join(map(quoted, missing))}")
    return True


def name_used(data: Mapping[str, Any], *names: str) -> str:
    """Which of a field's accepted names the request has; the first name if it has none."""
    present = [name for name in names if name in data]
    # A signature covers both, so a consumer could read one while the model had read the other.
    if any(data[name] != data[present[0]] for name in present[1:]):
        raise InvalidField(f"{' and '.join(map(quoted, present))} are one field but differ; send only one")
    return present[0] if present else names[0]


def text(value: Any, name: str, max_characters: int, *, may_be_blank: bool = False) -> str:
    if not isinstance(value, str):
        raise InvalidField(f"{quoted(name)} must be a string, not {kind_of(value)}")
    if len(value) > max_characters:
        raise TooLarge(f"{quoted(name)} has {len(value):,} characters; send at most {max_characters:,}")
    if not may_be_blank and not value.strip():
        raise InvalidField(f"{quoted(name)} is empty; send some text")
    return value


def items(value: Any, name: str, max_items: int) -> list[Any]:
    if not isinstance(value, list):
        raise InvalidField(f"{quoted(name)} must be a list, not {kind_of(value)}")
    if not value:
        raise InvalidField(f"{quoted(name)} {EMPTY_LIST}")
    if len(value) > max_items:
        raise TooLarge(f"{quoted(name)} has {len(value):,} texts; send at most {max_items:,} a request")
    return value


def texts(value: Any, name: str, max_items: int, max_characters: int) -> list[str]:
    """One text, or a list in which a text may be blank."""
    if isinstance(value, str):
        return [text(value, name, max_characters)]
    listed = enumerate(items(value, name, max_items))
    return [text(each, f"{name}[{index}]", max_characters, may_be_blank=True) for index, each in listed]


def one_or_many(value: Any, name: str, max_items: int) -> dict[str, Any]:
    """A list's items, or else the value itself, each by the name that an error gives it."""
    if not isinstance(value, list):
        return {name: value}
    return {f"{name}[{at}]": each for at, each in enumerate(items(value, name, max_items))}


def flag(data: Mapping[str, Any], name: str) -> bool:
    """An optional boolean. Nothing else counts: the string "false" would be true."""
    value = data.get(name)
    if value is not None and not isinstance(value, bool):
        raise InvalidField(f"{quoted(name)} must be true or false, without quotes, not {kind_of(value)}")
    return bool(value)


def count(data: Mapping[str, Any], name: str, most: int | None = None) -> int | None:
    """An optional whole number, from 1 up."""
    value = data.get(name)
    if value is not None and (type(value) is not int or value < 1 or (most is not None and value > most)):
        raise InvalidField(f"{quoted(name)} must be a whole number from 1 {f'to {most}' if most else 'up'}")
    return value


def index(data: Mapping[str, Any], name: str, size: int, meaning: str) -> int | None:
    """An optional whole number, from 0 to below `size`."""
    value = data.get(name)
    if value is not None and (type(value) is not int or not 0 <= value < size):
        raise InvalidField(f"{quoted(name)} must be {meaning}, from 0 to {size - 1}")
    return value


def choice(data: Mapping[str, Any], name: str, allowed: Collection[str]) -> str | None:
    """An optional string out of a fixed set."""
    value = data.get(name)
    if value is not None and (not isinstance(value, str) or value not in allowed):
        advice = f"one of {', '.join(map(quoted, allowed))}" if allowed else "left out: this round has none"
        raise InvalidField(f"{quoted(name)} must be {advice}")
    return value


def parameters(data: Mapping[str, Any], allowed: Collection[str]) -> Mapping[str, Any]:
    """The optional ``parameters`` object. Unlike a top-level field, an unknown one is refused."""
    value = data.get("parameters")
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InvalidField(f'"parameters" must be an object, not {kind_of(value)}')
    for name in value:
        if name not in allowed:
            advice = f"use {', '.join(map(quoted, allowed))}" if allowed else "this request takes none"
            raise InvalidField(f'{quoted(name)} is not known in "parameters"; {advice}')
    return value
