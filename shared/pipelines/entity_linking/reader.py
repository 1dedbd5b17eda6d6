"""Picks one of a cluster's candidates, or none.

A general cross-encoder knows whether a definition suits a context, but not whether it is of the thing that was
named. So it is one piece of the evidence that a logistic model weighs.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter

from ...errors import BuildError
from ...models.model import Model
from .clusters import Cluster
from .documents import Document
from .evidence import Evidence, gather, is_contested
from .names import Match
from .retriever import Candidate, Retrieved
from .roles import read_roles


@dataclass(frozen=True)
class Link:
    cluster: Cluster
    candidates: list[Candidate]
    document: Document | None
    evidence: list[tuple[Document, Evidence]]
    """Of each candidate that was read."""


def check_outputs(labels: list[str]) -> None:
    if len(labels) != 1:
        raise BuildError(f"'reader' must be a cross-encoder with one output, its score; this one has {labels}")


class Reader:
    def __init__(self, model: Model, tagger: Model, weights: Mapping[str, float], min_score: float) -> None:
        self._model, self._tagger, self._weights, self._min_score = model, tagger, weights, min_score

    def read(self, retrieved: Sequence[Retrieved]) -> list[Link]:
        pairs = [(one.document.passage, each.cluster.context) for each in retrieved for one in _named(each)]
        logits = iter(self._model.run(self._model.tokenizer.encode_all(pairs)))
        roles = iter(read_roles(self._tagger, [each.cluster for each in retrieved if is_contested(_named(each))]))
        links = []
        for each in retrieved:
            named = _named(each)
            role = next(roles) if is_contested(named) else None
            gathered = gather(each.cluster, named, [next(logits).item() for _ in named], role)
            evidence = [(one.document, own) for one, own in zip(named, gathered, strict=True)]
            scored = [(self._score(own), document) for document, own in evidence]
            score, best = max(scored, key=itemgetter(0), default=(-math.inf, None))
            links.append(Link(each.cluster, each.candidates, best if score >= self._min_score else None, evidence))
        return links

    def _score(self, evidence: Evidence) -> float:
        return sum(value * self._weights.get(name, 0) for name, value in evidence.items())


def _named(retrieved: Retrieved) -> list[Candidate]:
    """One that is only near in meaning is the coach's team or the author's book, and not worth reading."""
    return [each for each in retrieved.candidates if each.match is not Match.NONE]
