"""What a score loses when each word is left out. It takes only predictions, so it needs no torch."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import TypeAlias

import numpy as np

from ..tokens import Doubles, Floats, Tokens
from .attribution import OCCLUSION, Attribution

DEFAULT_TOKENS = 16_384
"""In all the shortened inputs together. Up to about 128 tokens, every word is then left out alone."""
_FEWEST_STEPS = 16

Scores: TypeAlias = Callable[[Floats, list[int]], Sequence[float]]
"""What is explained, from an output and the positions that its shortened input kept."""


def occlude(
    tokens: Tokens,
    words: Sequence[Sequence[int]],
    run: Callable[[list[Tokens]], list[Floats]],
    scores: Scores,
    steps: int | None = None,
) -> list[Attribution]:
    """An attribution for each score, from at most `steps` shortened inputs.

    `words` has the positions of each word's tokens.
    With too many words, half of the steps leave out runs of them, and the rest halve the runs that matter most.
    """
    steps = steps or max(DEFAULT_TOKENS // (len(tokens) or 1), _FEWEST_STEPS)

    def without(stretches: Sequence[range]) -> Doubles:
        gone = [set(chain.from_iterable(words[at] for at in each)) for each in stretches]
        kept = [[position for position in range(len(tokens)) if position not in each] for each in gone]
        return np.array(list(map(scores, run([_only(tokens, each) for each in kept]), kept)))

    first = _cut(range(len(words)), len(words) if len(words) <= steps else -(-steps // 2))
    whole, *shortened = without([range(0), *first])
    falls, spent = {stretch: whole - score for stretch, score in zip(first, shortened, strict=True)}, len(first)
    while (room := (steps - spent) // 2) and (several := [each for each in falls if len(each) > 1]):
        strongest = sorted(several, key=lambda each: -np.abs(falls[each]).max())[: -(-room // 4)]
        halves = [half for each in strongest for half in _cut(each, 2)]
        falls = {each: fall for each, fall in falls.items() if each not in strongest}
        falls.update(zip(halves, whole - without(halves), strict=True))
        spent += len(halves)

    totals = np.zeros((len(tokens), len(whole)))
    for stretch, fall in falls.items():
        for at in stretch:
            totals[list(words[at])] = fall / len(stretch) / len(words[at])
    units = [own / (np.linalg.norm(own) or 1) for own in totals.T]
    return [Attribution(each.tolist(), spent, None, len(falls) == len(words), OCCLUSION) for each in units]


def _cut(stretch: range, count: int) -> list[range]:
    return [stretch[len(stretch) * at // count : len(stretch) * (at + 1) // count] for at in range(count)]


def _only(tokens: Tokens, positions: list[int]) -> Tokens:
    return Tokens(
        [tokens.ids[at] for at in positions],
        [tokens.segments[at] for at in positions],
        [tokens.offsets[at] for at in positions],
        [tokens.sources[at] for at in positions],
    )
