"""Writing a model in the form that an engine reads. `models.engines.ENGINES` names the function for each precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ...models.engines import ENGINES, implementation_of
from ...models.model import Model
from ...models.spec import Hardware, ModelSpec
from ...models.tokens import Tokens


@dataclass(frozen=True)
class Export:
    """What a writer takes. For a precision below fp32, the fp32 file is already at `path`, and has been proved."""

    model: Any
    """From transformers, or an ``onnx.ModelProto``."""
    spec: ModelSpec
    directory: Path
    hardware: Hardware
    keep_pretrained: bool
    """Whether ``from_pretrained`` must work on the folder, as a round's own handler may expect."""
    samples: Sequence[Tokens] = ()

    @property
    def path(self) -> Path:
        return self.directory / ENGINES[self.spec.engine].file

    def write(self) -> Model:
        if writer := implementation_of(self.spec).writer:
            resolve_name(f"{__name__}.{writer}")(self)
        return Model(self.directory, self.spec, self.hardware)
