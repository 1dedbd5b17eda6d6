"""What a calibration changes, for a person and for a program."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any

import numpy as np

from ...pipelines.metrics import counted, figure
from ...pipelines.sequence_classification.calibration import KEY, Calibration, Promise
from ...pipelines.sequence_classification.decisions import Decision
from ...terminal import printable
from ..score.tally import as_table, json_key
from .calibrating import Calibrated, decider_of
from .fitting import FEWEST_EACH_WAY, FOLDS, scores_of
from .promises import CONFIDENCE, fields_kept
from .quality import quality
from .sample import Sample

FINDINGS_FORMAT = 1
CAVEAT = "All of this holds only for traffic like the file, in its texts and in its mix of labels."


@dataclass(frozen=True)
class Kept:
    """A promise, and how it fares on the rows that it was tested on."""

    promise: Promise
    fields: list[str]
    figures: dict[str, float]


class Findings:
    def __init__(self, calibrated: Calibrated, base: str, old_settings: Mapping[str, Any], file_name: str) -> None:
        self.calibrated, self.base, self.file_name, self._old_settings = calibrated, base, file_name, old_settings
        self.tested = tested = calibrated.tested
        old, self.decider = decider_of(tested, old_settings), decider_of(tested, calibrated.settings)
        self.scores = {"before": scores_of(tested, old.scaling), "after": calibrated.held_out()}
        self.quality = {side: quality(tested, scores) for side, scores in self.scores.items()}
        self.thresholds = {tested.labels[at]: each for at, each in self.decider.thresholds.items()}
        decisions = [self.decider.decide(row) for row in tested.logits]
        self.kept = [self._kept(promise, decisions) for promise in calibrated.calibration.promises]
        self.changed = sum(
            _verdict(tested, old.decide(row)) != _verdict(tested, new)
            for row, new in zip(tested.logits, decisions, strict=True)
        )

    def _kept(self, promise: Promise, decisions: Sequence[Decision]) -> Kept:
        tested = self.tested
        if promise.label:
            passed = np.array([promise.label in each.passed for each in decisions])
            truth = tested.truth[:, tested.labels.index(promise.label)]
            right = (passed & truth).sum()
            figures = {"precision": right / max(passed.sum(), 1), "recall": right / max(truth.sum(), 1)}
        else:
            sets = np.array([[name in (each.label_set or ()) for name in tested.labels] for each in decisions])
            settled = [[each.label] if tested.function == "softmax" else each.passed for each in decisions]
            figures = {
                "coverage": (sets >= tested.truth)[tested.truth.any(axis=1)].all(axis=1).mean(),
                "in doubt": np.mean([each.label_set != own for each, own in zip(decisions, settled, strict=True)]),
            }
        fields = fields_kept(promise, tested.function, len(tested.labels), self.thresholds)
        return Kept(promise, fields, {name: float(value) for name, value in figures.items()})

    def method(self) -> str:
        total, tested = len(self.calibrated.sample), len(self.tested)
        if self.calibrated.is_split:
            return (
                f"Fitted on {counted(total - tested, 'row')}. The figures and promises come from the other {tested:,}."
            )
        return (
            f"Fitted on {counted(total, 'row')}. The figures come from {FOLDS} fits that each left out their own rows."
        )

    @property
    def _has_no_like_thresholds(self) -> bool:
        """Whether a temperature reorders a label's scores, so that no new threshold passes just the same texts."""
        return self.tested.function == "softmax" and len(self.tested.labels) > 2

    def fit_table(self) -> list[list[str]]:
        calibration = self.calibrated.calibration
        if calibration.lines is None:
            return [["temperature", figure(calibration.temperature or 1)]]
        lines = ([name, figure(line.scale), figure(line.shift)] for name, line in calibration.lines.items())
        return [["label", "scale", "shift"], *lines]

    def quality_table(self) -> list[list[str]]:
        before, after = self.quality.values()
        return [["held out", "before", "after"], *([name, figure(before[name]), figure(after[name])] for name in after)]

    def promise_lines(self) -> list[str]:
        def line(kept: Kept) -> str:
            promise, figures = kept.promise, ", ".join(f"{name} {value:.3f}" for name, value in kept.figures.items())
            subject = f"{promise.kind} of {promise.label}" if promise.label else promise.kind
            return (
                f"{subject} at least {promise.least:g} in {' and '.join(kept.fields)}, "
                f"from the score {promise.threshold:.4f} (on the file: {figures})"
            )

        return [printable(line(each)) for each in self.kept]

    def warnings(self) -> list[str]:
        calibrated, notes = self.calibrated, []
        if unfitted := list(compress(self.tested.labels, ~calibrated.fitted)):
            notes.append(
                f"The model makes fewer than {FEWEST_EACH_WAY} mistakes on the fitted rows, so the temperature is 1"
                if self.tested.function == "softmax"
                else f"Not fitted, for lack of {FEWEST_EACH_WAY} rows with the label and as many without: "
                + ", ".join(unfitted)
            )
        if self.quality["after"]["log loss"] > self.quality["before"]["log loss"]:
            unless = ", unless they were fitted to these very rows" if self._old_settings.get(KEY) else ""
            notes.append(
                f"The held-out log loss rises, so the probabilities of {self.base} are as good or better{unless}"
            )
        chosen = {each.promise.label for each in self.kept}
        if self._has_no_like_thresholds and (own_labels := [name for name in self.thresholds if name not in chosen]):
            notes.append(
                "The round's own thresholds keep their numbers, and now apply to the calibrated scores: "
                + ", ".join(own_labels)
            )
        if self.tested.function == "softmax" and any(each.fields == ["passed"] for each in self.kept):
            notes.append(
                "Every label has a threshold, so some texts pass none. Their 'label' is only the best score, and is "
                "outside the promise of precision; read 'passed'"
            )
        own = {(each.promise.kind, each.promise.label) for each in self.kept}
        for each in Calibration.read(self._old_settings.get(KEY) or {}).promises:
            if (each.kind, each.label) not in own:
                subject = f"{each.kind} for {each.label}" if each.label else each.kind
                notes.append(f"The promise of {subject} that {self.base} makes is not carried over; ask for it again")
        return list(map(printable, notes))

    def as_text(self) -> str:
        parts = [self.method(), as_table(self.fit_table()), as_table(self.quality_table())]
        if self.kept:
            parts.append("\n  ".join([f"Promised together, with {CONFIDENCE:.0%} confidence:", *self.promise_lines()]))
        changed = f"The decision changes on {self.changed:,} of {counted(len(self.tested), 'row')}."
        return "\n\n".join([*parts, f"{changed}\n{CAVEAT}"])

    def as_json(self) -> dict[str, Any]:
        fit = self.calibrated.calibration.as_json()
        return {
            "format": FINDINGS_FORMAT,
            "from": self.base,
            "rows": len(self.calibrated.sample),
            "held_out_rows": len(self.tested),
            **{key: fit[key] for key in ("temperature", "lines") if key in fit},
            **{side: _keyed(measures) for side, measures in self.quality.items()},
            "thresholds": self.thresholds,
            "confidence": CONFIDENCE,
            "promises": [
                asdict(each.promise) | {"fields": each.fields, "on_file": _keyed(each.figures)} for each in self.kept
            ],
            "changed": self.changed,
        }


def _verdict(sample: Sample, decision: Decision) -> str | list[str]:
    return decision.label if sample.function == "softmax" else decision.passed


def _keyed(figures: Mapping[str, float]) -> dict[str, float]:
    return {json_key(name): value for name, value in figures.items()}
