"""One text's links, in the shape of ReLiK's reply."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..scorer import one_line
from ..shapes import Shape
from .documents import NO_ENTITY, Document
from .reader import Link
from .words import Span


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
