"""Zero-shot classification: an entailment model tries each of the request's labels as a hypothesis."""

from .. import sequence_classification, shapes
from ..mode import Mode
from ..scorer import SINGLES
from .pipeline import ZeroShot, entailment_in
from .policy import FIELDS
from .scoring import scorer_for


class Parameters(shapes.Shape):
    """What is left out comes from the round."""

    candidate_labels: list[str] | str | None = None
    hypothesis_template: str | None = None
    multi_label: bool | None = None


class Text(shapes.InsightRequest, Parameters):
    """One text, signed."""

    text: str
    target: int | str | None = None


class Bulk(shapes.Shape):
    """Many texts, unsigned."""

    inputs: str | list[str]
    parameters: Parameters | None = None


class Scores(shapes.Shape):
    labels: list[str]
    prob: list[float]
    label: str
    truncated: bool
    passed: list[str] | None = None


class SignedScores(shapes.Receipt, Scores): ...


class ExplainedScores(shapes.Insight, Scores):
    importances: list[float]
    target: int


class BestFirst(shapes.Shape):
    sequence: str
    labels: list[str]
    scores: list[float]


MODE = Mode(
    pipeline=ZeroShot,
    request=Text | Bulk | str,
    reply=SignedScores | BestFirst | list[BestFirst],
    insight=ExplainedScores,
    scorer=scorer_for,
    request_fields=FIELDS,
    text_columns=SINGLES,
    label_columns=(*sequence_classification.MODE.label_columns, "topic", "category"),
    show=sequence_classification.MODE.show,
    architecture="ForSequenceClassification",
    fits=lambda labels: entailment_in(labels) is not None,
)
