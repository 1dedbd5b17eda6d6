"""The types of what is read from a checkpoint's own JSON files. They are checked once, so no reader has to."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from ...errors import BuildError


class _Kind(NamedTuple):
    type: Any
    words: str


_FLAG = _Kind(bool | Literal[0, 1], "true or false")
_TEXT = _Kind(str, "a string")
_WHOLE = _Kind(int, "a whole number")
_SIZE = _Kind(Annotated[int, Field(ge=1)], "a whole number from 1 up")
_OBJECT = _Kind(dict[str, Any], "an object")
_LABELS = _Kind(dict[Annotated[str, Field(pattern="^[0-9]+$")], str | float | bool], "a map of 0, 1, ... to names")
"""A trainer saves a column's values as they are, so a name may be true, or 1.0."""
_POOLINGS = ("cls_token", "max_tokens", "mean_tokens", "mean_sqrt_len_tokens", "weightedmean_tokens", "lasttoken")

_KINDS: dict[str, dict[str, _Kind]] = {
    "config.json": {
        **dict.fromkeys(("model_type", "problem_type", "activation_function"), _TEXT),
        **dict.fromkeys(("max_position_embeddings", "n_positions", "pad_token_id", "vocab_size"), _WHOLE),
        **dict.fromkeys(("auto_map", "label2id", "sentence_transformers"), _OBJECT),
        **dict.fromkeys(("normalize", "include_prompt", "use_residual"), _FLAG),
        **{f"pooling_mode_{each}": _FLAG for each in _POOLINGS},
        "architectures": _Kind(list[str], "a list of class names"),
        "id2label": _LABELS,
        "num_labels": _Kind(Annotated[int, Field(le=10**7)], "a whole number up to 10,000,000"),
    },
    "tokenizer_config.json": {
        "model_max_length": _Kind(Annotated[float, Field(ge=1)], "a number from 1 up"),
        "model_input_names": _Kind(list[str], "a list of names"),
        "do_lower_case": _FLAG,
    },
    "config_sentence_transformers.json": {
        "prompts": _Kind(dict[str, str | None], "a map of names to strings"),
        "default_prompt_name": _TEXT,
        "truncate_dim": _SIZE,
    },
    "sentence_*_config.json": {"max_seq_length": _SIZE, "do_lower_case": _FLAG, "modality_config": _OBJECT},
    "adapter_config.json": {"revision": _TEXT, "auto_mapping": _OBJECT},
    "trainer_state.json": {"best_model_checkpoint": _TEXT},
}


def check_saved_json(directory: Path) -> None:
    """With those of sentence-transformers' modules. A file that is no JSON object is left to its reader."""
    for pattern, kinds in _KINDS.items():
        for path in (*directory.glob(pattern), *directory.glob(f"[0-9]*_*/{pattern}")):
            for key, value in _object_in(path).items():
                if key in kinds and value is not None:
                    _check(value, kinds[key], f"{key!r} in {path}")


def _object_in(path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, RecursionError):
        if isinstance(values := json.loads(path.read_bytes()), dict):
            return values
    return {}


def _check(value: Any, kind: _Kind, name: str) -> None:
    try:
        TypeAdapter(kind.type).validate_python(value, strict=True)
    except ValidationError:
        raise BuildError(f"{name} must be {kind.words}, not {json.dumps(value)[:80]}") from None
