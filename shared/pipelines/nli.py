"""Classification of a pair: a premise, then a hypothesis."""

from collections.abc import Mapping
from typing import Any, ClassVar

from .sequence_classification import Classification


class PairClassification(Classification):
    takes_plain_text = False
    text_fields = (("context", "premise"), *Classification.text_fields)
    example: ClassVar[Mapping[str, Any]] = {
        "context": "All the cups are blue.",
        "hypothesis": "No cup is blue.",
        "insight": False,
    }


PIPELINE = PairClassification
