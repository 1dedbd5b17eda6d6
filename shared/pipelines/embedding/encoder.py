"""One embedding model of an archive, built and run. Any pipeline may keep one in a part of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from tokenizers.normalizers import Lowercase

from ...archive.record import MAIN_PART
from ...errors import BuildError
from ...models.engines.batching import plan
from ...models.model import Model
from ...models.spec import Hardware, Head
from ...models.tokens import Floats, Tokens
from ...schema import suggestion
from ..base import Builder, Round
from .pooling import pool
from .saved import read_saved
from .stack import Stack

_TOKENS_AT_ONCE = 16_384
"""Token vectors are pooled after this many, which bounds the memory that they take."""


class SentenceEncoder:
    def __init__(self, model: Model, directory: Path) -> None:
        self.model = model
        self.stack, self._weights = Stack.load(directory)
        self.width: int = self.encode([""]).shape[1]
        """Of the vectors that `encode` and `embed` give."""

    @classmethod
    def build(
        cls,
        builder: Builder,
        source: str,
        *,
        part: str = MAIN_PART,
        engine: str | None = None,
        precision: str | None = None,
        max_length: int | None = None,
        prompts: Mapping[str, str] | None = None,
        default_prompt_name: str | None = None,
    ) -> Self:
        """Put the model into the folder `part`. The last three options override what it was saved with."""
        folder = builder.fetch(source)
        try:
            saved = read_saved(folder)
        except BuildError as error:
            raise BuildError(f"{source} cannot be built: {error}") from None
        known = {**saved.stack.prompts, **(prompts or {})}
        default = default_prompt_name or saved.stack.default_prompt_name
        if default is not None and default not in known:
            advice = suggestion(default, known) if known else "add it to 'prompts'"
            raise BuildError(f"'default_prompt_name' is {default!r}, which is not a prompt of {source}; {advice}")
        model = builder.add_model(
            source if saved.encoder == folder else str(saved.encoder),
            saved.stack.head,
            part=part,
            engine=engine,
            precision=precision,
            max_length=max_length or saved.max_length,
        )
        replace(saved.stack, prompts=known, default_prompt_name=default).save(builder.directory / part, saved.weights)
        try:
            return cls(model, builder.directory / part)
        except (ValueError, KeyError) as error:
            raise BuildError(f"the layers of {source} do not fit together: {error!r}") from None

    @classmethod
    def open(cls, round: Round, part: str = MAIN_PART, hardware: Hardware | None = None) -> Self:
        return cls(round.open_model(part, hardware), round.directory / part)

    def prompt(self, name: str | None = None) -> str:
        """The prompt of that name, or else the default one, which may be empty."""
        name = self.stack.default_prompt_name if name is None else name
        return "" if name is None else self.stack.prompts[name]

    def encode(self, texts: Sequence[str], prompt: str = "") -> Floats:
        """``[texts, width]``, for at least one text."""
        inputs = self.model.tokenizer.encode_all(self.prepare(texts, prompt))
        return self.embed(inputs, [self.unpooled(prompt)] * len(inputs))

    def prepare(self, texts: Sequence[str], prompt: str) -> list[list[str]]:
        """What the tokenizer reads for each text."""
        if self.stack.lower_case:
            return [[Lowercase().normalize_str(prompt + text)] for text in texts]
        return [[prompt + text] for text in texts]

    def unpooled(self, prompt: str) -> int:
        """How many tokens at the start of an input with this prompt are left out of the pooling."""
        if self.stack.include_prompt or not prompt:
            return 0
        (tokens,) = self.model.tokenizer.encode_all(self.prepare([""], prompt))
        return len(tokens) - (tokens.sources[-1] is None)

    def embed(self, inputs: Sequence[Tokens], unpooled: Sequence[int]) -> Floats:
        """``[inputs, width]``, for at least one input."""
        pooled: dict[int, Floats] = {}
        is_pooled = self.model.spec.head is Head.FIRST_HIDDEN
        for share in plan([len(tokens) for tokens in inputs], _TOKENS_AT_ONCE, None):
            for index, output in zip(share, self.model.run([inputs[index] for index in share]), strict=True):
                pooled[index] = output.copy() if is_pooled else pool(output, self.stack.pooling, unpooled[index])
        vectors = np.stack([pooled[index] for index in range(len(inputs))])
        for layer, weights in zip(self.stack.layers, self._weights, strict=True):
            vectors = layer.apply(vectors, weights)
        return vectors
