"""The cells of an .xlsx file, parsed by openpyxl, in memory that does not grow with the file.

Even when read-only, openpyxl keeps every text and a little of every row, and gives formulas or their results but not
both. So its parsers are called here directly, which is why setup.cfg holds it to one minor version.
"""

import sqlite3
import warnings
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import Element, iterparse

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import DATA_TAG, FORMULA_TAG, WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from ..errors import DataError

_STRINGS_TAG = f"{{{SHEET_MAIN_NS}}}sst"
# Its warnings are of styles and extensions, which no cell's value depends on.
warnings.filterwarnings("ignore", module=r"openpyxl\.")


class Cell(NamedTuple):
    value: Any
    """Of a formula, the result that was saved with it."""
    kind: str
    """As openpyxl has it: n is a number or nothing, d a date, and e an error."""
    formula: str | None
    number_format: str | None


class Sheets:
    def __init__(self, path: Path, name: str) -> None:
        self._name, file = name, path.open("rb")  # given a path, openpyxl would judge by its name
        weakref.finalize(self, file.close)
        with self._reading():
            self._loader = _Loader(file)
            self._loader.read()
        self.shown = {title: shown for title, (_, shown) in self._loader.sheets.items()}
        """By title, whether the sheet is visible."""

    def rows(self, title: str) -> Iterator[tuple[int, dict[int, Cell]]]:
        """Each row's number, and its cells by their place from 0."""
        book, (part, _) = self._loader.wb, self._loader.sheets[title]
        dates = {"epoch": book.epoch, "date_formats": book._date_formats, "timedelta_formats": book._timedelta_formats}
        with self._reading(), self._loader.archive.open(part) as xml:
            parser = WorkSheetParser(xml, self._loader.shared_strings, data_only=True, **dates)
            for row in _children(xml, DATA_TAG):
                line, cells = parser.parse_row(row)
                parser.row_dimensions.clear()
                yield line, {cell["column"] - 1: self._cell(cell, tag) for cell, tag in zip(cells, row, strict=True)}

    def _cell(self, parsed: dict[str, Any], element: Element) -> Cell:
        cell = ReadOnlyCell(SimpleNamespace(parent=self._loader.wb), **parsed)
        is_formatted = cell.has_style and cell.data_type in ("n", "d")
        number_format = cell.number_format if is_formatted else None
        return Cell(cell.value, cell.data_type, element.findtext(FORMULA_TAG), number_format)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # openpyxl passes on whatever zipfile, the XML parser or its own checks raise
            raise DataError(
                f"{self._name} cannot be read as an .xlsx workbook ({error.__cause__ or error}). Open it in a "
                "spreadsheet and save it as one; if it has another format, give it that format's name"
            ) from None


class _Loader(ExcelReader):  # type: ignore[misc]
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, read_only=True, keep_links=False)
        self.shared_strings = _Strings()

    def read_strings(self) -> None:
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as xml:
                self.shared_strings.extend(Text.from_tree(each).content for each in _children(xml, _STRINGS_TAG))

    def read_worksheets(self) -> None:
        """Opening a sheet would read all of one that does not state its size."""
        parts = [(sheet, link) for sheet, link in self.parser.find_sheets() if link.Type.endswith("/worksheet")]
        self.sheets = {sheet.name: (link.target, sheet.state in (None, "visible")) for sheet, link in parts}
        self.parser.assign_names = lambda: None  # named ranges belong to the sheets that were not opened


class _Strings:
    """The one list in which a workbook keeps its texts."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)  # once large, in a temporary file with no name
        self._database.execute("create table strings (text)")
        weakref.finalize(self, self._database.close)

    def extend(self, texts: Iterable[str]) -> None:
        self._database.executemany("insert into strings values (?)", zip(texts))

    def __getitem__(self, index: int) -> str:
        return str(self._database.execute("select text from strings where rowid = ?", [index + 1]).fetchone()[0])


def _children(xml: IO[bytes], tag: str) -> Iterator[Element]:
    """Those of the first element with this tag, each forgotten when the next is asked for."""
    events, depth = iterparse(xml, ("start", "end")), 0
    parent = next((element for _, element in events if element.tag == tag), None)
    if parent is None:
        raise ValueError("it is not in the usual kind of Open XML")
    for event, element in events:
        if element is parent:
            break
        depth += 1 if event == "start" else -1
        if not depth:
            yield element
            parent.remove(element)
    while xml.read(2**20):  # only at its end is a part's checksum compared
        pass
