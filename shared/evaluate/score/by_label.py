"""Each label's precision and recall, and the confusion matrix, as tables and as JSON."""

from collections.abc import Mapping
from typing import Any

from ...pipelines.metrics import Confusion, LabelCounts, Outcome, as_arrays, figure
from ...pipelines.scorer import Scorer


def tables(scorer: Scorer, outcomes: Mapping[Outcome, int]) -> dict[str, list[list[str]]]:
    """By title. The first row of each is its header."""
    counts, confusion = _counted(scorer, outcomes)
    found = {}
    if counts:
        rows = [[name, f"{each.true:,}", *map(figure, each.scores().values())] for name, each in counts.items()]
        found["By label"] = [["label", scorer.label_unit, "precision", "recall", "F1"], *rows]
    if confusion:
        rows = [[name, *(f"{count:,}" for count in row)] for name, row in zip(*confusion, strict=True)]
        found["Confusion matrix"] = [["true \\ predicted", *confusion.labels], *rows]
    return found


def as_json(scorer: Scorer, outcomes: Mapping[Outcome, int]) -> dict[str, Any]:
    counts, confusion = _counted(scorer, outcomes)
    by_label = {
        name: {key.lower(): value for key, value in each.scores().items()} | each._asdict()
        for name, each in counts.items()
    }
    return {"by_label": by_label, "confusion": confusion._asdict() if confusion else None}


def _counted(scorer: Scorer, outcomes: Mapping[Outcome, int]) -> tuple[dict[str, LabelCounts], Confusion | None]:
    if not outcomes:
        return {}, None
    return scorer.label_counts(*as_arrays(outcomes)), scorer.confusion(*as_arrays(outcomes))
