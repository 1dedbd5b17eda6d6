"""A checkpoint, its texts, and the answers that every contender has to give."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import LocalEntryNotFoundError
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from .data import Example, chunks, spread
from .errors import BenchmarkError
from .processes import WORK, digest, say
from .stats import Array, Pass, cosines, drifts, encoder_operations

_CHECKPOINT_FILES = ["config*.json", "model.safetensors", "*token*.json", "vocab.txt", "modules.json"]
_CHECKPOINT_FILES += ["sentence_bert_config.json", "1_Pooling/*"]


class Workload(ABC):
    name: ClassVar[str]
    checkpoint: ClassVar[str]
    task: ClassVar[str]
    max_tokens: ClassVar[int]
    texts_per_request: ClassVar[int]
    client_counts: ClassVar[tuple[int, int]]
    first_token_only: ClassVar[bool]
    # Bounds on `errors`. They catch wrong answers; how close int8 comes is a figure of its own.
    fp32_tolerance: ClassVar[float]
    int8_mean_tolerance: ClassVar[float]

    def __init__(self, examples: Sequence[Example], at_most: int | None = None) -> None:
        self.folder = _download(self.checkpoint)
        self.config: Any = AutoConfig.from_pretrained(self.folder)
        self.tokenizer: Any = AutoTokenizer.from_pretrained(self.folder)
        self.tokens = {example.text: len(self.token_ids(example.text)) for example in examples}
        ordered = sorted(examples, key=lambda example: self.tokens[example.text])
        self.examples = spread(ordered, min(len(ordered), at_most or len(ordered)))
        self.texts = [example.text for example in self.examples]

    @abstractmethod
    def plain_answers(self, texts: Sequence[str]) -> Array:
        """What the checkpoint's own library says."""

    @abstractmethod
    def errors(self, answers: Array, expected: Array) -> Array:
        """How far each row is from the expected one."""

    def token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, truncation=True, max_length=self.max_tokens)["input_ids"])

    def long_text(self, tokens: int) -> str:
        """A text of exactly that many tokens, the two special ones included."""
        words = ["the", "soup", "was", "cold", "but", "the", "bread", "was", "good", "."]
        return " ".join((words * tokens)[: tokens - 2])

    def operations(self, text: str) -> int:
        return encoder_operations(
            self.tokens[text],
            layers=self.config.num_hidden_layers,
            width=self.config.hidden_size,
            inner=getattr(self.config, "intermediate_size", None) or self.config.hidden_dim,
            first_token_only=self.first_token_only,
        )

    def expected(self, texts: Sequence[str]) -> Array:
        return np.array([self._references[text] for text in texts])

    def check(self, turn: Pass, precision: str) -> None:
        """Refuse a pass with wrong answers: they could be made arbitrarily fast."""
        expected = self.expected(turn.texts)
        if turn.answers.shape != expected.shape:
            raise BenchmarkError(f"gave answers of shape {turn.answers.shape}, not {expected.shape}")
        errors = self.errors(turn.answers, expected)
        exact = precision == "fp32"
        error = errors.max() if exact else errors.mean()
        if not error <= (self.fp32_tolerance if exact else self.int8_mean_tolerance):
            raise BenchmarkError(f"gave answers that are {error:.2g} away from the checkpoint's own")

    @cached_property
    def _references(self) -> dict[str, Array]:
        path = WORK / "references" / f"{self.name}-{digest([self.folder.name, *self.texts])}.npy"
        if not path.exists():
            say(f"computing reference answers for {len(self.texts)} texts")
            save_array(path, np.concatenate([self.plain_answers(part) for part in chunks(self.texts, 16)]))
        return dict(zip(self.texts, np.load(path), strict=True))


class Classification(Workload):
    name = "classification"
    checkpoint = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    task = "sentiment"
    max_tokens = 512
    texts_per_request = 1
    client_counts = (1, 32)
    first_token_only = True
    fp32_tolerance = 1e-3
    int8_mean_tolerance = 0.05

    @cached_property
    def model(self) -> Any:
        return AutoModelForSequenceClassification.from_pretrained(self.folder).eval()

    @cached_property
    def labels(self) -> list[str]:
        return [label.lower() for _, label in sorted(self.config.id2label.items())]

    def plain_answers(self, texts: Sequence[str]) -> Array:
        inputs = self.tokenizer(list(texts), padding=True, truncation=True, return_tensors="pt")
        with torch.inference_mode():
            logits = self.model(inputs["input_ids"], inputs["attention_mask"]).logits
        return np.asarray(logits.softmax(-1), dtype=np.float64)

    def errors(self, answers: Array, expected: Array) -> Array:
        return drifts(answers, expected)


class Embeddings(Workload):
    name = "embeddings"
    checkpoint = "sentence-transformers/all-MiniLM-L6-v2"
    task = "embed"
    max_tokens = 256
    texts_per_request = 64
    # Four clients keep 256 texts waiting, which is already more than any contender takes at once.
    client_counts = (1, 4)
    first_token_only = False
    fp32_tolerance = 1e-4
    int8_mean_tolerance = 0.03

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(self.folder), device="cpu")

    def plain_answers(self, texts: Sequence[str]) -> Array:
        return np.asarray(self.model.encode(list(texts), show_progress_bar=False), dtype=np.float64)

    def errors(self, answers: Array, expected: Array) -> Array:
        return 1 - cosines(answers, expected)


def save_array(path: Path, array: Array) -> None:
    """Write it whole or not at all, so that an interrupted run leaves no broken cache."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial.npy")
    np.save(partial, array)
    partial.replace(path)


def _download(checkpoint: str) -> Path:
    try:
        return Path(snapshot_download(checkpoint, allow_patterns=_CHECKPOINT_FILES))
    except LocalEntryNotFoundError as error:
        raise BenchmarkError(f"{checkpoint} is not cached, and the model hub cannot be reached.") from error
