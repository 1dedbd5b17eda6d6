"""Sentence embeddings, from a sentence-transformers stack or a plain encoder."""

from collections.abc import Mapping
from typing import Any

from ..mode import Mode
from ..scorer import PAIRS, SINGLES
from ..shapes import Shape
from .pipeline import Embedding
from .scoring import scorer_for

_VALUES_SHOWN = 6


class Sentences(Shape):
    sentences: str | list[str]
    crid: Any = None
    prompt_name: str | None = None
    dimensions: int | None = None


class Embeddings(Shape):
    sentence_embeddings: list[list[float]]
    truncated: list[bool]
    crid: Any = None


def _show(reply: Mapping[str, Any]) -> list[str]:
    lines = []
    for vector in reply.get("sentence_embeddings", ()):
        shown = [f"{value:.4f}" for value in vector[:_VALUES_SHOWN]] + ["…"] * (len(vector) > _VALUES_SHOWN)
        lines.append(f"[{', '.join(shown)}]  {len(vector)} dimensions")
    return lines


MODE = Mode(
    pipeline=Embedding,
    request=Sentences | str,
    reply=Embeddings,
    scorer=scorer_for,
    text_columns=(*PAIRS, *SINGLES),
    label_columns=("similarity",),
    show=_show,
    architecture="Model",
    keeps_max_length=False,  # an embedder states its own limit, and was trained to it
)
