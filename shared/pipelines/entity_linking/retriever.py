"""Candidates for a topic: the documents that bear its name, and those nearest to it in meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...model import Model
from ...tokens import Floats
from ..base import Workshop
from .documents import Document, Documents
from .names import Match, Names
from .topics import Topic
from .vectors import Vectors

_EMBEDDED_AT_ONCE = 256


@dataclass(frozen=True)
class Candidate:
    document: Document
    match: Match
    similarity: float


def embed(model: Model, texts: Sequence[str]) -> Floats:
    outputs = model.run(model.tokenizer.encode_all([[text] for text in texts]))
    vectors = np.stack([hidden.mean(axis=0) for hidden in outputs])
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


def build_index(workshop: Workshop, directory: Path, model: Model, documents: Sequence[Document]) -> None:
    directory.mkdir()
    Documents.save(directory, documents)
    Names.save(directory, documents)
    starts = workshop.progress(range(0, len(documents), _EMBEDDED_AT_ONCE), f"Embedding {len(documents):,} documents")
    lots = [embed(model, [each.passage for each in documents[at : at + _EMBEDDED_AT_ONCE]]) for at in starts]
    Vectors.save(directory, np.concatenate(lots))


class Retriever:
    def __init__(self, directory: Path, model: Model, vectors: Vectors) -> None:
        self._documents, self._names = Documents(directory), Names(directory)
        self._model, self._vectors = model, vectors

    def retrieve(self, topics: Sequence[Topic], top_k: int) -> list[list[Candidate]]:
        """For each topic, its best `top_k`, the best first."""
        if not topics:
            return []
        queries = embed(self._model, [f"{topic.name}: {topic.context}" for topic in topics])
        found = []
        for topic, query, nearest in zip(topics, queries, self._vectors.nearest(queries, top_k), strict=True):
            matches = dict.fromkeys(nearest, Match.NONE) | self._names.find(topic.name)
            rows = sorted(matches)
            similarities = dict(zip(rows, self._vectors.similarities(query, rows).tolist(), strict=True))
            rows.sort(key=lambda row: (matches[row], similarities[row]), reverse=True)
            found.append([Candidate(self._documents[row], matches[row], similarities[row]) for row in rows[:top_k]])
        return found
