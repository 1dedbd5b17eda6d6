"""Opening each part of the round on its own device."""

from dataclasses import replace

from ...errors import ConfigError
from ...models.engines import ENGINES
from ...models.model import Model
from ..base import Round


def require_device(device: str) -> str:
    if device != "cpu":
        import torch

        try:
            torch.zeros(1, device=device)
        except (AssertionError, RuntimeError, ImportError):  # which one depends on how torch was compiled
            raise ConfigError(
                f"PyTorch finds no device {device!r} here; choose another in the round's '..._device' settings, "
                "or set DEVICE=cpu"
            ) from None
    return device


def open_part(round: Round, part: str, device: str | None) -> Model:
    """With no device named, the model runs as any other round's would on this host."""
    if device is None:
        return round.open_model(part)
    spec = round.record.models[part]
    if device != "cpu" and not ENGINES[spec.engine].runs_on_gpu:
        if spec.precision != "fp32":
            raise ConfigError(
                f"{spec.source} was built in {spec.precision}, which runs on the CPU; for {device}, build it in fp32"
            )
        # These engines run on the CPU alone, but every archive also holds the PyTorch weights.
        models = {part: replace(spec, engine="pretrained")}
        round = replace(round, record=replace(round.record, models=models))
    return round.open_model(part, replace(round.hardware, device=require_device(device)))
