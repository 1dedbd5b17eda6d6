"""The weights of a BERT, RoBERTa or DistilBERT model, under one set of names.

These families compute the same function, so the packed graph, CTranslate2 and bf16 each need one writer for all.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from ..families import family_of, first_position
from ..spec import Head, ModelSpec
from ..tokens import Floats
from .dense import Dense


@dataclass(frozen=True)
class Norm:
    scale: Floats
    shift: Floats
    epsilon: float


@dataclass(frozen=True)
class Layer:
    query: Dense
    key: Dense
    value: Dense
    attention_out: Dense
    attention_norm: Norm
    widen: Dense
    narrow: Dense
    output_norm: Norm


@dataclass(frozen=True)
class Encoder:
    words: Floats
    positions: Floats
    """Row 0 is for the first token."""
    segments: Floats | None
    embedding_norm: Norm
    layers: list[Layer]
    attention_heads: int
    head: list[Dense]


def read_encoder(model: Any, spec: ModelSpec) -> Encoder | None:
    """None for a model of another family, or an unusual member of these."""
    config = model.config
    family = family_of(config.model_type)
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    if not (family.layers and family.parts) or activation != "gelu" or getattr(config, "is_decoder", False):
        return None
    embeddings = model.base_model.embeddings
    positions = _array(embeddings.position_embeddings.weight)[first_position(config.to_dict()) :]
    segments = _array(embeddings.token_type_embeddings.weight) if hasattr(embeddings, "token_type_embeddings") else None
    if segments is not None and not spec.uses_segments:
        positions, segments = positions + segments[0], None
    heads = {
        Head.SEQUENCE: family.classifier or {},
        Head.TOKEN: {"classifier": "identity"},
        Head.SPAN: {"qa_outputs": "identity"},
    }
    return Encoder(
        words=_array(embeddings.word_embeddings.weight),
        positions=positions,
        segments=segments,
        embedding_norm=_weights(embeddings.LayerNorm),
        layers=[
            Layer(*map(_weights, attrgetter(*family.parts.split())(layer)))
            for layer in attrgetter(family.layers)(model.base_model)
        ],
        attention_heads=config.num_attention_heads,
        head=[_weights(attrgetter(name)(model), after) for name, after in heads.get(spec.head, {}).items()],
    )


def _weights(module: Any, activation: str = "identity") -> Any:
    weight, bias = _array(module.weight), _array(module.bias)
    return Norm(weight, bias, module.eps) if weight.ndim == 1 else Dense(weight.T, bias, activation)


def _array(parameter: Any) -> Floats:
    return np.asarray(parameter.detach().numpy(), np.float32)
