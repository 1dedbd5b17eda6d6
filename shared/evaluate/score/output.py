"""Choosing the format of the results."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ...errors import DataError
from ...tables.formats import FOREIGN, SUFFIXES, is_named_gzip, suffix_of
from ...tables.table import Table

OUTPUT_FORMATS = ("csv", "tsv", "jsonl", "xlsx", "parquet")
_NEAREST_IN_LINES = {"text": "csv", "xlsx": "csv", "parquet": "jsonl"}


@dataclass(frozen=True)
class Added:
    """Our cells of each row, from a file of JSON Lines."""

    columns: list[str]
    path: Path

    def __iter__(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            yield from map(json.loads, file)


class WholeFormat(ABC):
    """One that cannot be added to, and so is written once every row has been scored."""

    def check_table(self, table: Table) -> None:
        """Before the slow work, raise `DataError` if the format cannot hold the user's rows."""
        return

    def check_cells(self, line: int, cells: Mapping[str, Any]) -> None:
        """The same for one row's results."""
        return

    @abstractmethod
    def write(self, table: Table, added: Added, path: Path) -> None: ...


@dataclass(frozen=True)
class Output:
    format: str
    gzipped: bool = False
    whole: WholeFormat | None = None

    @classmethod
    def choose(cls, path: Path | None, asked: str | None, table: Table) -> Self:
        """`path` is None for standard output."""
        suffix, gzipped = (suffix_of(path), is_named_gzip(path)) if path else ("", False)
        if not asked and suffix in (*FOREIGN, ".xlsm"):
            raise DataError(f"cannot write {suffix} files; end --out in .csv, .tsv, .jsonl, .xlsx or .parquet")
        format = asked or SUFFIXES.get(suffix) or _NEAREST_IN_LINES.get(table.format, table.format)
        if format not in ("xlsx", "parquet"):
            return cls(format, gzipped)
        if gzipped or not path:
            raise DataError(f"{format} is written only to a file of its own; pass --out NAME.{format}")
        whole = _whole_format(format)
        whole.check_table(table)
        return cls(format, whole=whole)


def _whole_format(name: str) -> WholeFormat:
    """Their libraries are slow to import, and one is optional."""
    if name == "xlsx":
        from .workbook import WorkbookFormat

        return WorkbookFormat()
    from .parquet import ParquetFormat

    return ParquetFormat()
