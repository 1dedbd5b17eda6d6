"""Merging a LoRA adapter into its base, through peft. The result is an ordinary model, and needs no peft to run."""

import warnings
from copy import deepcopy
from dataclasses import fields
from typing import Any

from ...errors import BuildError, MissingExtra
from .adapter import Adapter

_PREFIX = "base_model.model."


def merged(model: Any, adapter: Adapter, *, keeps_head: bool) -> tuple[Any, set[str]]:
    """The merged model, and the names of the weights that the adapter replaced whole."""
    try:
        import peft
    except ImportError:
        raise MissingExtra(f"The LoRA adapter {adapter.source.name}", "lora") from None
    tensors = {
        name.removeprefix(_PREFIX).replace(".modules_to_save.", "."): tensor
        for name, tensor in adapter.tensors().items()
        if ".original_module." not in name  # the head as it was before training
    }
    if not keeps_head:
        tensors = _without_head(tensors, model.base_model_prefix)
    _fit_vocabulary(model, tensors)
    if (head := model.get_output_embeddings()) is not None and any(".lora_embedding" in name for name in tensors):
        head.weight = deepcopy(head.weight)  # it may share the table, but did not see the table's adapter in training
    settings = {
        each.name: adapter.settings[each.name] for each in fields(peft.LoraConfig) if each.name in adapter.settings
    }
    # What it saved whole is put straight into the model, so peft need wrap none of it.
    settings |= {"task_type": None, "modules_to_save": None, "base_model_name_or_path": None}
    settings["init_lora_weights"] = settings.get("init_lora_weights") or True  # False would mean at random
    own, whole = model.state_dict(), {name.replace(".base_layer.", "."): tensor for name, tensor in tensors.items()}
    whole = {name: tensor for name, tensor in whole.items() if name in own}
    factors = {_PREFIX + name: each for name, each in tensors.items() if name.replace(".base_layer.", ".") not in own}
    try:
        with warnings.catch_warnings(action="ignore"):  # what matters in them is checked here
            model.load_state_dict(whole, strict=False)
            # In float64, so that the order in which a CPU adds does not reach the digest.
            wrapped = peft.PeftModel(model, peft.LoraConfig(**settings)).double()
            report: Any = peft.set_peft_model_state_dict(wrapped, factors)
            model = wrapped.merge_and_unload().float()
    except Exception as error:
        cause = " ".join(str(error).split())[:500]
        raise BuildError(f"{adapter.source.name} cannot be merged into its base: {cause}") from None
    if report.unexpected_keys:
        raise BuildError(
            f"{adapter.source.name} has weights that {type(model).__name__} has no place for, such as "
            f"{report.unexpected_keys[0].removeprefix(_PREFIX)}; check its base, and the round's 'mode'"
        )
    replaced = {name.rpartition(".")[0] for name in whole}
    lacking = [name.removeprefix(_PREFIX) for name in report.missing_keys if ".lora_" in name]
    if not keeps_head:  # a bare encoder has a pooler, which nothing reads and the trained model may have lacked
        lacking = [name for name in lacking if not name.startswith("pooler.")]
    if lacking := [name for name in lacking if name.partition(".lora_")[0] not in replaced]:
        raise BuildError(f"{adapter.source.name} lacks weights that its settings call for, such as {lacking[0]}")
    return model, set(whole)


def _without_head(tensors: dict[str, Any], body: str) -> dict[str, Any]:
    """One that was trained under a head can still embed."""
    inside = {name.removeprefix(f"{body}."): each for name, each in tensors.items() if name.startswith(f"{body}.")}
    return inside or tensors


def _fit_vocabulary(model: Any, tensors: dict[str, Any]) -> None:
    """If tokens were added for training, peft saved the whole table."""
    table = model.get_input_embeddings()
    path = next(name for name, module in model.named_modules() if module is table)
    for name in (f"{path}.weight", f"{path}.base_layer.weight"):
        if name in tensors and len(tensors[name]) != table.num_embeddings:
            model.resize_token_embeddings(len(tensors[name]), mean_resizing=False)
