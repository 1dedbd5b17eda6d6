"""What a model of an archive is made from: a transformers checkpoint, or an existing ONNX graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...engines import Hardware
from ...errors import BuildError
from ...model import Model
from ...spec import EngineName, Head, ModelSpec
from ...tokens import Tokens
from .fetch import Source

_LENGTH_IF_UNSTATED = 512


class Origin(ABC):
    source: Source
    head: Head
    tokenizer: Any
    labels: list[str]
    problem_type: str | None
    uses_segments: bool
    positions: int | None
    """How many tokens it can read, where it says."""
    files: dict[str, Path]
    """Those that it was loaded from."""

    def spec(self, engine: EngineName, max_length: int | None) -> ModelSpec:
        if max_length is None:
            max_length = min(self.positions or _LENGTH_IF_UNSTATED, int(self.tokenizer.model_max_length))
        elif self.positions is not None and max_length > self.positions:
            raise BuildError(f"'max_length' is {max_length} but the checkpoint reads at most {self.positions} tokens")
        return ModelSpec(
            head=self.head,
            engine=engine,
            precision="fp32",
            max_length=max_length,
            pad_id=self.tokenizer.pad_token_id or 0,
            uses_segments=self.uses_segments,
            source=self.source.name,
            revision=self.source.revision(self.files),
            labels=self.labels if self.head in (Head.SEQUENCE, Head.TOKEN) else [],
            multi_label=self.problem_type == "multi_label_classification",
            regression=self.head is Head.SEQUENCE and self.problem_type == "regression",
        )

    @abstractmethod
    def save(self, directory: Path) -> None:
        """Write the tokenizer, and all else that belongs beside the engine's file."""

    @abstractmethod
    def export(self, spec: ModelSpec, path: Path) -> None:
        """Write the engine's file, in fp32."""

    @abstractmethod
    def round_to_int8(self, spec: ModelSpec, path: Path, samples: Sequence[Tokens], hardware: Hardware) -> None:
        """Replace the file that `export` wrote."""

    @abstractmethod
    def prove(self, model: Model, texts: Sequence[str], hardware: Hardware) -> str:
        """Raise unless the exported model is right at every shape. Returns a line that says how near it is."""
