"""From a scored file to a calibration, its promises, and the evidence for both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...errors import DataError
from ...pipelines.activations import Doubles
from ...pipelines.sequence_classification.calibration import KEY, Calibration, Line, Scaling, uncalibrated
from ...pipelines.sequence_classification.decisions import Decider
from ...pipelines.sequence_classification.labels import Labels
from .fitting import FOLDS, cross_fitted, fit, fittable, scores_of
from .promises import Promiser, Wish, reorders
from .sample import Flags, Sample

FEWEST_ROWS = 3 * FOLDS
_FITTING_SHARE = 1 / 3
_DIGITS = 6


@dataclass(frozen=True)
class Calibrated:
    sample: Sample
    calibration: Calibration
    settings: dict[str, Any]
    """Of the new round."""
    fitted: Flags
    """For each label, whether the file said enough to fit it."""
    tested: Sample
    """The rows that the promises were tested on: all, unless the fit had to keep to the others."""

    @property
    def is_split(self) -> bool:
        return len(self.tested) < len(self.sample)

    def held_out(self) -> Doubles:
        """The new scores of the tested rows, each from a fit that did not see it."""
        if self.is_split:
            return scores_of(self.tested, decider_of(self.sample, self.settings).scaling)
        return cross_fitted(self.tested)


def decider_of(sample: Sample, settings: Mapping[str, Any]) -> Decider:
    """What a round with these settings makes of the sample's logits, which are in the order of its labels already."""
    decider = Decider.of(Labels.match(None, sample.labels), sample.function, _thresholds(sample, settings))
    return decider if settings.get(KEY) is None else decider.under(Calibration.read(settings[KEY]))


def calibrate(sample: Sample, wishes: Sequence[Wish], settings: Mapping[str, Any], origin: Calibration) -> Calibrated:
    """`settings` and `origin` are the old round's. Raises a `DataError` if the file cannot keep the wishes."""
    fitting = tested = sample
    if reorders(sample, wishes) and len(sample) > 1:
        order = np.random.default_rng(0).permutation(len(sample))
        fitting, tested = (sample[np.sort(rows)] for rows in np.split(order, [int(len(sample) * _FITTING_SHARE)]))
    calibration = _as_calibration(sample, fit(fitting), origin)
    values, named = uncalibrated(settings), {wish.label for wish in wishes}
    thresholds = calibration.moved(
        {name: own for name, own in _thresholds(sample, values).items() if name not in named}
    )
    scores = scores_of(tested, calibration.scaling(Labels.match(None, sample.labels), sample.function))
    calibration = replace(calibration, promises=Promiser(tested, scores, wishes, len(sample)).promise(thresholds))
    if len(sample) < FEWEST_ROWS:
        raise DataError(
            f"the file is too small to calibrate on: it takes {FEWEST_ROWS} distinct rows, not {len(sample)}"
        )
    thresholds |= {each.label: each.threshold for each in calibration.promises if each.label}
    if sample.function == "softmax" and any(named):
        calibration = replace(calibration, thresholds=thresholds)
    values |= ({"thresholds": thresholds} if thresholds else {}) | {KEY: calibration.as_json()}
    return Calibrated(sample, calibration, values, fittable(fitting), tested)


def _thresholds(sample: Sample, settings: Mapping[str, Any]) -> dict[str, float]:
    """As numbers, under the names as the round spells them."""
    labels, given = Labels.match(None, sample.labels), settings.get("thresholds", {})
    return {labels.names[labels.named_by("thresholds", name)]: float(each) for name, each in given.items()}


def _as_calibration(sample: Sample, scaling: Scaling, origin: Calibration) -> Calibration:
    if sample.function == "softmax":
        temperature = round(float(1 / scaling.scales[0]), _DIGITS)
        return replace(origin, temperature=temperature, num_labels=len(sample.labels))
    rows = zip(
        sample.labels, scaling.scales.round(_DIGITS).tolist(), scaling.shifts.round(_DIGITS).tolist(), strict=True
    )
    return replace(origin, lines={name: Line(scale=scale, shift=shift) for name, scale, shift in rows})
