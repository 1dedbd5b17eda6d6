"""Extractive question answering: the stretch of a passage, of any length, that answers a question."""

from collections.abc import Mapping
from typing import Any

from .. import shapes
from ..mode import Mode
from .pipeline import QuestionAnswering
from .scoring import QUESTIONS, Answers


class Question(shapes.Shape):
    """The question is in "hypothesis", which may also be called "question". "answer" is the right one, if known."""

    context: str
    hypothesis: str
    answer: str | list[str] | None = None
    insight: bool = False
    method: shapes.Method | None = None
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


def _show(reply: Mapping[str, Any]) -> list[str] | None:
    if not reply.keys() >= {"text", "start", "end", "prob"}:
        return None
    where = f"Characters {reply['start']} to {reply['end']}, probability" if reply["text"] else "Probability"
    return [reply["text"] or "(no answer)", f"{where} {reply['prob']:.4f}"]


MODE = Mode(
    pipeline=QuestionAnswering,
    request=Question,
    reply=SignedAnswer,
    insight=ExplainedAnswer,
    scorer=Answers,
    text_columns=QUESTIONS,
    label_columns=("answers", "answer"),
    show=_show,
    architecture="ForQuestionAnswering",
)
