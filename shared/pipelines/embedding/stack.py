"""What surrounds the encoder in an embedding model, as an archive stores it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np

from ... import schema
from ...files import read_json_object, write_json
from ...models.engines.dense import Dense
from ...models.spec import Head
from ...models.tokens import Floats
from .pooling import PoolingMode, normalize

STACK_FORMAT = 1
_STACK_FILE = "stack.json"
_LAYER_NORM_EPSILON = 1e-5

Weights: TypeAlias = Mapping[str, Floats]
"""One layer's arrays, by PyTorch's names; a matrix is ``[inputs, outputs]``."""


@dataclass(frozen=True)
class Layer:
    """One step after pooling."""

    kind: Literal["Dense", "LayerNorm", "Normalize"]
    activation: str = "identity"
    residual: bool = False

    def apply(self, vectors: Floats, weights: Weights) -> Floats:
        if self.kind == "Normalize":
            return normalize(vectors)
        if self.kind == "LayerNorm":
            spread = np.sqrt(vectors.var(axis=1, keepdims=True) + _LAYER_NORM_EPSILON)
            scaled: Floats = (vectors - vectors.mean(axis=1, keepdims=True)) / spread
            return scaled * weights["norm.weight"] + weights["norm.bias"]
        no_bias = np.zeros(1, np.float32)
        output = Dense(weights["linear.weight"], weights.get("linear.bias", no_bias), self.activation)(vectors)
        if not self.residual:
            return output
        projection = weights.get("residual.weight")
        return output + (vectors if projection is None else Dense(projection, no_bias)(vectors))


@dataclass(frozen=True, kw_only=True)
class Stack:
    format: int = STACK_FORMAT
    pooling: list[PoolingMode]
    layers: list[Layer]
    include_prompt: bool = True
    """Whether the prompt's tokens are pooled with the text's."""
    lower_case: bool = False
    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt_name: str | None = None
    truncate_dim: int | None = None

    @property
    def head(self) -> Head:
        """When only the first token is read, the engine skips most of the last layer."""
        return Head.FIRST_HIDDEN if self.pooling == ["cls"] and self.include_prompt else Head.HIDDEN

    @property
    def ends_normalized(self) -> bool:
        return bool(self.layers) and self.layers[-1].kind == "Normalize"

    def save(self, directory: Path, weights: list[Weights]) -> None:
        write_json(directory / _STACK_FILE, asdict(self))
        for index, arrays in enumerate(weights):
            np.savez(directory / _weights_file(index), allow_pickle=False, **arrays)

    @classmethod
    def load(cls, directory: Path) -> tuple[Self, list[Weights]]:
        """The stack, and the weights of each of its layers."""
        stack = schema.read_stored(cls, read_json_object(directory / _STACK_FILE), STACK_FORMAT)
        weights: list[Weights] = []
        for index in range(len(stack.layers)):
            with np.load(directory / _weights_file(index)) as arrays:
                weights.append(dict(arrays))
        return stack, weights


def _weights_file(index: int) -> str:
    return f"stack-{index}.npz"
