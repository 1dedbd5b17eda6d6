"""The round's settings, and the variables of ReLiK's server that override them when it starts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias, get_args

from ... import schema
from ...errors import ConfigError
from ...models.engines import CHECKED, PRECISIONS
from ...schema import bounded, one_of

AnnotationType: TypeAlias = Literal["char", "word"]
IndexPrecision: TypeAlias = Literal["fp32", "fp16", "int8"]

ANNOTATION_TYPES = get_args(AnnotationType)
MOST_CANDIDATES = 100
PARTS = ("mention", "retriever", "index", "reader", "relation")
_UNCHECKED = [name for name in PRECISIONS if name != CHECKED]
"""Only the token classifier is checked: the other models give scores, which a threshold decides on."""
_DEVICE = r"cpu|mps|cuda(:\d+)?"
_RELIK_PRECISIONS = {"32": "fp32", "float32": "fp32", "16": "fp16", "float16": "fp16", "8": "int8"}
_RELIK_PRECISIONS["bfloat16"] = "bf16"


@dataclass(frozen=True)
class Settings:
    documents: str = "documents.jsonl"
    retriever: str = "sentence-transformers/all-MiniLM-L6-v2"
    reader: str = "cross-encoder/ms-marco-MiniLM-L6-v2"
    annotation_type: AnnotationType = "char"
    top_k: int = bounded(10, least=1, most=MOST_CANDIDATES)
    min_score: float = 0.0
    """The reader's score below which a mention is linked to nothing."""
    relations: str | None = None
    """The file that lists them. Without it, the round has no `relation_reader`."""
    relation_reader: str = "cross-encoder/nli-MiniLM2-L6-H768"
    relation_threshold: float = bounded(0.9, least=0, most=1)
    mention_device: str | None = None
    retriever_device: str | None = None
    index_device: str | None = None
    reader_device: str | None = None
    relation_device: str | None = None
    retriever_precision: str | None = one_of(None, _UNCHECKED)
    index_precision: IndexPrecision = "fp32"
    reader_precision: str | None = one_of(None, _UNCHECKED)
    relation_precision: str | None = one_of(None, _UNCHECKED)

    def __post_init__(self) -> None:
        for part in PARTS:
            device = getattr(self, f"{part}_device")
            if device is not None and not re.fullmatch(_DEVICE, device):
                raise ConfigError(f"'{part}_device' cannot be {device!r}; use cpu, cuda, cuda:N or mps")

    def overridden(self, environment: Mapping[str, str], built: Mapping[str, str]) -> Self:
        """`built` has the precision of each part that is a model. Only a new build can change those."""
        settings = self
        for key, names in variables().items():
            name = next((name for name in names if environment.get(name, "").strip()), None)
            if name is None:
                continue
            value, part = environment[name].strip().lower(), key.removesuffix("_precision")
            if part != key:
                value = _RELIK_PRECISIONS.get(value, value)
            try:
                if part in built:
                    _require_built(part, built[part], value)
                else:
                    settings = replace(settings, **{key: getattr(schema.read(Settings, {key: value}), key)})
            except ConfigError as error:
                raise ConfigError(f"{name}={environment[name]!r} in the environment: {error}") from None
        return settings


def variables() -> dict[str, list[str]]:
    """For each setting, the variables that override it. The first that is set wins."""
    of_parts = [(f"{part}_{kind}", kind) for part in PARTS for kind in ("device", "precision")]
    general = {key: [key.upper()] for key in ("annotation_type", "top_k")}
    return general | {key: [key.upper(), kind.upper()] for key, kind in of_parts}


def _require_built(part: str, built: str, wanted: str) -> None:
    if wanted != built:
        key = "precision" if part == "mention" else f"{part}_precision"
        raise ConfigError(
            f"the {part} model was built in {built}, which only a new build changes. Unset the variable, or set "
            f"{key!r} in setup_config.json and build again. INDEX_PRECISION needs no build."
        )
