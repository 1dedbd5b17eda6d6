"""One text's links, in the shape of ReLiK's reply."""

from collections.abc import Sequence
from typing import Any

from .documents import NO_ENTITY
from .reader import Link
from .words import Span


def describe(text: str, words: Sequence[Span], links: Sequence[Link], annotation_type: str) -> dict[str, Any]:
    tokens = [text[start:end] for start, end in words]
    spans: list[list[Any]] = []
    for link in links:
        label = link.document.text if link.document else NO_ENTITY
        for mention in link.topic.mentions:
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
