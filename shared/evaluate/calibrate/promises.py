"""From what the user asks for to thresholds that keep all of it together, or to the reason why none can."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from ...errors import DataError
from ...pipelines.activations import Doubles
from ...pipelines.metrics import counted
from ...pipelines.sequence_classification.calibration import Kind, Promise
from . import bounds
from .sample import Flags, Sample

CONFIDENCE = 0.95
"""That every promise of a round holds, all at once."""


@dataclass(frozen=True)
class Wish:
    kind: Kind
    least: float
    label: str | None = None

    def __str__(self) -> str:
        return f"a {self.kind} of {self.least:g}" + (f" for {self.label}" if self.label else "")

    def kept_by(self, threshold: float) -> Promise:
        return Promise(kind=self.kind, label=self.label, least=self.least, threshold=threshold)


def reorders(sample: Sample, wishes: Sequence[Wish]) -> bool:
    """Whether a fit can change the order of the scores that are tested. If so, it must not see the same rows."""
    if sample.function == "softmax":
        return bool(wishes) and len(sample.labels) > 2
    return len(sample.labels) > 1 and any(wish.kind == "coverage" for wish in wishes)


class Promiser:
    def __init__(self, sample: Sample, scores: Doubles, wishes: Sequence[Wish], file_rows: int) -> None:
        """`sample` is the part of the file's rows that thresholds are tested on."""
        self._sample, self._scores, self._wishes, self._file_rows = sample, scores, wishes, file_rows
        self._risk = (1 - CONFIDENCE) / max(len(wishes), 1)

    def promise(self, others: Mapping[str, float]) -> list[Promise]:
        """`others` are the thresholds of the labels that no wish names. Raises a `DataError` that gives every cause."""
        safe, causes = {}, []
        for wish in self._wishes:
            try:
                safe[wish] = self._for_precision(wish) if wish.kind == "precision" else self._for_share(wish)
            except DataError as error:
                causes.append(str(error))
        if causes:
            raise DataError("\n".join(causes))
        by_label = {label: _for_label(label, safe) for wish in safe if (label := wish.label)}
        chosen = self._apart(by_label | {label: [threshold] for label, threshold in others.items()})
        return [wish.kept_by(chosen[wish.label] if wish.label else safe[wish][0]) for wish in safe]

    def _for_share(self, wish: Wish) -> list[float]:
        """Recall is the share of a label's rows that pass. Coverage is that of the rows whose every label does."""
        if wish.label:
            scores, truth = self._column(wish.label)
            tested, what = scores[truth], f"that are {wish.label}"
        else:
            lowest = np.where(self._sample.truth, self._scores, np.inf).min(axis=1)
            tested, what = lowest[self._sample.truth.any(axis=1)], "with a label"
        if (threshold := bounds.threshold_that_keeps(tested, wish.least, self._risk)) is not None:
            return [threshold]
        needed = bounds.fewest_rows(wish.least, self._risk)
        cause = f"it takes {counted(needed, 'row')} {what} to test on, and there are {len(tested):,}"
        raise self._too_small(wish, cause, needed * len(self._sample) / len(tested) if len(tested) else None)

    def _for_precision(self, wish: Wish) -> list[float]:
        scores, truth = self._column(str(wish.label))
        if thresholds := bounds.precise_thresholds(scores, truth, wish.least, self._risk):
            return thresholds
        if not truth.any():
            needed = bounds.fewest_rows(wish.least, self._risk)
            raise self._too_small(wish, f"it takes at least {needed:,} rows that are {wish.label}, and has none", None)
        best = bounds.best_precision(scores, truth)
        if rows := bounds.rows_for_precision(scores, truth, wish.least, self._risk):
            raise self._too_small(wish, f"it reaches {best:.3f}, but on too few rows to rule out luck", rows)
        raise DataError(f"{wish} is out of this model's reach: on the file, no threshold gives more than {best:.3f}")

    def _too_small(self, wish: Wish, cause: str, tested_rows: float | None) -> DataError:
        rows = tested_rows and math.ceil(tested_rows * self._file_rows / len(self._sample))
        advice = f" About {rows:,} distinct rows like these would do; it has {self._file_rows:,}." if rows else ""
        return DataError(f"the file is too small to promise {wish} with {CONFIDENCE:.0%} confidence: {cause}.{advice}")

    def _column(self, label: str) -> tuple[Doubles, Flags]:
        at = self._sample.labels.index(label)
        return self._scores[:, at], self._sample.truth[:, at]

    def _apart(self, choices: Mapping[str, list[float]]) -> dict[str, float]:
        """Each label's first choice. Under a softmax, its first with which a promised label that passes is `label`."""
        promised = {wish.label for wish in self._wishes} if self._sample.function == "softmax" else set()

        def clashes(thresholds: Mapping[str, float]) -> list[tuple[str, str]]:
            pairs = permutations(thresholds, 2)
            return [(own, rival) for own, rival in pairs if own in promised and _can_lose(thresholds, own, rival)]

        chosen = {label: max(each) for label, each in choices.items()}
        for own, rival in clashes(chosen):
            raise DataError(
                f"the thresholds for {own} and {rival} conflict: they can be no higher than {chosen[own]:.4f} and "
                f"{chosen[rival]:.4f}, so a text could pass both, and its label can be only one. Ask for less"
                + ("" if rival in promised else f", or remove the round's own threshold for {rival}")
            )
        for label, each in choices.items():
            chosen[label] = next(choice for choice in each if not clashes(chosen | {label: choice}))
        return chosen


def fields_kept(promise: Promise, function: str, labels: int, thresholds: Mapping[str, float]) -> list[str]:
    """The fields of a reply that the promise is true of."""
    if promise.kind == "coverage":
        return ["label_set"]
    # If every label has a threshold and none passes, `label` is the best of them, which may be this one.
    may_guess = len(thresholds) == labels and sum(thresholds.values()) > 1 and promise.threshold > 1 / labels
    return ["passed"] if function != "softmax" or (may_guess and promise.kind == "precision") else ["label", "passed"]


def _for_label(label: str, safe: Mapping[Wish, list[float]]) -> list[float]:
    """The thresholds that keep both of a label's promises, in order of preference. A lower one keeps any recall."""
    own = {wish.kind: wish for wish in safe if wish.label == label}
    if len(own) == 1:
        return safe[own.popitem()[1]]
    precise, (highest,) = safe[own["precision"]], safe[own["recall"]]
    if precise[0] > highest:
        raise DataError(
            f"{own['precision']} and {own['recall']} conflict: the first needs a threshold of {precise[0]:.4f}, and "
            f"the second one of {highest:.4f} or less. Ask for less; a larger file may also bring the two together"
        )
    return [each for each in precise if each <= highest]


def _can_lose(thresholds: Mapping[str, float], own: str, rival: str) -> bool:
    """Whether both can pass, with the rival ahead."""
    return thresholds[own] + max(thresholds[own], thresholds[rival]) <= 1
