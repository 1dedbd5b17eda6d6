"""Extractive question answering: the stretch of a passage, of any length, that answers a question."""

from collections.abc import Mapping
from typing import Any

from ..mode import Mode
from . import shapes
from .pipeline import QuestionAnswering
from .scoring import QUESTIONS, Answers


def _show(reply: Mapping[str, Any]) -> list[str] | None:
    if not reply.keys() >= {"text", "start", "end", "prob"}:
        return None
    where = f"Characters {reply['start']} to {reply['end']}, probability" if reply["text"] else "Probability"
    return [reply["text"] or "(no answer)", f"{where} {reply['prob']:.4f}"]


MODE = Mode(
    pipeline=QuestionAnswering,
    request=shapes.Question,
    reply=shapes.SignedAnswer,
    insight=shapes.ExplainedAnswer,
    scorer=Answers,
    text_columns=QUESTIONS,
    label_columns=("answers", "answer"),
    show=_show,
    architecture="ForQuestionAnswering",
)
