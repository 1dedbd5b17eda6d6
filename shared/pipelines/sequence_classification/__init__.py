"""Classification of one text: signed, in bulk, or explained."""

from collections.abc import Mapping
from typing import Any

from ..mode import Mode
from ..scorer import PAIRS, SINGLES, one_line
from . import shapes
from .pipeline import Classification
from .scoring import scorer_for

_BAR = 24


def _show(reply: Mapping[str, Any]) -> list[str] | None:
    if not reply.keys() >= {"labels", "prob"}:
        return None
    labels = list(map(one_line, reply["labels"]))
    bar = _BAR * all(0 <= prob <= 1 for prob in reply["prob"])  # a regression head's scores have none
    lines = [
        f"{label:<{max(map(len, labels))}}  {prob:.4f}  {'█' * round(prob * bar)}".rstrip()
        for label, prob in zip(labels, reply["prob"], strict=True)
    ]
    if "passed" in reply:
        lines.append(f"Passed: {one_line(', '.join(reply['passed'])) or 'none'}")
    if window := reply.get("window"):
        lines.append(f"Scored on characters {window['start']} to {window['end']} of the {window['field']}")
    return lines


MODE = Mode(
    pipeline=Classification,
    request=shapes.Text | shapes.Bulk | str,
    reply=shapes.SignedScores | list[list[shapes.LabelScore]],
    insight=shapes.ExplainedScores,
    scorer=scorer_for,
    text_columns=(*PAIRS, *SINGLES),
    label_columns=("labels", "gold_label", "true_label", "gold", "target", "class", "sentiment"),
    show=_show,
    architecture="ForSequenceClassification",
)
