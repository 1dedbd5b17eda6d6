"""Reads a folder that sentence-transformers saved, in any of its layouts. Only the build uses this."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import BuildError
from ...files import read_json_object
from ...models.engines.dense import ACTIVATIONS
from ..saved_folder import Prompts, SavedFolder, require, settings_in
from .pooling import POOLINGS, PoolingMode
from .stack import Layer, Stack, Weights

_STATIC = "StaticEmbedding"
TABLE_NAMES = ("embedding.weight", "embeddings")
"""Of a static model's table, as sentence-transformers saves it and as model2vec does."""
_AFTER_POOLING = ("Dense", "LayerNorm", "Normalize", "Dropout")
_POOLING_FLAGS: dict[str, PoolingMode] = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_PLAIN_LAYER = {"module_input_name": "sentence_embedding", "module_output_name": "sentence_embedding"}


@dataclass(frozen=True)
class Saved:
    stack: Stack
    weights: list[Weights]
    encoder: Path
    """The transformers checkpoint or the static table: the folder itself, or in old saves one inside it."""
    max_length: int | None
    """None leaves it to the tokenizer, where new saves keep it."""


def read_saved(folder: Path, given: Prompts) -> Saved:
    saved = SavedFolder(folder)
    is_bare = not (folder / "modules.json").is_file()
    if is_bare:
        saved.model.clear()  # as sentence-transformers does
    prompts, default = saved.prompts(given)
    if is_bare:
        normalizes = not is_static(folder) or settings_in(folder / "config.json").get("normalize", False)
        layers = [Layer("Normalize")] if normalizes else []
        stack = Stack(pooling=["mean"], layers=layers, prompts=prompts, default_prompt_name=default)
        return Saved(stack, [{} for _ in layers], folder, None)
    _check_kinds(saved.kinds)
    saved.require_plain_transformer(transformer_task="feature-extraction", module_output_name="token_embeddings")
    others = saved.modules[1:]
    pooling = {} if saved.kinds[0] == _STATIC else read_json_object(others.pop(0)[1] / "config.json")
    after = [_read_layer(kind, path) for kind, path in others if kind != "Dropout"]
    stack = Stack(
        pooling=_pooling_modes(pooling),
        layers=[layer for layer, _ in after],
        include_prompt=bool(pooling.get("include_prompt", True)),
        lower_case=saved.lower_case,
        prompts=prompts,
        default_prompt_name=default,
        truncate_dim=saved.model.get("truncate_dim"),
    )
    return Saved(stack, [weights for _, weights in after], saved.encoder, saved.max_length)


def is_static(folder: Path) -> bool:
    """Whether it holds a vector for each token, and no network."""
    from safetensors import SafetensorError, safe_open

    with suppress(OSError, SafetensorError), safe_open(folder / "model.safetensors", "np") as weights:
        return not set(TABLE_NAMES).isdisjoint(weights.keys())
    for root in (folder, folder.parent):
        with suppress(OSError, BuildError):
            if modules := SavedFolder(root).modules:
                return modules[0] == (_STATIC, folder)
    return False


def _check_kinds(kinds: list[str]) -> None:
    runs = f"roundserve runs Transformer and Pooling, or {_STATIC}, then any of {', '.join(_AFTER_POOLING)}"
    if unknown := [kind for kind in kinds if kind not in ("Transformer", "Pooling", _STATIC, *_AFTER_POOLING)]:
        raise BuildError(f"its stack has the module {', '.join(unknown)}; {runs}")
    start = [_STATIC] if _STATIC in kinds else ["Transformer", "Pooling"]
    if kinds[: len(start)] != start or not set(kinds[len(start) :]) <= set(_AFTER_POOLING):
        raise BuildError(f"its stack is {', '.join(kinds) or 'empty'}; {runs}")


def _pooling_modes(settings: dict[str, Any]) -> list[PoolingMode]:
    named = settings.get("pooling_mode") or [mode for flag, mode in _POOLING_FLAGS.items() if settings.get(flag)]
    modes: list[Any] = (named if isinstance(named, list) else [named]) or ["mean"]
    for mode in modes:
        if mode not in list(POOLINGS):
            raise BuildError(f"its pooling mode is {mode!r}; roundserve has {', '.join(POOLINGS)}")
    return modes


def _read_layer(kind: str, folder: Path) -> tuple[Layer, Weights]:
    settings = settings_in(folder / "config.json")
    require(settings, _PLAIN_LAYER, kind)
    if kind == "Normalize":
        return Layer("Normalize"), {}
    if kind == "LayerNorm":
        return Layer("LayerNorm"), _layer_weights(folder)
    name = settings.get("activation_function") or "torch.nn.Tanh"
    activation = name.rpartition(".")[2].lower()
    if not name.startswith("torch.") or activation not in ACTIVATIONS:
        raise BuildError(f"its Dense module has the activation {name}; roundserve has {', '.join(ACTIVATIONS)}")
    return Layer("Dense", activation, bool(settings.get("use_residual"))), _layer_weights(folder)


def _layer_weights(folder: Path) -> Weights:
    return {name: np.ascontiguousarray(tensor.float().numpy().T) for name, tensor in read_tensors(folder).items()}


def read_tensors(folder: Path) -> dict[str, Any]:
    """A module's weights, as torch's tensors."""
    import torch
    from safetensors.torch import load_file

    try:
        if (folder / "model.safetensors").is_file():
            return load_file(folder / "model.safetensors")
        return dict(torch.load(folder / "pytorch_model.bin", map_location="cpu", weights_only=True))
    except Exception as error:  # each format has errors of its own
        raise BuildError(f"the weights in {folder.name} cannot be read: {type(error).__name__}: {error}") from None
