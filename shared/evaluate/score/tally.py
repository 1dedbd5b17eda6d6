"""What one round's results add up to."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from ...pipelines.metrics import Metrics, Outcome, as_arrays, counted, figure
from ...pipelines.scorer import Scorer, one_line
from ...tables.rows import Row
from ...terminal import printable, table
from . import by_label
from .running import Result

SUMMARY_FORMAT = 1
"""Of the JSON that ``score --metrics`` and ``compare --json`` write."""


@dataclass
class Tally:
    rows: int = 0
    failed: int = 0
    bad_labels: int = 0
    truncated: int = 0
    first_failure: str = ""
    first_bad_label: str = ""
    outcomes: Counter[Outcome] = field(default_factory=Counter)

    def add(self, row: Row, result: Result) -> None:
        self.rows += 1
        if result.prediction is None:
            self.failed += 1
            self.first_failure = self.first_failure or f"line {row.line}: {result.error}"
            return
        self.truncated += bool(result.prediction.truncated)
        if result.verdict:
            self.outcomes[result.verdict.outcome] += 1
        elif result.error:
            self.bad_labels += 1
            self.first_bad_label = self.first_bad_label or f"line {row.line}: {result.error}"

    def state(self) -> dict[str, Any]:
        return {**vars(self), "outcomes": list(self.outcomes.items())}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        outcomes = Counter({tuple(outcome): count for outcome, count in state["outcomes"]})
        return cls(**{**state, "outcomes": outcomes})

    def warnings(self) -> list[str]:
        notes = [
            (self.failed, f"could not be scored. The first, on {self.first_failure}"),
            (self.bad_labels, f"had a label that the metrics leave out. The first, on {self.first_bad_label}"),
            (self.truncated, "had more text than the model reads, and lost the end"),
        ]
        return [printable(f"{counted(count, 'row')} {note}") for count, note in notes if count]

    def metrics(self, scorer: Scorer) -> Metrics:
        return scorer.measure(*as_arrays(self.outcomes)) if self.outcomes else {}

    def details(self, scorer: Scorer) -> dict[str, list[list[str]]]:
        return by_label.tables(scorer, self.outcomes)

    def as_text(self, scorer: Scorer) -> str:
        rows = [[name, figure(value)] for name, value in self.metrics(scorer).items()]
        metrics = [["labelled rows", f"{self.outcomes.total():,}"], *rows]
        return "\n\n".join(map(as_table, [metrics, *self.details(scorer).values()]))

    def as_json(self, scorer: Scorer) -> dict[str, Any]:
        counts = {name: getattr(self, name) for name in ("rows", "failed", "bad_labels", "truncated")}
        metrics = {json_key(name): json_number(value) for name, value in self.metrics(scorer).items()}
        found = {**counts, "labelled": self.outcomes.total(), "metrics": metrics}
        return found | by_label.as_json(scorer, self.outcomes)


def as_table(rows: list[list[str]]) -> str:
    return table([[one_line(cell, 40) for cell in row] for row in rows])


def json_key(name: str) -> str:
    return name.lower().replace(" ", "_")


def json_number(value: float) -> float | None:
    return None if math.isnan(value) else value
