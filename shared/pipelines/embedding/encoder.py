"""One embedding model of an archive, built and run. Any pipeline may keep one in a part of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self, Unpack

import numpy as np

from ...archive.record import MAIN_PART
from ...errors import BuildError
from ...models.engines.batching import plan
from ...models.model import Model
from ...models.spec import Head
from ...models.tokens import Floats, Tokens
from ..base import Builder, ModelOptions
from ..saved_folder import Prompts, reading
from .pooling import normalize, pool
from .saved import read_saved
from .stack import Stack

_TOKENS_AT_ONCE = 16_384
"""Token vectors are pooled after this many, which bounds the memory that they take."""


class SentenceEncoder:
    def __init__(self, model: Model, directory: Path) -> None:
        self.model = model
        self.stack, self._weights = Stack.load(directory)
        if self.stack.lower_case:
            model.tokenizer.lower_case()
        self.width: int = self.encode([""]).shape[1]
        """Of the vectors that `encode` and `embed` give."""

    @classmethod
    def build(cls, builder: Builder, source: str, given: Prompts, **options: Unpack[ModelOptions]) -> Self:
        """Prompts and a length that are given override those that the model was saved with."""
        folder = builder.fetch(source)
        with reading(source):
            saved = read_saved(folder, given)
        options["max_length"] = options.get("max_length") or saved.max_length
        encoder = source if saved.encoder == folder else str(saved.encoder)
        model = builder.add_model(encoder, saved.stack.head, **options)
        directory = builder.directory / options.get("part", MAIN_PART)
        saved.stack.save(directory, saved.weights)
        try:
            return cls(model, directory)
        except (ValueError, KeyError) as error:
            raise BuildError(f"the layers of {source} do not fit together: {error!r}") from None

    def prompt(self, name: str | None = None) -> str:
        """The prompt of that name, or else the default one, which may be empty."""
        name = self.stack.default_prompt_name if name is None else name
        return "" if name is None else self.stack.prompts[name]

    def encode(self, texts: Sequence[str], prompt: str = "") -> Floats:
        """``[texts, width]``, for at least one text."""
        inputs = self.model.tokenizer.encode_all([[text] for text in texts], prompt)
        return self.embed(inputs, [self.unpooled(prompt)] * len(inputs))

    def unpooled(self, prompt: str) -> int:
        """How many tokens at the start of an input with this prompt are left out of the pooling."""
        if self.stack.include_prompt or not prompt:
            return 0
        (tokens,) = self.model.tokenizer.encode_all([[""]], prompt)
        return len(tokens) - (tokens.sources[-1:] == [None])

    def embed(self, inputs: Sequence[Tokens], unpooled: Sequence[int]) -> Floats:
        """``[inputs, width]``, for at least one input."""
        return self.scaled(self.unscaled(inputs, unpooled))

    def scaled(self, vectors: Floats) -> Floats:
        return normalize(vectors) if self.stack.ends_normalized else vectors

    def unscaled(self, inputs: Sequence[Tokens], unpooled: Sequence[int]) -> Floats:
        """As `embed`, without a last Normalize."""
        pooled: dict[int, Floats] = {}
        is_pooled = self.model.spec.head is Head.FIRST_HIDDEN
        for share in plan([len(tokens) for tokens in inputs], _TOKENS_AT_ONCE, None):
            for index, output in zip(share, self.model.run([inputs[index] for index in share]), strict=True):
                pooled[index] = output.copy() if is_pooled else pool(output, self.stack.pooling, unpooled[index])
        vectors = np.stack([pooled[index] for index in range(len(inputs))])
        layers = self.stack.layers[:-1] if self.stack.ends_normalized else self.stack.layers
        for layer, weights in zip(layers, self._weights, strict=False):
            vectors = layer.apply(vectors, weights)
        return vectors
