"""What a model of an archive is made from: a transformers checkpoint, or an existing ONNX graph."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import BuildError
from ...models.families import LONGEST_DEFAULT, family_of, token_limit
from ...models.model import Model
from ...models.spec import Hardware, Head, ModelSpec
from ...terminal import say
from .fetch import Source

_LENGTH_IF_UNSTATED = 512
_LENGTH_IF_TOO_LONG = 2048


class LoadedModel(ABC):
    source: Source
    head: Head
    model: Any
    """What an engine's writer takes."""
    tokenizer: Any
    labels: list[str]
    config: dict[str, Any]
    """As ``config.json`` has it."""
    uses_segments: bool
    has_embedding_layer = True
    files: dict[str, Path]
    """Those that it was loaded from."""

    def spec(self, engine: str, max_length: int | None) -> ModelSpec:
        positions, problem_type = token_limit(self.config), self.config.get("problem_type")
        if max_length is None:
            max_length = self.default_length()
        elif positions is not None and max_length > positions:
            raise BuildError(f"'max_length' is {max_length} but the checkpoint reads at most {positions} tokens")
        return ModelSpec(
            head=self.head,
            engine=engine,
            precision="fp32",
            max_length=max_length,
            pad_id=self.pad_id(),
            uses_segments=self.uses_segments,
            source=self.source.name,
            revision=self.source.revision(self.files),
            labels=self.labels if self.head in (Head.SEQUENCE, Head.TOKEN) else [],
            multi_label=problem_type == "multi_label_classification",
            regression=self.head is Head.SEQUENCE and problem_type == "regression",
            has_embedding_layer=self.has_embedding_layer,
        )

    def default_length(self) -> int:
        positions, stated = token_limit(self.config), int(min(self.tokenizer.model_max_length, sys.maxsize))
        if family_of(self.config.get("model_type")).encoder and stated <= LONGEST_DEFAULT:
            return stated
        length = min(positions or _LENGTH_IF_UNSTATED, stated)
        if length <= LONGEST_DEFAULT:
            return length
        say(f"{self.source.name} can read {length:,} tokens and will read {_LENGTH_IF_TOO_LONG:,}; see 'max_length'")
        return _LENGTH_IF_TOO_LONG

    def pad_id(self) -> int:
        """It also stands for "nothing said" in an insight. A decoder often has none, and then its end-of-text does."""
        rows = self.config.get("vocab_size") or len(self.tokenizer)
        known = (self.tokenizer.pad_token_id, self.tokenizer.eos_token_id)
        return next((each for each in known if each is not None and each < rows), 0)

    def require(self, engine: str, precision: str) -> None:  # noqa: B027
        """Raise, before any slow work, if this kind of source cannot run so."""

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Write the tokenizer, and all else that belongs beside the engine's file."""

    @abstractmethod
    def prove(self, model: Model, texts: Sequence[str], hardware: Hardware) -> str:
        """Raise unless the exported model is right at every shape. Returns a line that says how near it is."""
