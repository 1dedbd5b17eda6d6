"""A checkpoint, its texts, and the answers that every contender has to give."""

import json
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer

from .data import Example, chunks, sample
from .errors import BenchmarkError
from .processes import CACHE, digest, say
from .stats import Array, Turn, cosines, drifts, encoder_operations

_CHECKPOINT_FILES = ["config*.json", "model.safetensors", "*token*.json", "vocab.*", "merges.txt", "modules.json"]
_CHECKPOINT_FILES += ["sentence_bert_config.json", "1_Pooling/*"]


class Workload(ABC):
    checkpoint: ClassVar[str]
    task: ClassVar[str]
    """The starter task whose first round has this checkpoint."""
    max_tokens: ClassVar[int]
    texts_per_request: ClassVar[int]
    many_clients: ClassVar[int]
    first_token_only: ClassVar[bool]
    # Bounds on `errors`. They catch wrong answers; how close a rounded model comes is a figure of its own.
    fp32_tolerance: ClassVar[float]
    rounded_mean_tolerance: ClassVar[float]

    def __init__(self, source: str, examples: Sequence[Example], at_most: int | None = None) -> None:
        self.source = source
        self.folder = download(self.checkpoint)
        self.config: Any = AutoConfig.from_pretrained(self.folder)
        self.tokenizer: Any = AutoTokenizer.from_pretrained(self.folder)
        self.tokens = {example.text: len(self.token_ids(example.text)) for example in examples}
        ordered = sorted(examples, key=lambda example: self.tokens[example.text])
        self.examples = sample(ordered, min(len(ordered), at_most or len(ordered)))
        self.texts = [example.text for example in self.examples]

    def __str__(self) -> str:
        tokens = fmean(self.tokens[text] for text in self.texts)
        return f"{self.checkpoint} on {self.source}: {len(self.texts):,} texts of {tokens:.0f} tokens on average"

    @abstractmethod
    def plain_answers(self, texts: Sequence[str]) -> Array:
        """What the checkpoint's own library says."""

    @abstractmethod
    def errors(self, answers: Array, expected: Array) -> Array:
        """How far each row is from the expected one."""

    @abstractmethod
    def request(self, texts: Sequence[str]) -> object:
        """The body that asks roundserve for these texts."""

    @abstractmethod
    def read(self, reply: Any) -> Sequence[Sequence[float]]:
        """A row for each text of roundserve's reply."""

    def token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(text, truncation=True, max_length=self.max_tokens)["input_ids"])

    def joined(self, tokens: int, seed: int = 0) -> str:
        """Texts picked at random and run together, cut to that many tokens with the two special ones."""
        text = " ".join(random.Random(seed).choices(self.texts, k=tokens // 2))
        options = {"truncation": True, "max_length": tokens, "return_offsets_mapping": True}
        _, end = self.tokenizer(text, **options)["offset_mapping"][-2]
        return text[:end]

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

    def check(self, turn: Turn, arithmetic: str) -> None:
        """Refuse a turn with wrong answers: they could be made arbitrarily fast."""
        expected = self.expected(turn.texts)
        if turn.answers.shape != expected.shape:
            raise BenchmarkError(f"gave answers of shape {turn.answers.shape}, not {expected.shape}")
        errors = self.errors(turn.answers, expected)
        exact = arithmetic == "fp32"
        error = errors.max() if exact else errors.mean()
        # One doubtful text can move a long way when rounded, so a mean over a few texts gets more room.
        if not error <= (self.fp32_tolerance if exact else self.rounded_mean_tolerance * max(1, 16 / len(errors))):
            raise BenchmarkError(f"gave answers that are {error:.2g} away from the checkpoint's own")

    @cached_property
    def _references(self) -> dict[str, Array]:
        def compute() -> Array:
            return np.concatenate([self.plain_answers(part) for part in chunks(self.texts, 16)])

        answers = remembered(f"{self.task} answers", [self.folder.name, *self.texts], compute)
        return dict(zip(self.texts, answers, strict=True))


class Classification(Workload):
    checkpoint = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    task = "sentiment"
    max_tokens = 512
    texts_per_request = 1
    many_clients = 32
    first_token_only = True
    fp32_tolerance = 1e-3
    rounded_mean_tolerance = 0.05

    @cached_property
    def model(self) -> Any:
        return AutoModelForSequenceClassification.from_pretrained(self.folder).eval()

    @cached_property
    def labels(self) -> list[str]:
        return [label.lower() for _, label in sorted(self.config.id2label.items())]

    def item(self, text: str) -> Any:
        """The text as a tokenizer takes it."""
        return text

    def plain_answers(self, texts: Sequence[str]) -> Array:
        inputs = self.tokenizer([*map(self.item, texts)], padding=True, truncation=True, return_tensors="pt")
        with torch.no_grad():  # not inference mode: a model first loaded in that could give Captum no gradient
            logits = self.model(inputs["input_ids"], inputs["attention_mask"]).logits
        return np.asarray(logits.softmax(-1), dtype=np.float64)

    def errors(self, answers: Array, expected: Array) -> Array:
        return drifts(answers, expected)

    def request(self, texts: Sequence[str]) -> object:
        """One text takes the signed route, so signing is part of what is timed."""
        return {"hypothesis": texts[0]} if len(texts) == 1 else {"inputs": list(texts)}

    def read(self, reply: Any) -> list[list[float]]:
        if isinstance(reply, dict):
            reply = [[{"label": n, "score": p} for n, p in zip(reply["labels"], reply["prob"], strict=True)]]
        scores = [{entry["label"].lower(): entry["score"] for entry in row} for row in reply]
        return [[row[label] for label in self.labels] for row in scores]


class LongTexts(Classification):
    many_clients = 8


class Pairs(Classification):
    """Each of its texts is a premise and a hypothesis, as a JSON list."""

    checkpoint = "cross-encoder/nli-MiniLM2-L6-H768"
    task = "nli"

    def item(self, text: str) -> Any:
        return tuple(json.loads(text))

    def token_ids(self, text: str) -> list[int]:
        return list(self.tokenizer(*self.item(text), truncation=True)["input_ids"])

    def joined(self, tokens: int, seed: int = 0) -> str:
        premise, hypothesis = self.item(random.Random(seed).choice(self.texts))
        return json.dumps([" ".join((premise.split() * tokens)[:tokens]), hypothesis])

    def request(self, texts: Sequence[str]) -> object:
        pairs = [self.item(text) for text in texts]
        if len(pairs) == 1:
            return {"context": pairs[0][0], "hypothesis": pairs[0][1]}
        return {"inputs": [{"text": premise, "text_pair": hypothesis} for premise, hypothesis in pairs]}


class Embeddings(Workload):
    checkpoint = "sentence-transformers/all-MiniLM-L6-v2"
    task = "embed"
    max_tokens = 256
    texts_per_request = 64
    # Four clients keep 256 texts waiting, which is already more than any contender takes at once.
    many_clients = 4
    first_token_only = False
    fp32_tolerance = 1e-4
    rounded_mean_tolerance = 0.03

    @cached_property
    def model(self) -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(self.folder), device="cpu")

    def plain_answers(self, texts: Sequence[str]) -> Array:
        return np.asarray(self.model.encode(list(texts), show_progress_bar=False), dtype=np.float64)

    def errors(self, answers: Array, expected: Array) -> Array:
        return 1 - cosines(answers, expected)

    def request(self, texts: Sequence[str]) -> object:
        return {"sentences": list(texts)}

    def read(self, reply: Any) -> list[list[float]]:
        return list(reply["sentence_embeddings"])


def remembered(what: str, key: Sequence[str], compute: Callable[[], Array]) -> Array:
    """A reference that is slow to compute, kept on disk. It is written whole or not at all."""
    path = CACHE / "references" / f"{digest([what, *key])}.npy"
    if not path.exists():
        say(f"computing {what} to compare with")
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(partial := path.with_suffix(".partial.npy"), compute())
        partial.replace(path)
    return np.asarray(np.load(path))


@cache
def download(checkpoint: str, *more_files: str) -> Path:
    try:
        return Path(snapshot_download(checkpoint, allow_patterns=[*_CHECKPOINT_FILES, *more_files]))
    except (LocalEntryNotFoundError, HfHubHTTPError) as error:
        raise BenchmarkError(f"{checkpoint} is not cached, and could not be downloaded") from error
