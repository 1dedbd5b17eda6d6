"""ReLiK's shapes: the texts of a request, in any form that it takes, and one text's links."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeAlias

from ... import fields
from ...config import Limits
from ...errors import InvalidField
from ..scorer import one_line
from ..shapes import Shape
from .documents import NO_ENTITY, Document
from .mentions import Mention, Span
from .reader import Link
from .relations import Relation
from .settings import AnnotationType
from .triplets import Triplet


class Texts(Shape):
    text: str | list[str] | list[list[str]]
    annotation_type: AnnotationType | None = None
    top_k: int | None = None
    relation_threshold: float | None = None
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


def read_threshold(data: Mapping[str, Any]) -> float | None:
    value = data.get("relation_threshold")
    if value is not None and not (type(value) in (int, float) and 0 <= value <= 1):
        raise InvalidField('"relation_threshold" must be a number from 0 to 1')
    return value


_Span: TypeAlias = tuple[int, int, str, str | list[str]]


class LinkedText(Shape):
    """A span is its start, its end, the title of its entity, and the words that mention it.

    A triplet is a span, a relation, another span, and a confidence. `triples` is another name for `triplets`.
    """

    text: str
    tokens: list[str]
    spans: list[_Span]
    triples: list[Any]
    triplets: list[tuple[_Span, str, _Span, float]]
    candidates: dict[str, list[Document]]
    windows: None


def describe(
    text: str,
    words: Sequence[Span],
    links: Sequence[Link],
    annotation_type: str,
    relations: Sequence[Relation] = (),
    triplets: Sequence[Triplet] = (),
) -> dict[str, Any]:
    tokens = [text[start:end] for start, end in words]
    spans: dict[Mention, list[Any]] = {}
    for link in links:
        label = link.document.text if link.document else NO_ENTITY
        for mention in link.cluster.mentions:
            if annotation_type == "word":
                spans[mention] = [mention.first, mention.last, label, tokens[mention.first : mention.last]]
            else:
                spans[mention] = [mention.start, mention.end, label, mention.text]
    documents = {each.document.id: each.document.as_json() for link in links for each in link.candidates}
    candidates = {"span": list(documents.values())}
    related = sorted(
        [spans[each.subject], each.relation.name, spans[each.object], each.confidence] for each in triplets
    )
    if relations:
        candidates["triplet"] = [Document(each.name, number, {}).as_json() for number, each in enumerate(relations)]
    return {
        "text": text,
        "tokens": tokens,
        "spans": sorted(spans.values()),
        "triples": related,
        "triplets": related,
        "candidates": candidates,
        "windows": None,
    }


def show(reply: Mapping[str, Any]) -> list[str] | None:
    if not reply.keys() >= {"spans", "triples"}:
        return None
    rows = [(f"{span[0]}-{span[1]}", _words_of(span), one_line(span[2])) for span in reply["spans"]]
    first, second = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    lines = [f"{where:>{first}}  {mention:<{second}}  → {label}" for where, mention, label in rows]
    if lines and "triplet" in reply.get("candidates", ()):
        related = [f"{confidence:4.0%}  {in_words(*parts)}" for *parts, confidence in reply["triplets"]]
        lines += ["", *(related or ["(no relations)"])]
    return lines or ["(no entities)"]


def in_words(subject: Sequence[Any], relation: str, object: Sequence[Any]) -> str:
    return f"{_words_of(subject)} → {one_line(relation)} → {_words_of(object)}"


def _words_of(span: Sequence[Any]) -> str:
    return one_line(" ".join(span[3]) if isinstance(span[3], list) else span[3])
