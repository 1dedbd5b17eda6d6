"""Which rounds can be calibrated, and proof that a new archive answers as was worked out."""

from pathlib import Path

import numpy as np

from ...archive.record import Interface
from ...build.trial import handler_kind
from ...errors import BuildError, ConfigError
from ...pipelines import mode_named
from ...pipelines.scorer import Scorer
from ...pipelines.sequence_classification.pipeline import Classification
from ...project.project import RoundFolder
from ..score.running import run
from .calibrating import Calibrated, decider_of
from .fitting import scores_of
from .sample import ScoredFile, open_exact

_TOLERANCE = 0.02
"""Wide enough for what other batch-mates do to rounded weights."""


def require_classifier(round: RoundFolder) -> None:
    mode = round.config().mode
    if not issubclass(mode_named(mode).pipeline, Classification):
        raise ConfigError(f"calibrate takes the modes sequence_classification and nli, and {round.name} does {mode}")
    if handler_kind(round) != "standard":
        raise ConfigError(
            f"{round.name} has code of its own in handler.py, which only TorchServe runs, so it cannot be calibrated"
        )


def require_probabilities(name: str, interface: Interface) -> None:
    if interface.function == "none":
        raise ConfigError(
            f"{name} gives raw scores, from a regression head or by its 'function_to_apply', "
            "so it has no probabilities to calibrate"
        )
    if interface.function == "softmax" and interface.decides_each_label:
        raise ConfigError(f"{name} takes a softmax of a multi-label head; leave its 'function_to_apply' out")


def prove(archive: Path, scorer: Scorer, file: ScoredFile, calibrated: Calibrated) -> None:
    """The archive has today's code, and may hold weights that older code wrote."""
    scaling = decider_of(file.sample, calibrated.settings).scaling
    expected = scores_of(file.sample[np.arange(len(file.first_rows))], scaling)
    for result, scores in zip(run(open_exact(archive), scorer, file.first_rows), expected, strict=True):
        found = result.prediction.values if result.prediction else None
        if found is None or not np.allclose(found, scores, rtol=0, atol=_TOLERANCE):
            raise BuildError(f"the new archive answers {found or result.error}, not {scores}, so no round was made")
