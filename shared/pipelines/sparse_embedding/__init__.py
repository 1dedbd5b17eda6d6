"""Sparse embeddings, as SPLADE makes them: a weight for each term of the vocabulary that a text calls up."""

from collections.abc import Mapping
from typing import Any

from .. import shapes
from ..mode import Mode
from ..scorer import PAIRS, SINGLES
from .pipeline import SparseEmbedding
from .scoring import scorer_for

_TERMS_SHOWN = 8


class Parameters(shapes.Shape):
    prompt_name: str | None = None
    max_active_dims: int | None = None


class Sentences(Parameters):
    sentences: str | list[str]
    return_tokens: bool = False


class Bulk(shapes.Shape):
    inputs: str | list[str]
    parameters: Parameters | None = None


class Term(shapes.Shape):
    index: int
    value: float
    token: str | None = None


class Embeddings(shapes.Shape):
    sparse_embeddings: list[list[Term]]
    truncated: list[bool]


def _show(reply: Mapping[str, Any]) -> list[str]:
    lines = []
    for terms in reply.get("sparse_embeddings", ()):
        heaviest = sorted(terms, key=lambda term: -term["value"])[:_TERMS_SHOWN]
        shown = [f"{term.get('token', term['index'])}: {term['value']:.4f}" for term in heaviest]
        lines.append(f"{{{', '.join(shown + ['…'] * (len(terms) > _TERMS_SHOWN))}}}  {len(terms)} terms")
    return lines


MODE = Mode(
    pipeline=SparseEmbedding,
    request=Sentences | Bulk | str,
    reply=Embeddings | list[list[Term]],
    scorer=scorer_for,
    text_columns=(*PAIRS, *SINGLES),
    label_columns=("similarity",),
    show=_show,
    architecture="ForMaskedLM",
    module="SpladePooling",
    keeps_max_length=False,
)
