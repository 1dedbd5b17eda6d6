"""Candidates for a cluster: the documents that bear its name, and those nearest to it in meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...models.cancellation import raise_if_cancelled
from ...models.tokens import Floats
from ..base import Builder
from ..embedding.encoder import SentenceEncoder
from ..embedding.pooling import normalize
from .clusters import Cluster
from .documents import Document, Documents
from .names import Match, Names, is_spelt_like
from .vectors import Vectors

_EMBEDDED_AT_ONCE = 256


@dataclass(frozen=True)
class Candidate:
    document: Document
    match: Match
    similarity: float
    """The cosine of the document and the cluster in its context."""


@dataclass(frozen=True)
class Retrieved:
    cluster: Cluster
    candidates: list[Candidate]
    """The best first."""


def build_index(builder: Builder, directory: Path, encoder: SentenceEncoder, documents: Sequence[Document]) -> None:
    directory.mkdir()
    Documents.save(directory, documents)
    Names.save(directory, documents)
    passages = [each.passage for each in documents]
    starts = builder.progress(range(0, len(passages), _EMBEDDED_AT_ONCE), f"Embedding {len(passages):,} documents")
    lots = [_embed(encoder, passages[at : at + _EMBEDDED_AT_ONCE], "document", "passage") for at in starts]
    Vectors.save(directory, np.concatenate(lots))


def _embed(encoder: SentenceEncoder, texts: Sequence[str], *prompt_names: str) -> Floats:
    """With the first of those prompts that the model was saved with, as a retrieval model expects."""
    name = next((name for name in prompt_names if encoder.stack.prompts.get(name)), None)
    return normalize(encoder.encode(texts, encoder.prompt(name)))


class Retriever:
    def __init__(self, directory: Path, encoder: SentenceEncoder, vectors: Vectors) -> None:
        self._documents, self._names = Documents(directory), Names(directory)
        self._encoder, self._vectors = encoder, vectors

    def retrieve(self, clusters: Sequence[Cluster], top_k: int) -> list[Retrieved]:
        if not clusters:
            return []
        queries = _embed(self._encoder, [f"{cluster.name}: {cluster.context}" for cluster in clusters], "query")
        return [
            Retrieved(cluster, self._candidates(cluster, query, nearest, top_k))
            for cluster, query, nearest in zip(clusters, queries, self._vectors.nearest(queries, top_k), strict=True)
        ]

    def _candidates(self, cluster: Cluster, query: Floats, nearest: list[int], top_k: int) -> list[Candidate]:
        raise_if_cancelled()  # comparing spellings is slow, and a request may have thousands of clusters
        matches = self._by_name(cluster)
        for row in nearest:
            if row not in matches:
                matches[row] = Match.SPELLING if is_spelt_like(cluster.name, self._documents[row]) else Match.NONE
        rows = sorted(matches)
        similarities = dict(zip(rows, self._vectors.similarities(query, rows).tolist(), strict=True))
        rows.sort(key=lambda row: (matches[row], similarities[row]), reverse=True)
        return [Candidate(self._documents[row], matches[row], similarities[row]) for row in rows[:top_k]]

    def _by_name(self, cluster: Cluster) -> dict[int, Match]:
        matches = self._names.find(cluster.name)
        for name in cluster.longer_names:
            for row, match in self._names.find(name).items():
                if match > Match.PART:
                    matches[row] = max(matches.get(row, Match.NONE), Match.SHORTENED)
        return matches
