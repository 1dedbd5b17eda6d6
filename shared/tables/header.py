"""Telling the row of column names from the titles above it and the data below, in CSV and in workbooks."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..errors import DataError
from ..pipelines.scorer import folded
from .rows import free_name

HEAD_LINES = 50
"""The header must lie within this many lines."""


class Record(NamedTuple):
    line: int
    cells: list[str]
    badly_quoted: bool = False

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


class Rank(NamedTuple):
    """The header is the record that ranks highest."""

    has_known_name: bool
    has_several_cells: bool
    earliness: int
    width: int


def ranked(records: Iterable[Record], known: Collection[str]) -> Iterator[tuple[Rank, Record]]:
    """`known` are folded names of columns that the caller looks for."""
    for above, record in pairwise([Record(0, []), *records]):
        # A cell that reads "review" names no column if it is data under a row just as full, and may not if it is alone.
        is_data = above.line + 1 == record.line and above.filled >= record.filled > 1
        named = not is_data and any(folded(cell) in known for cell in record.cells)
        yield Rank(named, record.filled > 1, -record.line, len(record.cells)), record


def distinct_names(names: Sequence[str], known: Collection[str], file_name: str) -> list[str]:
    """A name for each column, the unnamed and the repeated too."""
    columns: list[str] = []
    for at, name in enumerate(names):
        if name in columns and folded(name) in known:
            raise DataError(f"{file_name} has two columns named {name!r}; rename one")
        unique = name and name not in columns
        columns.append(name if unique else free_name(name or f"column_{at + 1}", [*columns, *names]))
    return columns
