"""What sort of thing each document is, by the examples that its definition is nearest to in meaning."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...models.tokens import Floats
from ..activations import softmax
from .documents import Document

_FILE = "sorts.npy"
_EXAMPLES = {
    "person": "American actor; British politician; singer and songwriter; basketball player; footballer; "
    "scientist and writer; president of a country; businessman; fictional character",
    "country": "country; sovereign state; republic in Asia; country in Europe; constitutional monarchy; island nation",
    "place": "city; capital city; town in England; county in the United States; state of the United States; "
    "province or region; river; island; continent; mountain range; ocean",
    "organization": "company; government agency; political party; university; international organization; newspaper; "
    "television network; branch of the armed forces; legislature; rock band; sports league",
    "team": "association football club; national football team; basketball team; baseball team; American football team",
    "work": "film; television series; album; novel; video game; musical",
    "other": "language; ethnic group; religion; profession; music genre; award; sport; war; disease; food; "
    "field of study; sports competition",
}
_TEMPERATURE = 0.05
_AT_ONCE = 1024


class Sorts:
    def __init__(self, directory: Path) -> None:
        self._table = np.load(directory / _FILE)

    @staticmethod
    def save(directory: Path, documents: Sequence[Document], embed: Callable[[Sequence[str]], Floats]) -> None:
        """A document without a definition is of no sort."""
        examples = [embed(each.split("; ")) for each in _EXAMPLES.values()]
        definitions = list(dict.fromkeys(each.definition for each in documents if each.definition))
        shares = {"": (0.0,) * len(examples)}
        for start in range(0, len(definitions), _AT_ONCE):
            lot = definitions[start : start + _AT_ONCE]
            vectors = embed(lot)
            nearest = np.stack([np.einsum("dw,ew->de", vectors, each).max(axis=1) for each in examples], axis=1)
            shares |= zip(lot, map(tuple, softmax(nearest / _TEMPERATURE).tolist()), strict=True)
        columns = [(name, np.float16) for name in _EXAMPLES]
        np.save(directory / _FILE, np.array([shares[each.definition] for each in documents], columns))

    def __getitem__(self, row: int) -> dict[str, float]:
        """Each sort's share."""
        return dict(zip(self._table.dtype.names, self._table[row].item(), strict=True))
