"""What roundserve knows of each family of models, by its ``model_type``. Any other is traced, and read whole."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

LONGEST_DEFAULT = 8192
"""A checkpoint's own limit is taken up to this. Attention's memory grows with the square of the length."""


@dataclass(frozen=True, kw_only=True)
class Family:
    layers: str | None = None
    """The path of its stack of layers."""
    after_attention: str = "attention.output"
    """The first module of a layer in which tokens no longer mix. In the last, an insight keeps one token there."""
    parts: str | None = None
    """For a family that computes what BERT does, and so gets the packed graph and CTranslate2: a layer's modules, in
    the order of `engines.encoder.Layer`'s fields."""
    classifier: Mapping[str, str] | None = None
    """The modules of its sequence classifier's head, each with its activation."""
    counts_from_padding: bool = False
    """Positions are numbered from just after the pad token's id, so that 514 of them hold 512 tokens."""
    pad_id: int | None = None
    """Where that id is not the configuration's."""
    encoder: str | None = None
    """For T5 and its kin, which have no table of positions: the class of the half that embeds."""


_STACKED = Family(layers="encoder.layer")
_BERT = replace(
    _STACKED,
    parts="""attention.self.query attention.self.key attention.self.value attention.output.dense
        attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm""",
    classifier={"bert.pooler.dense": "tanh", "classifier": "identity"},
)
_ROBERTA = replace(
    _BERT, classifier={"classifier.dense": "tanh", "classifier.out_proj": "identity"}, counts_from_padding=True
)
_KIN_OF_ROBERTA = (
    "data2vec-text esm ibert layoutlmv3 lilt longformer luke markuplm roberta-prelayernorm xlm-roberta-xl xmod"
)

FAMILIES = {
    "bert": _BERT,
    "camembert": _ROBERTA,
    "deberta": _STACKED,
    "deberta-v2": _STACKED,
    "distilbert": Family(
        layers="transformer.layer",
        after_attention="sa_layer_norm",
        parts="""attention.q_lin attention.k_lin attention.v_lin attention.out_lin
            sa_layer_norm ffn.lin1 ffn.lin2 output_layer_norm""",
        classifier={"pre_classifier": "relu", "classifier": "identity"},
    ),
    "electra": _STACKED,
    "longt5": Family(encoder="LongT5EncoderModel"),
    "mpnet": Family(counts_from_padding=True, pad_id=1),
    "mt5": Family(encoder="MT5EncoderModel"),
    "roberta": _ROBERTA,
    "t5": Family(encoder="T5EncoderModel"),
    "umt5": Family(encoder="UMT5EncoderModel"),
    "xlm-roberta": _ROBERTA,
    **dict.fromkeys(_KIN_OF_ROBERTA.split(), Family(counts_from_padding=True)),
}


def family_of(model_type: object) -> Family:
    return FAMILIES.get(str(model_type), Family())


def first_position(config: Mapping[str, Any]) -> int:
    """The row of the table of positions that the first token gets. `config` is a checkpoint's ``config.json``."""
    family = family_of(config.get("model_type"))
    pad_id = family.pad_id or config.get("pad_token_id")
    return (1 if pad_id is None else pad_id) + 1 if family.counts_from_padding else 0


def token_limit(config: Mapping[str, Any]) -> int | None:
    """How many tokens the model can read, if it says."""
    positions: int = config.get("n_positions" if "n_embd" in config else "max_position_embeddings") or 0
    return positions - first_position(config) if positions > 0 else None
