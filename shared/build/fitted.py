"""Ties a calibration to the weights that it was fitted to."""

from ..archive.record import digest_of
from ..config import RoundConfig
from ..errors import BuildError
from ..models.spec import ModelSpec
from ..pipelines.sequence_classification.calibration import KEY, Calibration
from ..project.lock import Pin


def name_of_weights(pin: Pin | None, spec: ModelSpec) -> str:
    """The hub's commit, or a hash of a local checkpoint. A pin's leaves out the reports that lie beside the weights."""
    return digest_of(pin.files) if pin and pin.files else spec.revision


def require_fitted_weights(config: RoundConfig, pin: Pin | None, spec: ModelSpec) -> None:
    fitted, found = Calibration.read(config.get(KEY, {})).weights, name_of_weights(pin, spec)
    if fitted and fitted not in (found, spec.revision):
        raise BuildError(
            f"its {KEY!r} was fitted to the weights {fitted[:12]}, and {config.model_name} now has {found[:12]}. "
            "Go back to those, or make a round with `new-round --model` and calibrate that."
        )
