"""Ties a calibration to the scores that it was fitted to: the weights, and the settings that shape what they give."""

from dataclasses import replace
from typing import Any

from ..archive.record import digest_of
from ..config import RoundConfig
from ..errors import BuildError
from ..models.engines import CHECKED
from ..models.spec import ModelSpec
from ..pipelines.sequence_classification.calibration import KEY, Calibration
from ..project.lock import Pin

_READING = ("max_length", "do_lower_case", "normalize_text", "window_label", "window_overlap")
_ROUNDING = ("precision", "save_mode", "sample_file")


def origin_of_scores(config: RoundConfig, pin: Pin | None, spec: ModelSpec) -> Calibration:
    """A calibration that has nothing fitted yet. A pin's hash leaves out the reports that lie beside the weights."""
    return Calibration(weights=digest_of(pin.files) if pin and pin.files else spec.revision, settings=_shaping(config))


def require_fitted_scores(config: RoundConfig, pin: Pin | None, spec: ModelSpec) -> None:
    fitted, found = Calibration.read(config.get(KEY, {})), origin_of_scores(config, pin, spec)
    if fitted.weights and fitted.weights not in (found.weights, spec.revision):
        raise BuildError(
            f"its {KEY!r} was fitted to the weights {fitted.weights[:12]}, and {config.model_name} now has "
            f"{str(found.weights)[:12]}. Go back to those, or make a round with `new-round --model` and calibrate that."
        )
    for key in (*_READING, *_ROUNDING) if fitted.settings else ():
        if (was := fitted.settings.get(key)) != found.settings.get(key):
            raise BuildError(
                f"its {KEY!r} was fitted with {key!r} {'left out' if was is None else f'as {was!r}'}. Go back to "
                f"that, or remove {KEY!r} and the thresholds that it chose, and calibrate again."
            )


def keeps_scores(config: RoundConfig, engine: str, precision: str) -> bool:
    """Whether a calibration of the round would hold on that engine and precision too."""
    return _shaping(replace(config, save_mode=engine, precision=precision)) == _shaping(config)


def _shaping(config: RoundConfig) -> dict[str, Any]:
    """Every engine gives fp32's scores, and int8-checked its decisions. Each rounds in a way of its own."""
    is_exact = config.precision in ("fp32", CHECKED)
    values = {key: config.get(key) for key in (*_READING, *(() if is_exact else _ROUNDING))}
    values["normalize_text"] = config.normalize_text or None
    return {"precision": "fp32"} | {key: value for key, value in values.items() if value is not None}
