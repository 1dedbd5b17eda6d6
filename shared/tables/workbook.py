"""One sheet of an Excel workbook, read as its CSV would be."""

from collections.abc import Collection, Iterator
from datetime import date, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.utils.escape import unescape

from ..errors import DataError
from ..pipelines.scorer import as_text, folded
from .header import HEAD_LINES, Rank, Record, distinct_names, ranked
from .rows import Formatted, Reader, Row, free_name, time_as_text
from .sheets import Cell, Sheets

_AS_TEXT = "if it is a text, put an apostrophe before it"


class Workbook(Reader):
    sheet: str

    def __init__(self, path: Path, name: str, known: Collection[str], sheet: str | None) -> None:
        self._name, self._sheets = name, Sheets(path, name)
        sheets = self._sheets.shown
        if not sheets:
            raise DataError(f"{name} has no sheet that can be read; save it as an Excel workbook, not Strict Open XML")
        titles = [title for title, shown in sheets.items() if shown] if sheet is None else [self._named(sheet, sheets)]
        self.sheet, header = self._choose(titles, known)
        self.header_line, self._names = header.line, [cell.strip() for cell in header.cells]
        self._columns = distinct_names(self._names, known, name)

    @property
    def counts_in(self) -> str:
        return "row"

    def __iter__(self) -> Iterator[Row]:
        for line, cells in self._rows(self.sheet):
            if line > self.header_line and any(as_text(_value(cell)).strip() for cell in cells.values()):
                yield self._row(line, cells)

    def _row(self, line: int, cells: dict[int, Cell]) -> Row:
        values, not_text, formatted = dict.fromkeys(filter(None, self._names), ""), {}, {}
        for at, cell in cells.items():
            while len(self._columns) <= at:  # a note beside the table
                self._columns.append(free_name(f"column_{len(self._columns) + 1}", self._columns))
            column = self._columns[at]
            values[column] = _value(cell)
            if fault := _fault(cell):
                not_text[column] = fault
            if cell.number_format and cell.value is not None:
                formatted[column] = Formatted(cell.value, cell.number_format)
        return Row(line, values, not_text=not_text, formatted=formatted)

    def columns(self, seen: list[str]) -> list[str]:
        return [each for each in self._columns if each in seen]

    def _named(self, sheet: str, titles: Collection[str]) -> str:
        found = [sheet] if sheet in titles else [title for title in titles if folded(title) == folded(sheet)]
        if len(found) != 1:
            raise DataError(f"--sheet: {self._name} has no sheet {sheet!r}; it has {', '.join(map(repr, titles))}")
        return found[0]

    def _choose(self, titles: list[str], known: Collection[str]) -> tuple[str, Record]:
        """The one sheet that has a column of a known name, or else the one that has anything."""
        headers: dict[str, tuple[Rank, Record]] = {}
        for title in titles:
            records = [Record(line, _texts(cells)) for line, cells in islice(self._rows(title), HEAD_LINES)]
            if candidates := list(ranked((each for each in records if each.filled), known)):
                headers[title] = max(candidates)
        fitting = [title for title, (rank, _) in headers.items() if rank.has_known_name] or list(headers)
        if not fitting:
            raise DataError(f"{self._name} has no rows in {', '.join(map(repr, titles))}")
        if len(fitting) > 1:
            raise DataError(
                f"{self._name} has the sheets {', '.join(map(repr, fitting))}; choose one with --sheet NAME"
            )
        return fitting[0], headers[fitting[0]][1]

    def _rows(self, title: str) -> Iterator[tuple[int, dict[int, Cell]]]:
        """Without the cells that have only a style, and the rows that have only those."""
        for line, cells in self._sheets.rows(title):
            if filled := {at: cell for at, cell in cells.items() if cell.value not in (None, "") or _fault(cell)}:
                yield line, filled


def _texts(cells: dict[int, Cell]) -> list[str]:
    return [as_text(_value(cells[at])) if at in cells else "" for at in range(max(cells) + 1)]


def _fault(cell: Cell) -> str | None:
    """A program that writes a formula saves no result or 0, and takes any text that starts with = for one."""
    if cell.kind == "e":
        return f"the error {cell.value}; mend the cell or, {_AS_TEXT}"
    if cell.formula is not None and cell.kind == "n" and not cell.value:
        return f"a formula that has no text saved as its result; open and save the workbook in Excel or, {_AS_TEXT}"
    return None


def _value(cell: Cell) -> Any:
    value = cell.value
    if cell.formula is not None and (value is None or value == "#NAME?"):  # perhaps a text, such as "- so dull"
        return f"={cell.formula}"
    if isinstance(value, str) and "_x" in value:  # an emoji may be escaped as two halves
        return unescape(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if isinstance(value, float):  # Excel shows 15 digits, and the rest are noise
        value = float(f"{value:.15g}")
        return int(value) if value.is_integer() and abs(value) < 10**15 else value
    return time_as_text(value) if isinstance(value, date | time | timedelta) else value
