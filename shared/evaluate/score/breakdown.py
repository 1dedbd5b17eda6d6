"""Where a round goes wrong: its results by slice, and its gravest mistakes. Neither grows with the file."""

import heapq
from collections import defaultdict
from typing import Any, NamedTuple

from ...pipelines.scorer import one_line
from ...tables.rows import Row
from ..marks import Marks, id_of, slice_of
from .running import Result
from .tally import Tally

_LONGEST = 300


class Mistake(NamedTuple):
    """Without its text, which stays in the user's file."""

    gravity: float
    earliness: int
    """Minus the row's place in the file, so that of two equal mistakes the first is kept."""
    line: int
    id: str | None
    truth: str
    answer: str
    target: int | None


class Breakdown:
    def __init__(self, marks: Marks, examples: int) -> None:
        self.marks, self._most = marks, examples
        self.rows = self.mistakes = 0
        self.has_verdicts = False
        """Whether any row was found right or wrong. A score is neither."""
        self._slices = {column: defaultdict[str, Tally](Tally) for column in marks.slices}
        self._gravest: list[Mistake] = []

    def add(self, row: Row, result: Result) -> None:
        for column, tallies in self._slices.items():
            tallies[slice_of(row, column)].add(row, result)
        verdict = result.verdict
        self.has_verdicts |= bool(verdict and verdict.is_mistake is not None)
        if result.prediction and verdict and verdict.is_mistake:
            self.mistakes += 1
            truth, answer = (one_line(each, _LONGEST) for each in (verdict.truth, result.prediction.shown))
            named = row.line, id_of(row, self.marks.id)
            heapq.heappush(self._gravest, Mistake(verdict.gravity, -self.rows, *named, truth, answer, verdict.target))
            if len(self._gravest) > self._most:
                heapq.heappop(self._gravest)
        self.rows += 1

    def gravest(self) -> list[Mistake]:
        return sorted(self._gravest, reverse=True)

    def slices(self) -> dict[str, dict[str, Tally]]:
        """By column and value, the largest first."""
        return {
            column: dict(sorted(tallies.items(), key=lambda item: (-item[1].rows, item[0])))
            for column, tallies in self._slices.items()
        }

    def state(self) -> dict[str, Any]:
        slices = {
            column: {name: tally.state() for name, tally in tallies.items()} for column, tallies in self._slices.items()
        }
        counts = {"rows": self.rows, "mistakes": self.mistakes, "has_verdicts": self.has_verdicts}
        return {"settings": self._settings(), **counts, "slices": slices, "gravest": self._gravest}

    def restore(self, state: Any) -> None:
        """Does nothing with the state of a run that had other settings, or none."""
        if not state or state["settings"] != self._settings():
            return
        self.rows, self.mistakes, self.has_verdicts = state["rows"], state["mistakes"], state["has_verdicts"]
        self._gravest = [Mistake(*each) for each in state["gravest"]]
        for column, tallies in self._slices.items():
            tallies.update({name: Tally.from_state(each) for name, each in state["slices"][column].items()})

    def _settings(self) -> list[Any]:
        return [sorted(self.marks.slices), self.marks.id, self._most]
