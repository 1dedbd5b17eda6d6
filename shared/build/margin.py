"""How near to another decision an int8 answer may be before int8-checked doubts it."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from ..models.model import Model
from ..models.spec import Head
from ..models.tokens import Floats
from ..terminal import working

_BLENDS = 400
_MOST_TOKENS = 20_000
_SAFETY = 1.5
_RIVAL_POSITIONS = 3


def measure_margin(
    model: Model, samples: Sequence[Sequence[str]], exact: Sequence[Floats], rounded: Sequence[Floats]
) -> float:
    """The largest drift seen, and half as much again. `exact` and `rounded` are the outputs for `samples`.

    Rounding moves a text most where the model is unsure, and few samples lie there. Blends of two samples often do.
    """
    assert model.engine.exact
    blends = model.tokenizer.encode_all(_blends(samples))
    blends = blends[: np.searchsorted(np.cumsum([len(tokens) for tokens in blends]), _MOST_TOKENS)]
    with working(f"Measuring the drift on {len(blends)} blends of the samples"):
        pairs = zip([*exact, *model.engine.exact.run(blends)], [*rounded, *model.engine.run(blends)], strict=True)
    largest = max(drift(*pair, model.spec.head) for pair in pairs)
    return max(math.ceil(100 * _SAFETY * largest), 1) / 100


def drift(exact: Floats, rounded: Floats, head: Head) -> float:
    """The most that rounding moved the gap between two rivals, or a text's or an answer's own logit."""
    moved = rounded - exact
    if head is Head.TOKEN:
        return float(np.ptp(np.take_along_axis(moved, np.argsort(exact)[:, -2:], axis=1), axis=1).max())
    if head is Head.SPAN:  # an answer's logit is its start's plus its end's, and the first token stands for no answer
        starts, ends = np.take_along_axis(moved, np.argsort(exact, axis=0)[-_RIVAL_POSITIONS:], axis=0).T
        moved = np.append(np.add.outer(starts, ends), moved[0].sum())
    return float(max(np.ptp(moved), np.abs(moved).max()))


def _blends(samples: Sequence[Sequence[str]]) -> list[list[str]]:
    """Each text starts as one sample's and ends as another's."""
    random = Random(0)

    def blend(first: str, second: str) -> str:
        start, end = first.split(), second.split()
        if len(start) == len(end) == 1:  # a script without spaces
            return first[: random.randint(1, len(first))] + second[random.randrange(len(second)) :]
        return " ".join(start[: random.randint(0, len(start))] + end[random.randint(0, len(end)) :]) or first

    return [list(map(blend, random.choice(samples), random.choice(samples))) for _ in range(_BLENDS)]
