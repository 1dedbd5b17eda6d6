"""The user's columns that sort rows into slices, and that name them."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import Self

from ..errors import DataError
from ..pipelines.scorer import as_text
from ..tables.columns import named
from ..tables.rows import Row
from ..tables.table import Table

_MOST_SLICES = 100


@dataclass(frozen=True)
class Marks:
    slices: tuple[str, ...] = ()
    id: str | None = None

    @classmethod
    def find(cls, table: Table, slices: Iterable[str], id: str | None) -> Self:
        """Refuses a column with too many values before the slow work."""
        values: dict[str, set[str]] = {named(table, name, "--slice"): set() for name in slices if name}
        for row in table if values else ():
            for column, seen in values.items():
                seen.add(slice_of(row, column))
                check_slices(column, seen)
        return cls(tuple(values), named(table, id, "--id-column") if id else None)


def check_slices(column: str, values: Sized) -> None:
    if len(values) > _MOST_SLICES:
        raise DataError(f"--slice: {column!r} has over {_MOST_SLICES} values; choose a coarser one")


def slice_of(row: Row, column: str) -> str:
    return as_text(row.cells.get(column)).strip() or "(empty)"


def id_of(row: Row, column: str | None) -> str | None:
    return as_text(row.cells.get(column)).strip() if column else None
