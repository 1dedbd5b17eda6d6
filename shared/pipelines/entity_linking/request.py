"""The texts of a request, in any of the forms that ReLiK takes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ... import fields
from ...config import Limits
from ...errors import InvalidField
from ..shapes import Shape
from .settings import AnnotationType
from .words import Span


class Texts(Shape):
    text: str | list[str] | list[list[str]]
    annotation_type: AnnotationType | None = None
    top_k: int | None = None
    is_split_into_words: bool = False


@dataclass(frozen=True)
class Text:
    text: str
    words: list[Span] | None = None
    """Set if the client split the text itself."""


def read_texts(value: Any, name: str, limits: Limits, *, is_split: bool) -> Iterator[Text]:
    """One at a time, so that the caller can stop at its limit."""
    is_list = isinstance(value, list)
    if not is_list or (is_split and value and not isinstance(value[0], list)):
        yield _joined(value, name, limits) if is_split else Text(fields.text(value, name, limits.characters))
        return
    for index, item in enumerate(fields.items(value, name, limits.texts)):
        own = f"{name}[{index}]"
        yield (
            _joined(item, own, limits)
            if is_split
            else Text(fields.text(item, own, limits.characters, may_be_blank=True))
        )


def _joined(words: Any, name: str, limits: Limits) -> Text:
    if not isinstance(words, list) or not all(isinstance(word, str) and word.strip() for word in words):
        raise InvalidField(f'with "is_split_into_words", {fields.quoted(name)} must be a list of words, none empty')
    text = fields.text(" ".join(words), name, limits.characters, may_be_blank=True)
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return Text(text, [(start, start + len(word)) for word, start in zip(words, starts, strict=False)])
