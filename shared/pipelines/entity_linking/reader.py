"""Picks one of a topic's candidates, or none."""

from collections.abc import Sequence

from ...errors import BuildError
from ...model import Model
from .documents import Document
from .names import Match
from .retriever import Candidate
from .topics import Topic


def check_outputs(labels: list[str]) -> None:
    if len(labels) != 1:
        raise BuildError(f"'reader' must be a cross-encoder with one output, its score; this one has {labels}")


class Reader:
    def __init__(self, model: Model, min_score: float) -> None:
        self._model, self._min_score = model, min_score

    def choose(self, topic: Topic, candidates: Sequence[Candidate]) -> Document | None:
        named = [each for each in candidates if each.match > Match.PART]
        pairs = self._model.tokenizer.encode_all([[topic.context, each.document.passage] for each in named])
        scores = [each.match + float(logit[0]) / 10 for each, logit in zip(named, self._model.run(pairs), strict=True)]
        if not scores or max(scores) < self._min_score:
            return None
        return named[scores.index(max(scores))].document
