"""The ``calibration`` key of a round's settings: what `roundserve calibrate` fitted, and what it promised."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ... import schema
from ...errors import BuildError, ConfigError
from ...schema import bounded
from ..activations import Doubles, sigmoid, unchanged
from .labels import Labels

CALIBRATION_FORMAT = 1
KEY = "calibration"

Kind: TypeAlias = Literal["precision", "recall", "coverage"]


@dataclass(frozen=True)
class Scaling:
    """From logits to calibrated ones, in the order of the round's labels."""

    scales: Doubles
    shifts: Doubles

    @classmethod
    def even(cls, labels: int, temperature: float = 1) -> Self:
        return cls(np.full(labels, 1 / temperature), np.zeros(labels))

    def __call__(self, logits: NDArray[Any]) -> Doubles:
        return unchanged(logits) * self.scales + self.shifts


@dataclass(frozen=True, kw_only=True)
class Line:
    scale: float = bounded(least=1e-6, most=1e6)
    shift: float = bounded(least=-1e6, most=1e6)


@dataclass(frozen=True, kw_only=True)
class Promise:
    kind: Kind
    label: str | None = None
    """Coverage has none."""
    least: float = bounded(least=0, most=1)
    threshold: float = bounded(least=0, most=1)
    """The score that keeps it: the label's threshold or, for coverage, the one that puts a label into the set."""


@dataclass(frozen=True, kw_only=True)
class Calibration:
    format: int = CALIBRATION_FORMAT
    weights: str | None = None
    """Those that it was fitted to: the hub's commit, or a hash of a local checkpoint."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The round's keys that shaped the scores then, such as ``max_length``."""
    temperature: float | None = bounded(None, least=1e-6, most=1e6)
    """For a softmax."""
    num_labels: int | None = None
    """Of that softmax. With two, a threshold can be put back on the model's own scale."""
    lines: dict[str, Line] | None = None
    """For sigmoids, by label."""
    promises: list[Promise] = field(default_factory=list)
    thresholds: dict[str, float] | None = None
    """All that the round had then, if a label of a softmax has a promise: each has a say in which is ``label``."""

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        try:
            schema.check_format(values, CALIBRATION_FORMAT)
        except ConfigError as error:
            raise ConfigError(f"{KEY!r}: {error}") from None
        return schema.read(cls, values, prefix=f"{KEY}.")

    def as_json(self) -> dict[str, Any]:
        return asdict(self, dict_factory=lambda items: {key: each for key, each in items if each not in (None, [], {})})

    @property
    def set_threshold(self) -> float | None:
        return next((each.threshold for each in self.promises if each.kind == "coverage"), None)

    def scaling(self, labels: Labels, function: str) -> Scaling:
        if function != ("softmax" if self.lines is None else "sigmoid") or (self.lines and self.temperature):
            raise BuildError(
                f"{KEY!r} takes a 'temperature' for a softmax or 'lines' for a sigmoid, and does not fit this round, "
                f"whose 'function_to_apply' is {function}; remove it, and calibrate again"
            )
        scaling = Scaling.even(len(labels.names), self.temperature or 1)
        for name, line in (self.lines or {}).items():
            index = labels.named_by(f"{KEY}.lines", name)
            scaling.scales[index], scaling.shifts[index] = line.scale, line.shift
        return scaling

    def check_promises(self, labels: Labels, thresholds: Mapping[int, float]) -> None:
        """Refuse a round that states a promise, and has since been given another threshold."""
        for each in self.promises:
            if each.label and thresholds.get(labels.named_by(f"{KEY}.promises", each.label)) != each.threshold:
                raise BuildError(
                    f"the promise of {each.kind} for {each.label!r} needs the threshold {each.threshold}; "
                    f"put that back in 'thresholds', or remove the promise from {KEY!r}"
                )
        if self.thresholds is None or not any(each.label for each in self.promises):
            return
        if thresholds != {labels.named_by(f"{KEY}.thresholds", name): was for name, was in self.thresholds.items()}:
            raise BuildError(
                f"its promises were made with the 'thresholds' {self.thresholds}, and another label's can break them; "
                "put those back, or set the new ones in the round that you calibrated, and calibrate that again"
            )

    def moved(self, thresholds: Mapping[str, float], *, back: bool = False) -> dict[str, float]:
        """Thresholds on the model's own scores as ones on calibrated scores that pass the same texts, or `back`.

        A softmax of three labels or more has no such thresholds, and keeps its numbers.
        """
        lines = {name.casefold(): line for name, line in (self.lines or {}).items()}
        other = Line(scale=1 / (self.temperature or 1) if self.num_labels == 2 else 1, shift=0)

        def move(threshold: float, line: Line) -> float:
            if not 0 < threshold < 1 or line == Line(scale=1, shift=0):
                return threshold
            odds = np.log(threshold / (1 - threshold))
            odds = (odds - line.shift) / line.scale if back else odds * line.scale + line.shift
            return float(f"{sigmoid(np.array(odds)):.12g}")

        return {name: move(value, lines.get(name.casefold(), other)) for name, value in thresholds.items()}


def uncalibrated(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A round's settings without the calibration, and without the thresholds that it chose."""
    values = {key: value for key, value in settings.items() if key != KEY}
    if settings.get(KEY) is None:
        return values
    calibration = Calibration.read(settings[KEY])
    chosen = {each.label.casefold() for each in calibration.promises if each.label}
    own = {name: float(value) for name, value in values.pop("thresholds", {}).items() if name.casefold() not in chosen}
    return values | ({"thresholds": calibration.moved(own, back=True)} if own else {})
