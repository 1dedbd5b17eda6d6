"""Reads a folder that sentence-transformers saved, in any of its layouts. Only the build uses this."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import BuildError
from ...files import read_json_object
from ...models.engines.dense import ACTIVATIONS
from ...models.families import LONGEST_DEFAULT, token_limit
from .pooling import POOLINGS, PoolingMode
from .stack import Layer, Stack, Weights

_PACKAGE = "sentence_transformers."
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
# Any other value would change the embedding in a way that is not reproduced here.
_PLAIN_TRANSFORMER: dict[str, Any] = {
    "transformer_task": "feature-extraction",
    "module_output_name": "token_embeddings",
    "processing_kwargs": {},
    "query_length": None,
    "document_length": None,
    "query_expansion": None,
    "tokenizer_name_or_path": None,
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


def read_saved(folder: Path) -> Saved:
    if not (folder / "modules.json").is_file():
        normalizes = not is_static(folder) or _settings(folder / "config.json").get("normalize", False)
        layers = [Layer("Normalize")] if normalizes else []
        return Saved(Stack(pooling=["mean"], layers=layers), [{} for _ in layers], folder, None)
    (first, encoder), *others = _modules(folder)
    transformer = _settings(next(iter(sorted(encoder.glob("sentence_*_config.json"))), None))
    _require(transformer, _PLAIN_TRANSFORMER, "Transformer")
    if "message" in transformer.get("modality_config", {}):
        raise BuildError("its Transformer module wraps texts in a chat template, which roundserve does not")
    pooling = {} if first == _STATIC else read_json_object(others.pop(0)[1] / "config.json")
    model = _settings(folder / "config_sentence_transformers.json")
    after = [_read_layer(kind, path) for kind, path in others if kind != "Dropout"]
    stack = Stack(
        pooling=_pooling_modes(pooling),
        layers=[layer for layer, _ in after],
        include_prompt=bool(pooling.get("include_prompt", True)),
        lower_case=bool(transformer.get("do_lower_case")),
        prompts={name: prompt or "" for name, prompt in (model.get("prompts") or {}).items()},
        default_prompt_name=model.get("default_prompt_name"),
        truncate_dim=model.get("truncate_dim"),
    )
    return Saved(stack, [weights for _, weights in after], encoder, _max_length(transformer, encoder))


def is_static(folder: Path) -> bool:
    """Whether it holds a vector for each token, and no network."""
    from safetensors import SafetensorError, safe_open

    with suppress(OSError, SafetensorError), safe_open(folder / "model.safetensors", "np") as weights:
        return not set(TABLE_NAMES).isdisjoint(weights.keys())
    for root in (folder, folder.parent):
        with suppress(OSError, BuildError):
            return _modules(root)[0] == (_STATIC, folder)
    return False


def _modules(folder: Path) -> list[tuple[str, Path]]:
    """Each module's class name and folder. The classes have moved between releases, so their path is ignored."""
    try:
        listed = [(each["type"], folder / each["path"]) for each in json.loads((folder / "modules.json").read_bytes())]
        kinds = [name.rpartition(".")[2] if name.startswith(_PACKAGE) else name for name, _ in listed]
    except (ValueError, TypeError, KeyError, AttributeError):
        raise BuildError('its modules.json must be a JSON list of objects, each with "type" and "path"') from None
    runs = f"roundserve runs Transformer and Pooling, or {_STATIC}, then any of {', '.join(_AFTER_POOLING)}"
    if unknown := [kind for kind in kinds if kind not in ("Transformer", "Pooling", _STATIC, *_AFTER_POOLING)]:
        raise BuildError(f"its stack has the module {', '.join(unknown)}; {runs}")
    start = [_STATIC] if _STATIC in kinds else ["Transformer", "Pooling"]
    if kinds[: len(start)] != start or not set(kinds[len(start) :]) <= set(_AFTER_POOLING):
        raise BuildError(f"its stack is {', '.join(kinds) or 'empty'}; {runs}")
    return [(kind, path) for kind, (_, path) in zip(kinds, listed, strict=True)]


def _settings(path: Path | None) -> dict[str, Any]:
    return read_json_object(path) if path and path.is_file() else {}


def _require(settings: dict[str, Any], plain: dict[str, Any], module: str) -> None:
    for key, value in plain.items():
        if settings.get(key) not in (None, value):
            raise BuildError(f"its {module} module sets {key!r} to {settings[key]!r}, which roundserve does not run")


def _pooling_modes(settings: dict[str, Any]) -> list[PoolingMode]:
    named = settings.get("pooling_mode") or [mode for flag, mode in _POOLING_FLAGS.items() if settings.get(flag)]
    modes: list[Any] = (named if isinstance(named, list) else [named]) or ["mean"]
    for mode in modes:
        if mode not in list(POOLINGS):
            raise BuildError(f"its pooling mode is {mode!r}; roundserve has {', '.join(POOLINGS)}")
    return modes


def _max_length(transformer: dict[str, Any], encoder: Path) -> int | None:
    stated: int | None = transformer.get("max_seq_length")
    # Some saves state the size of the table of positions.
    length = stated and min(stated, token_limit(_settings(encoder / "config.json")) or stated)
    return length if length and length <= LONGEST_DEFAULT else None


def _read_layer(kind: str, folder: Path) -> tuple[Layer, Weights]:
    settings = _settings(folder / "config.json")
    _require(settings, _PLAIN_LAYER, kind)
    if kind == "Normalize":
        return Layer("Normalize"), {}
    if kind == "LayerNorm":
        return Layer("LayerNorm"), _layer_weights(folder)
    name = settings.get("activation_function", "torch.nn.Tanh")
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
