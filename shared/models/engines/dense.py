"""Small fully connected layers in numpy, for what follows an encoder."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..tokens import Floats

_erf = np.vectorize(math.erf, [np.float32])


ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda values: values,
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
    "sigmoid": lambda values: (1 + np.tanh(values / 2)) / 2,  # unlike the usual form, this cannot overflow
    "silu": lambda values: values * ACTIVATIONS["sigmoid"](values),
    "gelu": lambda values: values * (1 + _erf(values / math.sqrt(2))) / 2,
}


@dataclass(frozen=True)
class Dense:
    weight: Floats
    """``[inputs, outputs]``"""
    bias: Floats
    activation: str = "identity"

    def __call__(self, values: Floats) -> Floats:
        # Not `@`: that wakes BLAS threads, which then spin against the engine's own.
        return ACTIVATIONS[self.activation](np.einsum("...i,io->...o", values, self.weight) + self.bias)


def save_layers(path: Path, layers: Sequence[Dense]) -> None:
    arrays = [part for layer in layers for part in (layer.weight, layer.bias, np.array(layer.activation))]
    np.savez(path, *arrays)


def load_layers(path: Path) -> list[Dense]:
    with np.load(path) as saved:
        arrays = [saved[f"arr_{index}"] for index in range(len(saved))]
    return [Dense(arrays[at], arrays[at + 1], str(arrays[at + 2])) for at in range(0, len(arrays), 3)]
