"""A classifier's requests and replies."""

from .. import shapes
from ..activations import FunctionName


class Text(shapes.Shape):
    """One text, signed. The field may also be called "text" or "statement". "target" and "steps" are for insights."""

    hypothesis: str
    insight: bool = False
    target: int | str | None = None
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
    window: shapes.Window | None = None
