"""What the folder of a LoRA adapter says: which base it needs, and what head it brings. This needs no peft."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from ...errors import BuildError, MissingInput
from ...files import read_json_object
from .fetch import ADAPTER_FILES, WEIGHT_FILES, Source

ADAPTER_CONFIG = "adapter_config.json"
_LAST_OF_HEAD = re.compile(r"\.(classifier|score|classifi\w+\.out_proj)\.weight$")
_ARCHITECTURES = {
    "SEQ_CLS": "ForSequenceClassification",
    "TOKEN_CLS": "ForTokenClassification",
    "QUESTION_ANS": "ForQuestionAnswering",
    "FEATURE_EXTRACTION": "Model",
}
_OF_A_HEAD = ("id2label", "label2id", "problem_type", "pad_token_id")


@dataclass(frozen=True)
class Adapter:
    source: Source
    settings: dict[str, Any]
    file: Path

    @classmethod
    def find(cls, source: Source) -> Self | None:
        """None for any other folder, or for one that has whole weights as well."""
        if source.graph or not source.has(ADAPTER_CONFIG) or source.has(*WEIGHT_FILES):
            return None
        settings = read_json_object(source.directory / ADAPTER_CONFIG)
        if (kind := settings.get("peft_type")) != "LORA":
            raise BuildError(
                f"{source.name} is an adapter of the kind {kind}, and roundserve merges only LORA. "
                "If peft's merge_and_unload takes it, name the folder of the merged model."
            )
        if settings.get("megatron_config"):  # peft would import the module that it names
            raise source.needs_own_code(f"its {ADAPTER_CONFIG} has a megatron_config")
        files = [source.directory / name for name in ADAPTER_FILES if source.has(name)]
        if not files:
            raise BuildError(f"{source.name} has no weights: neither {' nor '.join(ADAPTER_FILES)}")
        return cls(source, settings, files[0])

    def find_base(self, fetch: Callable[[str, str | None], Source]) -> Source:
        """`fetch` takes a name and a revision."""
        name = self.settings.get("base_model_name_or_path")
        advice = f"'base_model_name_or_path' in its {ADAPTER_CONFIG} must name a folder, or a model on the hub"
        if not name or not isinstance(name, str):
            raise BuildError(f"the adapter {self.source.name} names no base; {advice}")
        try:
            return fetch(name, self.settings.get("revision"))
        except MissingInput as error:
            raise type(error)(f"the adapter {self.source.name} lacks its base: {error}; {advice}") from None

    def tensors(self) -> dict[str, Any]:
        import torch
        from safetensors.torch import load_file

        try:
            if self.file.suffix == ".safetensors":
                return load_file(self.file)
            return dict(torch.load(self.file, map_location="cpu", weights_only=True))
        except Exception as error:  # each format has errors of its own
            raise self.source.unloadable(error) from None

    @cached_property
    def outputs(self) -> int | None:
        """Of the classifier that it holds, if it holds one. peft does not write the number down."""
        from safetensors import safe_open

        if self.file.suffix != ".safetensors":
            return next((len(each) for name, each in self.tensors().items() if _LAST_OF_HEAD.search(name)), None)
        try:
            with safe_open(self.file, "np") as weights:
                heads = filter(_LAST_OF_HEAD.search, weights.keys())
                return next((int(weights.get_slice(name).get_shape()[0]) for name in heads), None)
        except Exception as error:
            raise self.source.unloadable(error) from None

    def head_settings(self, base: Source) -> dict[str, Any]:
        """What it changes in the base's configuration. Names for its labels come from a ``config.json`` beside it."""
        own = _config_of(self.source)
        changes = {key: own[key] for key in _OF_A_HEAD if own.get(key) is not None}
        names = changes.get("id2label") or _config_of(base).get("id2label") or range(2)
        if self.outputs in (None, len(names)):
            return changes
        if "id2label" in changes:
            raise BuildError(
                f"{self.source.name} gives {self.outputs} scores but its config.json has the labels {names}"
            )
        numbered = {str(index): f"LABEL_{index}" for index in range(self.outputs or 0)}
        unnamed = {"id2label": numbered, "label2id": {name: int(index) for index, name in numbered.items()}}
        return {"problem_type": None} | changes | unnamed

    def describe(self, base: Source) -> dict[str, Any]:
        """The ``config.json`` of the merged model, as far as it can be told without loading it."""
        config = _config_of(base) | self.head_settings(base)
        if self.source.has("modules.json") and not self.outputs:
            return config | {"architectures": ["PeftModel"]}
        if ending := _ARCHITECTURES.get(str(self.settings.get("task_type"))):
            return config | {"architectures": [f"Peft{ending}"]}
        trained_as = (self.settings.get("auto_mapping") or {}).get("base_model_class")
        return config | ({"architectures": [trained_as]} if trained_as else {})


def _config_of(source: Source) -> dict[str, Any]:
    return read_json_object(source.directory / "config.json") if source.has("config.json") else {}
