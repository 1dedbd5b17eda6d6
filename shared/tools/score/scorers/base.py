"""The contract of a scorer: all that `score` and `compare` need to know about one kind of task."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from ....pipelines.scores import Doubles
from ...tables.columns import Columns
from ...tables.rows import DataError, as_text
from ..grid import Grid
from ..metrics import Metrics, Outcome


@dataclass(frozen=True)
class Prediction:
    cells: dict[str, Any]
    """What is added to the row."""
    shown: str
    """The answer in a few words."""
    values: Sequence[float] = ()
    """The numbers whose drift between two rounds is measured."""
    truncated: bool | None = None
    """None where the reply does not say."""
    passed: Sequence[bool] = ()
    """For a classifier, whether each label reached its threshold."""


@dataclass(frozen=True)
class Verdict:
    """A prediction held against the row's label."""

    outcome: Outcome
    truth: str
    merit: float | None = None
    """A row is fixed if this rises from one round to the next. None where no single row is right or wrong."""
    cells: dict[str, Any] = field(default_factory=dict)


class Scorer(ABC):
    verdict_columns: ClassVar[Sequence[str]] = ()
    drift_name: ClassVar[str] = "largest change in a probability"
    change_name: ClassVar[str] = "another answer"
    """Completes "... rows get"."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.labelled = columns.label is not None

    @property
    @abstractmethod
    def prediction_columns(self) -> list[str]: ...

    @property
    def plotted_name(self) -> str | None:
        """What `plotted` gives. None if no one number from 0 to 1 sums a prediction up."""
        return None

    @abstractmethod
    def request(self, texts: list[str]) -> Any:
        """The body that a client would send for one row."""

    @abstractmethod
    def read(self, reply: Any) -> Prediction: ...

    @abstractmethod
    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        """Raises `DataError` for a label that it cannot read."""

    @abstractmethod
    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics: ...

    def label_in(self, cells: Mapping[str, Any]) -> Any:
        """None for a row that has no label."""
        value = cells.get(self.columns.label) if self.columns.label else None
        return None if value != value or not as_text(value).strip() else value

    def details(self, outcomes: Doubles, counts: Doubles) -> dict[str, Grid]:
        """Tables beyond the metrics, by title."""
        return {}

    def drift(self, first: Prediction, second: Prediction) -> float:
        return max(abs(a - b) for a, b in zip(first.values, second.values, strict=True))

    def plotted(self, first: Prediction, second: Prediction) -> tuple[float, float]:
        return first.values[-1], second.values[-1]

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return first.shown != second.shown


def unpacked(label: Any) -> Any:
    """A list or object that a CSV cell holds as JSON; anything else as it is."""
    if isinstance(label, str) and label.lstrip().startswith(("[", "{")):
        try:
            return json.loads(label)
        except (ValueError, RecursionError):
            pass
    return label


def number_in(label: Any) -> float | None:
    try:
        number = float(label)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def bad_label(label: Any, expected: str) -> DataError:
    return DataError(f"the label {as_text(label)[:60]!r} is not {expected}")
