"""What the build learned about one model, so that serving it needs no transformers."""

from dataclasses import dataclass, field
from enum import StrEnum

from .cpus import has_bf16

TOKENIZER_FILE = "tokenizer.json"
PROJECTION_FILE = "projection.onnx"
PRETRAINED_FILE = "model.safetensors"
REMAINDER_FILE = "remainder.safetensors"
"""The PyTorch weights that the engine's file lacks, and where in that file the others lie."""
PYTORCH_FILES = (PRETRAINED_FILE, REMAINDER_FILE)
"""A model that was built from a transformers checkpoint has one of the two."""


class Head(StrEnum):
    """What a model gives for one input of L tokens."""

    SEQUENCE = "sequence"
    """Logits, ``[labels]``."""
    TOKEN = "token"
    """Logits for each token, ``[L, labels]``."""
    SPAN = "span"
    """Start and end logits for each token, ``[L, 2]``."""
    HIDDEN = "hidden"
    """The last layer's vectors, ``[L, width]``."""
    FIRST_HIDDEN = "first_hidden"
    """The last layer's vector of the first token, ``[width]``."""

    @property
    def per_token(self) -> bool:
        return self in (Head.TOKEN, Head.SPAN, Head.HIDDEN)

    @property
    def gives_logits(self) -> bool:
        return self in (Head.SEQUENCE, Head.TOKEN, Head.SPAN)


@dataclass(frozen=True)
class ModelSpec:
    head: Head
    engine: str
    precision: str
    max_length: int
    pad_id: int
    uses_segments: bool
    source: str
    """The hub name, or the name of the local folder."""
    revision: str
    """The hub's commit, or the SHA-256 of a local folder's files."""
    labels: list[str] = field(default_factory=list)
    """In the checkpoint's own order."""
    multi_label: bool = False
    regression: bool = False
    """The outputs are quantities, not logits."""
    margin: float | None = None
    """In int8-checked, an input runs again in fp32 if its logits are this near to another decision."""
    has_embedding_layer: bool = True
    """One that gives a vector for each token, on which integrated gradients are taken."""


@dataclass(frozen=True)
class Hardware:
    threads: int
    device: str = "cpu"
    """Where torch runs. ONNX Runtime and CTranslate2 run on the CPU."""
    bf16: bool = field(default_factory=has_bf16)
    """Whether a model in bf16 runs so. On a CPU without it, that takes rounding by hand, and is slower than fp32."""
