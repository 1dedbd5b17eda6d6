"""``model-config.yaml``: how TorchServe runs the workers of one round."""

import json
from pathlib import Path

from ..archive.record import HandlerKind
from ..config import RoundConfig

_PLACES_FOR_QUICK_REQUESTS = 64


def write_model_config(directory: Path, config: RoundConfig, kind: HandlerKind) -> None:
    settings = {"minWorkers": config.workers, "maxWorkers": config.workers, "batchSize": 1}
    settings |= {"responseTimeout": 300, "startupTimeout": 600}
    if kind != "hand-written":
        # A slow request holds a place in every batch until it is answered.
        places = config.limits.queued_insights + config.limits.queued_bulk + _PLACES_FOR_QUICK_REQUESTS
        # TorchServe reads a delay of 0 as 100 ms.
        settings |= {"batchSize": places, "maxBatchDelay": 1, "continuousBatching": True}
    lines = [f"{key}: {json.dumps(value)}\n" for key, value in sorted(settings.items())]
    (directory / "model-config.yaml").write_text("".join(lines))
