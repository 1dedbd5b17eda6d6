"""What sentence-transformers' ``CrossEncoder`` does around a checkpoint, as an archive stores it."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ... import schema
from ...errors import BuildError
from ...files import read_json_object, write_json
from ...models.tokens import Doubles, Floats
from ..activations import sigmoid, unchanged
from ..saved_folder import Prompts, SavedFolder, settings_in

FORMAT = 1
_FILE = "reranker.json"

ACTIVATIONS: dict[str, Callable[[Floats], Doubles]] = {
    "none": unchanged,
    "sigmoid": sigmoid,
    "tanh": lambda logits: np.tanh(unchanged(logits)),
}


@dataclass(frozen=True, kw_only=True)
class Reranker:
    format: int = FORMAT
    activation: str
    lower_case: bool
    prompt: str
    """Goes before the query."""

    @classmethod
    def of(cls, saved: SavedFolder, activation: str | None) -> Self:
        if saved.kinds not in ([], ["Transformer"]):
            raise BuildError(f"its stack is {', '.join(saved.kinds)}; a reranker here is one sequence classifier")
        saved.require_plain_transformer(transformer_task="sequence-classification")
        prompts, default = saved.prompts(Prompts())
        activation = activation or _saved_activation(saved)
        return cls(activation=activation, lower_case=saved.lower_case, prompt=prompts[default] if default else "")

    def save(self, directory: Path) -> None:
        write_json(directory / _FILE, asdict(self))

    @classmethod
    def load(cls, directory: Path) -> Self:
        return schema.read_stored(cls, read_json_object(directory / _FILE), FORMAT)


def _saved_activation(saved: SavedFolder) -> str:
    """Its place has changed twice, and the newest counts."""
    config = settings_in(saved.encoder / "config.json")
    path = (
        saved.model.get("activation_fn")
        or (config.get("sentence_transformers") or {}).get("activation_fn")
        or config.get("sbert_ce_default_activation_function")
        or "torch.nn.Sigmoid"
    )
    name = str(path).rpartition(".")[2].lower().replace("identity", "none")
    if not str(path).startswith("torch.") or name not in ACTIVATIONS:
        raise BuildError(f"its activation is {path}; set 'function_to_apply' to one of {', '.join(ACTIVATIONS)}")
    return name
