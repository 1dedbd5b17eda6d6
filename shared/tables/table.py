"""A file of texts in any of the formats, read a row at a time."""

import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ..archive.unpacking import scratch_directory
from ..errors import DataError
from ..files import failed_write
from ..pipelines.scorer import folded
from .delimited import Delimited, Header
from .formats import format_of
from .header import HEAD_LINES
from .json_lines import JsonLines
from .rows import Reader, Row
from .text_file import PlainText, TextFile


def _workbook(file: TextFile, known: Collection[str], sheet: str | None) -> Reader:
    from .workbook import Workbook  # openpyxl is slow to import

    return Workbook(file.path, file.name, known, sheet)


def _parquet(file: TextFile, known: Collection[str], _: None) -> Reader:
    from .parquet import Parquet  # pyarrow is an extra

    return Parquet(file.path, file.name, known)


READERS: dict[str, Callable[[TextFile, Collection[str], Any], Reader]] = {
    "csv": lambda file, known, _: Delimited(file, known),
    "tsv": lambda file, known, _: Delimited(file, known),
    "jsonl": lambda file, *_: JsonLines(file),
    "text": lambda file, *_: PlainText(file),
    "xlsx": _workbook,
    "parquet": _parquet,
}
"""By the name that ``--format`` takes. ``evaluate/score/output.py`` has the formats that are written."""


class Table:
    """Opening one reads it through, so that a fault of the whole file shows before any slow work."""

    def __init__(
        self,
        path: Path,
        known: Collection[str],
        *,
        name: str | None = None,
        format: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> None:
        """`known` are column names that the caller looks for, by which a header is told from a title."""
        self.path = path
        self.name: str = name or str(path)
        known, file = set(map(folded, known)), TextFile(path, self.name, encoding)
        self.encoding = file.encoding
        self.format = format or format_of(path, self.name) or _guess_format(file, known)
        if sheet is not None and self.format != "xlsx":
            raise DataError(f"--sheet is for workbooks, and {self.name} is read as {self.format}")
        self.reader = READERS[self.format](file, known, sheet)
        self.size, self.columns = self._survey()

    def __iter__(self) -> Iterator[Row]:
        return iter(self.reader)

    def _survey(self) -> tuple[int, list[str]]:
        size, readable = 0, False
        seen: dict[str, Any] = {}
        for row in self:
            size += 1
            readable = readable or not row.problem
            seen |= row.cells
        if not size:
            raise DataError(f"{self.name} has no rows")
        if not readable:
            first = next(iter(self))
            raise DataError(f"no row of {self.name} reads as {self.format}. Line {first.line}: {first.problem}")
        return size, self.reader.columns(list(seen))


@contextmanager
def rereadable(name: str) -> Iterator[Path]:
    """The file itself, or a scratch copy of standard input (``-``) or of a pipe."""
    path = Path(name)
    if name != "-" and path.is_file():
        yield path
        return
    with scratch_directory() as scratch:
        copy = Path(scratch, f"input{path.suffix}")
        try:
            with (
                open(sys.stdin.fileno() if name == "-" else path, "rb", closefd=name != "-") as source,
                copy.open("wb") as target,
            ):
                shutil.copyfileobj(source, target)
        except OSError as error:
            failed = f"copy {name} to {copy}" if failed_write(error) else f"read {name}"
            raise DataError(f"cannot {failed}: {error.strerror}") from None
        yield copy


def _guess_format(file: TextFile, known: Collection[str]) -> str:
    """For ``.txt`` and pipes: a text a line, unless the first line is plainly JSON or a header."""
    first = next(filter(str.strip, islice(file.lines(), HEAD_LINES)), "")
    if first.strip() == "[" or first.lstrip().startswith(('{"', '[{"')):
        return "jsonl"
    header = Header.find([first], known)
    if any(folded(name) in known for name in header.names):
        return "tsv" if header.separator == "\t" else "csv"
    return "text"
