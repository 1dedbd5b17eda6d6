"""Classification of one text: signed, in bulk, or explained."""

from collections.abc import Mapping
from typing import Any

from .. import shapes
from ..activations import FunctionName
from ..mode import Mode
from ..scorer import PAIRS, SINGLES, one_line
from .pipeline import Classification
from .scoring import scorer_for

_BAR = 24


class Text(shapes.Shape):
    """One text, signed. The field may also be called "text" or "statement". The last three are for insights."""

    hypothesis: str
    insight: bool = False
    target: int | str | None = None
    method: shapes.Method | None = None
    steps: int | None = None


class TextPair(shapes.Shape):
    text: str
    text_pair: str | None = None


class Parameters(shapes.Shape):
    top_k: int | None = None
    function_to_apply: FunctionName | None = None


class Bulk(shapes.Shape):
    """Many texts, unsigned."""

    inputs: str | TextPair | list[str | TextPair]
    parameters: Parameters | None = None


class Scores(shapes.Shape):
    prob: list[float]
    labels: list[str]
    label: str
    truncated: bool
    passed: list[str] | None = None
    label_set: list[str] | None = None
    window: shapes.Window | None = None


class SignedScores(shapes.Receipt, Scores): ...


class ExplainedScores(shapes.Insight, Scores):
    importances: list[float]
    target: int


class LabelScore(shapes.Shape):
    label: str
    score: float
    passed: bool | None = None
    decided: bool | None = None
    label_set: list[str] | None = None
    window: shapes.Window | None = None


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
    if "label_set" in reply:
        lines.append(f"Not ruled out: {one_line(', '.join(reply['label_set'])) or 'none'}")
    if window := reply.get("window"):
        lines.append(f"Scored on characters {window['start']} to {window['end']} of the {window['field']}")
    return lines


MODE = Mode(
    pipeline=Classification,
    request=Text | Bulk | str,
    reply=SignedScores | list[list[LabelScore]],
    insight=ExplainedScores,
    scorer=scorer_for,
    text_columns=(*PAIRS, *SINGLES),
    label_columns=("labels", "gold_label", "true_label", "gold", "target", "class", "sentiment"),
    show=_show,
    architecture="ForSequenceClassification",
)
