"""The weights of a BERT, RoBERTa or DistilBERT model, under one set of names.

These families compute the same function, so one graph writer and one converter serve them all.
"""

from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from ...engines.dense import Dense
from ...spec import Head, ModelSpec
from ...tokens import Floats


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


@dataclass(frozen=True)
class _Family:
    layers: str
    parts: str
    """The modules of a layer, in the order of `Layer`'s fields."""
    classifier: dict[str, str]
    """The modules of a sequence classifier's head, each with its activation."""


_BERT_PARTS = """attention.self.query attention.self.key attention.self.value attention.output.dense
    attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm"""
_ROBERTA = _Family("encoder.layer", _BERT_PARTS, {"classifier.dense": "tanh", "classifier.out_proj": "identity"})
FAMILIES = {
    "bert": _Family("encoder.layer", _BERT_PARTS, {"bert.pooler.dense": "tanh", "classifier": "identity"}),
    "camembert": _ROBERTA,
    "distilbert": _Family(
        "transformer.layer",
        """attention.q_lin attention.k_lin attention.v_lin attention.out_lin
        sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm""",
        {"pre_classifier": "relu", "classifier": "identity"},
    ),
    "roberta": _ROBERTA,
    "xlm-roberta": _ROBERTA,
}


def first_position(model: Any) -> int:
    """RoBERTa and its kin number positions from just after the pad token, so 514 of them hold 512 tokens."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding: int | None = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def read_encoder(model: Any, spec: ModelSpec) -> Encoder | None:
    """None for a model of another family, or an unusual member of these."""
    config = model.config
    family = FAMILIES.get(config.model_type)
    activation = getattr(config, "hidden_act", None) or getattr(config, "activation", None)
    if family is None or activation != "gelu" or getattr(config, "is_decoder", False):
        return None
    embeddings = model.base_model.embeddings
    positions = _array(embeddings.position_embeddings.weight)[first_position(model) :]
    segments = _array(embeddings.token_type_embeddings.weight) if config.model_type != "distilbert" else None
    if segments is not None and not spec.uses_segments:
        positions, segments = positions + segments[0], None
    heads = {
        Head.SEQUENCE: family.classifier,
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
