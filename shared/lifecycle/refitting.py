"""Whether a new round keeps the calibration of the one that it starts from."""

from typing import Any

from ..pipelines.sequence_classification.calibration import KEY, Calibration, uncalibrated
from ..project.lock import Lock
from ..project.project import RoundFolder
from ..terminal import printable, say


def carry_calibration(
    values: dict[str, Any], last: RoundFolder, change: str | None, revision: str | None
) -> dict[str, Any]:
    """`values` are the settings of `last`. `change` is what the new round has that gives it other scores."""
    if values.get(KEY) is None:
        return values
    calibration, lock = Calibration.read(values[KEY]), Lock.find(last.directory)
    pin = lock.inputs.get(values["model_name"]) if lock else None
    commit = pin.commit if pin else None
    if revision not in (None, commit, calibration.weights):
        change = change or "another revision"
    if change is None:
        # A new round has no lock, and would take whatever the hub has by then.
        return values | ({"revision": commit} if commit else {})
    lost = [f"the threshold of {each.label}" if each.label else "label_set" for each in calibration.promises]
    with_it = f", and with it {' and '.join(dict.fromkeys(lost))}" if lost else ""
    say(printable(f"The calibration of {last.name} does not hold for {change}, so it is left out{with_it}."))
    say("To fit the new round's own, run `roundserve calibrate` on it.")
    return uncalibrated(values)
