"""The requests and replies of question answering."""

from .. import shapes


class Question(shapes.Shape):
    """The question is in "hypothesis", which may also be called "question". "answer" is the right one, if known."""

    context: str
    hypothesis: str
    answer: str | list[str] | None = None
    insight: bool = False
    steps: int | None = None
    compute_end_importances: bool = False


class Answer(shapes.Shape):
    text: str
    start: int
    end: int
    prob: float
    truncated: bool
    eval_f1: float | None = None
    eval_exact: int | None = None
    model_is_correct: bool | None = None


class SignedAnswer(shapes.Receipt, Answer): ...


class ExplainedAnswer(shapes.Insight, Answer):
    start_importances: list[float]
    end_importances: list[float]
    end_spans: list[shapes.WordImportance]
    window: shapes.Window
