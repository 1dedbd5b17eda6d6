"""Picks one of a cluster's candidates, or none.

A general cross-encoder knows whether a definition suits a context, but not whether it is of the thing that was
named. So a candidate's score adds the evidence of its names to that of the two models, roughly in log-odds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import BuildError
from ...models.model import Model
from .clusters import Cluster
from .documents import Document
from .names import Match
from .retriever import Candidate, Retrieved

_NAME_SCORES = {
    Match.SPELLING: -2.5,
    Match.PART: -3.0,
    Match.ALIAS: -0.5,
    Match.SHORT_TITLE: 0.0,
    Match.SHORTENED: 1.0,
    Match.TITLE: 0.5,
}
_READER_WEIGHT = 0.3
_UNRELATED_LOGIT = -10.0
"""About what an MS MARCO cross-encoder gives two texts that have nothing in common."""
_SIMILARITY_WEIGHT = 3.0
_FAME_WEIGHT = 0.5
"""For the logarithm of the number of names: the better known a thing is, the more it has."""
_KIND_SCORES = {"MISC": -2.0, "NORP": -2.0}
"""These are mostly adjectives, such as "French", which share a name with a language and a people."""
_BIAS = -0.5


@dataclass(frozen=True)
class Link:
    cluster: Cluster
    candidates: list[Candidate]
    document: Document | None


def check_outputs(labels: list[str]) -> None:
    if len(labels) != 1:
        raise BuildError(f"'reader' must be a cross-encoder with one output, its score; this one has {labels}")


class Reader:
    def __init__(self, model: Model, min_score: float) -> None:
        self._model, self._min_score = model, min_score

    def read(self, retrieved: Sequence[Retrieved]) -> list[Link]:
        pairs = [(one.document.passage, each.cluster.context) for each in retrieved for one in _named(each)]
        logits = iter(self._model.run(self._model.tokenizer.encode_all(pairs)))
        links = []
        for each in retrieved:
            scored = [(_score(each.cluster, one, next(logits).item()), one.document) for one in _named(each)]
            score, best = max(scored, key=lambda pair: pair[0], default=(-math.inf, None))
            links.append(Link(each.cluster, each.candidates, best if score >= self._min_score else None))
        return links


def _named(retrieved: Retrieved) -> list[Candidate]:
    """One that is only near in meaning is the coach's team or the author's book, and not worth reading."""
    return [each for each in retrieved.candidates if each.match is not Match.NONE]


def _score(cluster: Cluster, candidate: Candidate, logit: float) -> float:
    return (
        _BIAS
        + _NAME_SCORES[candidate.match]
        + _KIND_SCORES.get(cluster.kind, 0)
        + _READER_WEIGHT * (logit - _UNRELATED_LOGIT)
        + _SIMILARITY_WEIGHT * candidate.similarity
        + _FAME_WEIGHT * math.log(len(candidate.document.names))
    )
