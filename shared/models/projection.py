"""The head of a masked language model, which gives each token a logit for every term of the vocabulary.

It runs apart from the encoder, on a few tokens at a time, so memory does not grow as tokens times terms.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from .cancellation import raise_if_cancelled
from .engines.onnx import open_session
from .spec import PROJECTION_FILE, Hardware
from .tokens import Floats

_LOGITS_AT_ONCE = 2**22


class Projection:
    def __init__(self, directory: Path, hardware: Hardware) -> None:
        self._session = open_session(directory / PROJECTION_FILE, hardware)
        (hidden,) = self._session.get_inputs()
        terms = self._project(np.zeros((1, hidden.shape[-1]), np.float32)).shape[-1]
        self._rows = max(_LOGITS_AT_ONCE // terms, 1)

    def logits(self, hidden: Sequence[Floats]) -> Iterator[tuple[int, Floats, bool]]:
        """For each input in turn: its index, the logits of some of its tokens, and whether those are its last."""
        rows, ends, index = np.concatenate(hidden), list(accumulate(map(len, hidden))), 0
        for first in range(0, len(rows), self._rows):
            raise_if_cancelled()
            logits, start = self._project(rows[first : first + self._rows]), first
            while start < first + len(logits):
                end = min(ends[index], first + len(logits))
                yield index, logits[start - first : end - first], end == ends[index]
                start, index = end, index + (end == ends[index])

    def _project(self, rows: Floats) -> Floats:
        logits: Floats = self._session.run(None, {"hidden": rows[None]})[0][0]
        return logits
