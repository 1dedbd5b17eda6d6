"""Classification of a pair: a premise, then a hypothesis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from .. import sequence_classification
from ..scorer import PAIRS, TextColumns
from ..sequence_classification import Bulk, Text
from ..sequence_classification.pipeline import Classification

_PREMISES = ("premise", "context")


class PairClassification(Classification):
    takes_plain_text = False
    text_fields = (("context", "premise"), *Classification.text_fields)
    example: ClassVar[Mapping[str, Any]] = {
        "context": "All the cups are blue.",
        "hypothesis": "No cup is blue.",
        "insight": False,
    }


class Pair(Text):
    """One pair, signed. The premise may also be called "premise"."""

    context: str


MODE = replace(
    sequence_classification.MODE,
    pipeline=PairClassification,
    request=Pair | Bulk,
    text_columns=(TextColumns(("hypothesis",), _PREMISES), *PAIRS, TextColumns(("text", "statement"), _PREMISES)),
    typical_label="entailment",
)
