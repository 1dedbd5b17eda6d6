"""Candidates for a cluster: the documents that bear its name, and those nearest to it in meaning."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from pathlib import Path

import numpy as np

from ...models.cancellation import raise_if_cancelled
from ...models.tokens import Floats
from ..base import Builder
from ..embedding.encoder import SentenceEncoder
from ..embedding.pooling import normalize
from .clusters import Cluster, usual_kind
from .documents import Document, Documents
from .names import Match, Names, is_spelt_like
from .sorts import Sorts
from .vectors import Vectors

_EMBEDDED_AT_ONCE = 256


@dataclass(frozen=True, kw_only=True)
class Candidate:
    document: Document
    match: Match
    bears_full_name: bool
    namesakes: int
    """How many documents match the cluster's names in some way."""
    similarity: float
    """The cosine of the document and the cluster in its context."""
    topic: float
    """The same for the mean of all the clusters in that text."""
    sorts: dict[str, float]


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
    Sorts.save(directory, documents, lambda texts: _embed(encoder, texts, "document", "passage"))


def _embed(encoder: SentenceEncoder, texts: Sequence[str], *prompt_names: str) -> Floats:
    """With the first of those prompts that the model was saved with, as a retrieval model expects."""
    name = next((name for name in prompt_names if encoder.stack.prompts.get(name)), None)
    return normalize(encoder.encode(texts, encoder.prompt(name)))


class Retriever:
    def __init__(self, directory: Path, encoder: SentenceEncoder, vectors: Vectors, *, is_fitted: bool) -> None:
        """An archive without fitted weights has no sorts, and no weight for a derived name."""
        self._documents, self.names = Documents(directory), Names(directory)
        self._sorts = Sorts(directory) if is_fitted else None
        self._encoder, self._vectors = encoder, vectors

    def retrieve(self, texts: Sequence[Sequence[Cluster]], top_k: int) -> list[Retrieved]:
        """For the clusters of each text in turn. Those of all texts go through the model together."""
        clusters = list(chain.from_iterable(texts))
        if not clusters:
            return []
        queries = _embed(
            self._encoder, [f"{each.full_name or each.name}: {each.context}" for each in clusters], "query"
        )
        places = [slice(*ends) for ends in pairwise(accumulate(map(len, texts), initial=0))]
        topics = normalize(np.stack([queries[place].sum(axis=0) for place in places]))
        own_topics = (topic for topic, own in zip(topics, texts, strict=True) for _ in own)
        nearest = self._vectors.nearest(queries, top_k)
        return [
            Retrieved(cluster, self._candidates(cluster, query, topic, rows, top_k))
            for cluster, query, topic, rows in zip(clusters, queries, own_topics, nearest, strict=True)
        ]

    def _candidates(
        self, cluster: Cluster, query: Floats, topic: Floats, nearest: list[int], top_k: int
    ) -> list[Candidate]:
        raise_if_cancelled()  # comparing spellings is slow, and a request may have thousands of clusters
        own = self._by_name(cluster)
        fullest = self.names.find(cluster.full_name) if cluster.full_name else own
        for row in nearest:
            if row not in fullest and is_spelt_like(cluster.full_name or cluster.name, self._documents[row]):
                fullest[row] = Match.SPELLING
        matches = dict.fromkeys(nearest, Match.NONE) | own | fullest
        rows = sorted(matches)
        similarities = dict(zip(rows, self._vectors.similarities(query, rows).tolist(), strict=True))
        best = sorted(rows, key=lambda row: (matches[row].strength, similarities[row]), reverse=True)[:top_k]
        return [
            Candidate(
                document=self._documents[row],
                match=matches[row],
                bears_full_name=cluster.full_name is not None and row in fullest,
                namesakes=len(own | fullest),
                similarity=similarities[row],
                topic=of_topic,
                sorts=self._sorts[row] if self._sorts else {},
            )
            for row, of_topic in zip(best, self._vectors.similarities(topic, best).tolist(), strict=True)
        ]

    def _by_name(self, cluster: Cluster) -> dict[int, Match]:
        matches = self.names.find(cluster.name)
        for name in cluster.longer_names:
            for row, match in self.names.find(name).items():
                if match > Match.PART:
                    matches[row] = max(matches.get(row, Match.NONE), Match.SHORTENED)
        if self._sorts and usual_kind(cluster.kind) != "person":
            return dict.fromkeys(self.names.find_origins(cluster.name), Match.DERIVED) | matches
        return matches
