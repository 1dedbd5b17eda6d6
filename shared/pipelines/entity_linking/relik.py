"""ReLiK's shapes: the texts of a request, in any form that it takes, and one text's links."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from ... import fields
from ...config import Limits
from ...errors import InvalidField
from ..scorer import one_line
from ..shapes import Shape
from .documents import NO_ENTITY, Document
from .mentions import Span
from .reader import Link
from .settings import AnnotationType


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
    is_one = not isinstance(value, list) or (is_split and value and not isinstance(value[0], list))
    for index, item in enumerate([value] if is_one else fields.items(value, name, limits.texts)):
        own = name if is_one else f"{name}[{index}]"
        if is_split:
            yield _joined(item, own, limits)
        else:
            yield Text(fields.text(item, own, limits.characters, may_be_blank=not is_one))


def _joined(words: Any, name: str, limits: Limits) -> Text:
    if not isinstance(words, list) or not all(isinstance(word, str) and word.strip() for word in words):
        raise InvalidField(f'with "is_split_into_words", {fields.quoted(name)} must be a list of words, none empty')
    text = fields.text(" ".join(words), name, limits.characters, may_be_blank=True)
    starts = accumulate((len(word) + 1 for word in words), initial=0)
    return Text(text, [(start, start + len(word)) for word, start in zip(words, starts, strict=False)])


class LinkedText(Shape):
    """A span is its start, its end, the title of its entity, and the words that mention it."""

    text: str
    tokens: list[str]
    spans: list[tuple[int, int, str, str | list[str]]]
    triples: list[Any]
    candidates: dict[str, list[Document]]
    windows: None


def describe(text: str, words: Sequence[Span], links: Sequence[Link], annotation_type: str) -> dict[str, Any]:
    tokens = [text[start:end] for start, end in words]
    spans: list[list[Any]] = []
    for link in links:
        label = link.document.text if link.document else NO_ENTITY
        for mention in link.cluster.mentions:
            if annotation_type == "word":
                spans.append([mention.first, mention.last, label, tokens[mention.first : mention.last]])
            else:
                spans.append([mention.start, mention.end, label, mention.text])
    documents = {each.document.id: each.document.as_json() for link in links for each in link.candidates}
    return {
        "text": text,
        "tokens": tokens,
        "spans": sorted(spans),
        "triples": [],
        "candidates": {"span": list(documents.values())},
        "windows": None,
    }


def show(reply: Mapping[str, Any]) -> list[str] | None:
    if not reply.keys() >= {"spans", "triples"}:
        return None
    rows = [
        (f"{start}-{end}", one_line(" ".join(mention) if isinstance(mention, list) else mention), one_line(label))
        for start, end, label, mention in reply["spans"]
    ]
    first, second = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    return [f"{where:>{first}}  {mention:<{second}}  → {label}" for where, mention, label in rows] or ["(no entities)"]
