"""The contract of a translator."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

from ... import fields
from ...errors import InvalidField, RequestError
from ...pipelines.base import Job, Reply

CLASSIFIERS = ("sequence_classification", "nli")
_LONGEST_MODEL_NAME = 1000


class Translated(Job):
    """Another server's request: any number of the mode's own jobs, and a function of their replies."""

    def __init__(self, write: Callable[..., Reply], *parts: Job) -> None:
        super().__init__(inputs=[tokens for part in parts for tokens in part.inputs])
        self.parts, self._write = parts, write

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    @property
    def truncated(self) -> int:
        return sum(part.truncated for part in self.parts)

    @property
    def with_unknown(self) -> int:
        return sum(part.with_unknown for part in self.parts)

    def finish(self, replies: Iterator[Reply]) -> Reply:
        """Takes the replies that are its own."""
        self.predicted = [label for part in self.parts for label in part.predicted]
        self.passed = [label for part in self.parts for label in part.passed]
        self.scores = [score for part in self.parts for score in part.scores]
        return self._write(*islice(replies, len(self.parts)))


@dataclass(frozen=True)
class Translator:
    translate: Callable[[Any, Any], Translated]
    """Gets the body and the round's pipeline. It honours each option, or refuses it."""
    request: Any
    """With `reply`, a `Shape` for the OpenAPI document."""
    reply: Any


@dataclass(frozen=True)
class Api:
    describe_error: Callable[[RequestError], tuple[int, Reply]]
    """Gives the status and the body."""
    translators: Mapping[str, Translator]
    """By mode."""
    method: Literal["POST", "GET"] = "POST"
    takes_plain_text: bool = False


def check_options(body: Any, required: tuple[str, ...], *optional: str) -> None:
    """Clients send null for an option that was not set. At a server's root, "model" picks the round."""
    fields.check_fields(body, required)
    for name, value in body.items():
        if value is not None and name not in (*required, *optional, "model"):
            known = ", ".join(map(fields.quoted, (*required, *optional)))
            raise InvalidField(f"{fields.quoted(name)} is not supported; leave it out. This route reads {known}.")


def object_at(body: Mapping[str, Any], name: str) -> dict[str, Any]:
    """An optional one."""
    value = body.get(name)
    if value is not None and not isinstance(value, dict):
        raise InvalidField(f"{fields.quoted(name)} must be an object, not {fields.kind_of(value)}")
    return value or {}


def require_usual(body: Mapping[str, Any], **usual: Any) -> None:
    """For options of which only one value can be honoured."""
    for name, value in usual.items():
        if body.get(name) not in (None, value):
            raise InvalidField(f"{fields.quoted(name)} can only be {json.dumps(value)} here; leave it out")


def model_in(body: Mapping[str, Any], default: str) -> str:
    """It is only echoed: the URL has picked the round."""
    return fields.text(
        default if body.get("model") is None else body["model"], "model", _LONGEST_MODEL_NAME, may_be_blank=True
    )
