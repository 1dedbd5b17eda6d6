"""A folder for each mode: what it builds, how it answers a request, and how its answers are scored and shown."""

from importlib import import_module

from ..errors import ConfigError
from ..schema import suggestion
from .mode import Mode

MODES = [
    "sequence_classification",
    "nli",
    "question_answering",
    "embedding",
    "entity_linking",
    "rerank",
    "zero_shot",
    "token_classification",
    "sparse_embedding",
]


def mode_named(name: str) -> Mode:
    if name not in MODES:
        raise ConfigError(f"'mode' cannot be {name!r}; {suggestion(name, MODES)}")
    mode: Mode = import_module(f"{__name__}.{name}").MODE
    return mode
