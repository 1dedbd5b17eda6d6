"""Putting inputs in order by one logit each."""

import numpy as np

from .activations import Doubles


def best_first(scores: Doubles) -> list[int]:
    """Ties keep their order."""
    order: list[int] = np.argsort(-scores, kind="stable").tolist()
    return order


def doubtful_ranks(logits: Doubles, margin: float, top: int | None = None) -> list[int]:
    """The inputs that could change places among the `top` best, if each logit may be off by `margin`."""
    order = np.argsort(-logits)
    ranked = logits[order]
    is_close = np.pad(-np.diff(ranked) < 2 * margin, 1)
    is_rival = ranked > ranked[:top][-1] - 2 * margin
    doubtful: list[int] = order[is_rival & (is_close[:-1] | is_close[1:])].tolist()
    return doubtful
