"""The small files of a folder that sentence-transformers saved, for a model of any kind. Only the build reads them."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ..errors import BuildError
from ..files import read_json_object
from ..models.families import LONGEST_DEFAULT, token_limit
from ..schema import suggestion

_PACKAGE = "sentence_transformers."
# Any other value would change the result in a way that is not reproduced here.
_PLAIN_TRANSFORMER: dict[str, Any] = {
    "processing_kwargs": {},
    "query_length": None,
    "document_length": None,
    "query_expansion": None,
    "tokenizer_name_or_path": None,
}


@dataclass(frozen=True)
class Prompts:
    prompts: dict[str, str] | None = None
    default_prompt_name: str | None = None


class SavedFolder:
    """A plain transformers checkpoint counts as one with no modules and no settings."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.modules = _modules(folder) if (folder / "modules.json").is_file() else []
        """Each one's class name and folder."""
        self.kinds = [kind for kind, _ in self.modules]
        self.model = settings_in(folder / "config_sentence_transformers.json")

    @property
    def encoder(self) -> Path:
        """The transformers checkpoint: the folder itself, or in old saves one inside it."""
        return self.modules[0][1] if self.modules else self.folder

    @cached_property
    def transformer(self) -> dict[str, Any]:
        return settings_in(next(iter(sorted(self.encoder.glob("sentence_*_config.json"))), None))

    @property
    def max_length(self) -> int | None:
        """None leaves it to the tokenizer, where new saves keep it."""
        stated: int | None = self.transformer.get("max_seq_length")
        # Some saves state the size of the table of positions.
        length = stated and min(stated, token_limit(settings_in(self.encoder / "config.json")) or stated)
        return length if length and length <= LONGEST_DEFAULT else None

    @property
    def lower_case(self) -> bool:
        return bool(self.transformer.get("do_lower_case"))

    def require_plain_transformer(self, **more: str) -> None:
        require(self.transformer, _PLAIN_TRANSFORMER | more, "Transformer")
        if "message" in (self.transformer.get("modality_config") or {}):
            raise BuildError("its Transformer module wraps texts in a chat template, which roundserve does not")

    def prompts(self, given: Prompts) -> tuple[dict[str, str], str | None]:
        """All of them, and the name of the default. Those that are given override those that were saved."""
        saved = {name: prompt or "" for name, prompt in (self.model.get("prompts") or {}).items()}
        known = saved | (given.prompts or {})
        default = given.default_prompt_name or self.model.get("default_prompt_name")
        if default is not None and default not in known:
            advice = suggestion(default, known) if known else "add it to 'prompts'"
            raise BuildError(f"'default_prompt_name' is {default!r}, which is not a prompt that it has; {advice}")
        return known, default


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Puts the model's name before the cause of a refusal."""
    try:
        yield
    except BuildError as error:
        raise BuildError(f"{source} cannot be built: {error}") from None


def settings_in(path: Path | None) -> dict[str, Any]:
    return read_json_object(path) if path and path.is_file() else {}


def require(settings: Mapping[str, Any], plain: Mapping[str, Any], module: str) -> None:
    for key, value in plain.items():
        if settings.get(key) not in (None, value):
            raise BuildError(f"its {module} module sets {key!r} to {settings[key]!r}, which roundserve does not run")


def _modules(folder: Path) -> list[tuple[str, Path]]:
    """The classes have moved between releases, so their path is ignored."""
    try:
        listed = [(each["type"], folder / each["path"]) for each in json.loads((folder / "modules.json").read_bytes())]
        return [(name.rpartition(".")[2] if name.startswith(_PACKAGE) else name, path) for name, path in listed]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise BuildError('its modules.json must be a JSON list of objects, each with "type" and "path"') from None
