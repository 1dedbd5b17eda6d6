"""Proof that an exported model computes what the checkpoint does, at shapes it was not exported at."""

from collections.abc import Sequence

import numpy as np
from tqdm import tqdm

from ..errors import BuildError
from ..models.engines.base import Engine
from ..models.model import Model
from ..models.tokenizer import Pieces, Tokenizer
from ..models.tokens import Tokens

TOLERANCE = 1e-4
_LONGEST_SHARED = 2048
"""On a CPU a longer input always runs alone. Two rows of 8,192 would take over 10 GB for attention."""


def check_parity(model: Model, texts: Sequence[str], reference: Engine, against: str, advice: str) -> float:
    """Return the largest difference in any output, or raise if it is past the tolerance."""
    engine, tokenizer, name, largest = model.engine, model.tokenizer, model.spec.source, 0.0
    for batch in tqdm(_batches(tokenizer, texts), desc=f"Comparing {name} with {against}", unit="batch", disable=None):
        shape = f"{len(batch)}×{max(map(len, batch))}"
        try:
            found = engine.run_batch(batch)
        except Exception as error:
            raise BuildError(f"the export of {name} fails at shape {shape}: {error}") from None
        for tokens, output in zip(batch, found, strict=True):
            (expected,) = reference.run_batch([tokens])  # alone, so that the reference sees no padding
            difference = float(np.abs(output - expected).max()) if output.shape == expected.shape else np.inf
            if not difference <= TOLERANCE:
                raise BuildError(
                    f"the export of {name} differs from {against} by {difference:.2g} at shape {shape}, past "
                    f"{TOLERANCE:g}; {advice}"
                )
            largest = max(largest, difference)
    return largest


def _batches(tokenizer: Tokenizer, texts: Sequence[str]) -> list[list[Tokens]]:
    """Real words, alone and in pairs, from the shortest input to the longest, even and ragged."""
    longest = tokenizer.max_length
    (words,) = tokenizer.split([" ".join(texts)])
    repeats = 2 * longest // max(len(words), 1) + 1
    words = Pieces(words.ids * repeats, words.offsets * repeats)

    def single(length: int, start: int = 0) -> Tokens:
        return tokenizer.assemble(words[start : start + length])

    def pair(first: int, second: int) -> Tokens:
        return tokenizer.assemble(words[:first], words[first : first + second])

    batches = [
        [single(1)],
        [single(14), single(14, 20)],
        [single(0), single(7, 3), pair(9, 12), single(38, 11), pair(25, 10)],
        [single(longest)],
        [single(5), pair(longest // 2, longest) if longest <= _LONGEST_SHARED else pair(600, 1400)],
    ]
    return [[tokens for tokens in batch if tokens] for batch in batches]  # an engine never gets an empty input
