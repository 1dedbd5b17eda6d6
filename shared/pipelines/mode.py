"""All that the rest of roundserve knows about a mode. Each mode's folder sets ``MODE`` to one of these."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .base import Pipeline
from .scorer import LabelledFile, Scorer, TextColumns


@dataclass(frozen=True, kw_only=True)
class Mode:
    pipeline: type[Pipeline[Any, Any]]

    request: Any
    """With `reply` and `insight`, the `shapes.Shape` types that the OpenAPI document is made from."""
    reply: Any
    insight: Any = None

    scorer: Callable[[LabelledFile], Scorer]
    request_fields: Sequence[str] = ()
    """Those that `score` and `compare` may set for every row."""
    text_columns: Sequence[TextColumns]
    """What `score` and `compare` look for in a file. The first that fits is used."""
    label_columns: Sequence[str] = ()
    """Besides ``label``."""

    show: Callable[[Mapping[str, Any]], list[str] | None] = lambda reply: None
    """A reply as lines for a terminal; nothing if it is not in this mode's shape."""

    architecture: str
    """How the class name of a checkpoint that fits ends. From this, `new-round` picks a mode."""
    typical_label: str | None = None
    """A checkpoint that has this label is for this mode, before any other that fits."""
    fits: Callable[[Sequence[str]], bool] = lambda labels: True
    """Whether a checkpoint of that architecture will do, given its labels in lower case."""
    module: str | None = None
    """If set, only a checkpoint that sentence-transformers saved with this module is known to fit."""
    keeps_max_length: bool = True
    """Whether `new-round` carries ``max_length`` over to another checkpoint."""
    read_documents: Callable[[Path], object] | None = None
    """Checks the file of ``new-round --documents``, for a mode that needs one."""
    variables: Sequence[str] = ()
    """Of the environment, which the pipeline reads. A host passes them on to its workers."""
