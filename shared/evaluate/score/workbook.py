"""Results as an Excel workbook, in which a text is never a formula, a number or a date."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

from ...errors import DataError
from ...pipelines.scorer import as_text
from ...tables.cells import FORMULA
from ...tables.rows import Formatted
from ...tables.table import Table
from .output import Added, WholeFormat

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1
_EXACT_BELOW = 10**15
# What XML cannot hold or would change, and what would be taken for the escape of such a character.
_TO_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}[_\x00-\x1f])")
_ADVICE = "end --out in .csv, .jsonl or .parquet"


class WorkbookFormat(WholeFormat):
    def check_table(self, table: Table) -> None:
        if table.size > _MOST_ROWS:
            raise DataError(f"{table.name} has {table.size:,} rows, and a sheet holds {_MOST_ROWS:,}; {_ADVICE}")
        _check_width(table.columns)
        for row in table:
            self.check_cells(row.line, row.cells)

    def check_cells(self, line: int, cells: Mapping[str, Any]) -> None:
        for column, value in cells.items():
            text = _escaped(as_text(value))
            if (length := len(text.encode("utf-16-le")) // 2) > _MOST_CHARACTERS:  # Excel counts an emoji as two
                raise DataError(
                    f"{column!r} on line {line} takes {length:,} characters, and a workbook's cell holds "
                    f"{_MOST_CHARACTERS:,}; {_ADVICE}"
                )

    def write(self, table: Table, added: Added, path: Path) -> None:
        columns = [*table.columns, *added.columns]
        _check_width(columns)
        book = Workbook(write_only=True)
        sheet = book.create_sheet(table.reader.sheet or "Scored")
        sheet.freeze_panes = "A2"
        sheet.append([_cell(sheet, column) for column in columns])
        for row, ours in zip(table, added, strict=True):
            cells = {**row.cells, **row.formatted, **ours}
            sheet.append([_cell(sheet, cells.get(column)) for column in columns])
        book.save(path)


def _check_width(columns: list[str]) -> None:
    if len(columns) > _MOST_COLUMNS:
        raise DataError(f"there are {len(columns):,} columns, and a sheet holds {_MOST_COLUMNS:,}; {_ADVICE}")


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, Formatted):
        cell = WriteOnlyCell(sheet, value.value)
        cell.number_format = value.number_format
        return cell
    if value is None or value == "":
        return None
    if (isinstance(value, int) and abs(value) < _EXACT_BELOW) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = as_text(value)
    cell = WriteOnlyCell(sheet, _escaped(text))
    cell.data_type = "s"
    if FORMULA.match(text):
        cell.quotePrefix = True  # so that it stays a text when it is edited
    return cell


def _escaped(text: str) -> str:
    return _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
