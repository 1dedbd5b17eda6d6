"""A file of texts in CSV, TSV, JSON Lines or plain text, read a row at a time."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import DataError
from ..pipelines.scorer import folded
from . import json_lines
from .delimited import HEAD_LINES, Header
from .rows import Row

READERS: dict[str, Callable[["Table"], Iterator[Row]]] = {
    "csv": lambda table: table.delimited_rows(),
    "tsv": lambda table: table.delimited_rows(),
    "jsonl": lambda table: json_lines.read(table.lines(), table.name),
    "text": lambda table: (Row(at, {"text": line.strip()}) for at, line in enumerate(table.lines(), 1) if line.strip()),
}
"""By the name that ``--format`` takes. ``evaluate/score/writing.py`` has the formats that are written."""
SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # what a byte order mark gives; any other answer is a guess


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
    ) -> None:
        """`known` are column names that the caller looks for, by which a header is told from a title."""
        self.path = path
        self.name: str = name or str(path)
        with path.open("rb") as file:
            found = json.detect_encoding(file.read(4))
        self.encoding = encoding if encoding and found not in _MARKED else found
        known, head = set(map(folded, known)), list(islice(self.lines(), HEAD_LINES))
        self.format = format or SUFFIXES.get(path.suffix.lower()) or _guess_format(head, known)
        self.header = Header.find(head, known) if self.format in ("csv", "tsv") else None
        self._header_columns = self.header.columns(known, self.name) if self.header else []
        self.size, self.columns = self._survey()

    def __iter__(self) -> Iterator[Row]:
        return READERS[self.format](self)

    def delimited_rows(self) -> Iterator[Row]:
        assert self.header
        return self.header.rows(self.lines(), self._header_columns)

    def lines(self) -> Iterator[str]:
        read = 0
        try:
            with self.path.open(encoding=self.encoding, newline="") as file:
                for line in file:
                    read += 1
                    yield line
        except LookupError:
            raise DataError(f"{self.encoding!r} is not an encoding; try cp1252, shift_jis or utf-16-le") from None
        except UnicodeError as error:
            read += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise DataError(
                f"{self.name} is not {self.encoding.upper()} (line {read + 1}); save it as UTF-8, or pass --encoding "
                "(Excel on Western Windows writes cp1252). A workbook, Parquet or .gz file must first be saved as CSV."
            ) from None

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
        if self.header:
            return size, [each for each in self._header_columns if each in seen or each in self.header.names]
        return size, list(seen)


@contextmanager
def rereadable(name: str) -> Iterator[Path]:
    """The file itself, or a scratch copy of standard input (``-``) or of a pipe."""
    path = Path(name)
    if name != "-" and path.is_file():
        yield path
        return
    with tempfile.NamedTemporaryFile(suffix=path.suffix) as copy:
        try:
            with open(sys.stdin.fileno() if name == "-" else path, "rb", closefd=name != "-") as source:
                shutil.copyfileobj(source, copy)
            copy.flush()
        except OSError as error:
            raise DataError(f"cannot read {name}: {error.strerror}") from None
        yield Path(copy.name)


def _guess_format(head: list[str], known: Collection[str]) -> str:
    """For ``.txt`` and pipes: a text a line, unless the first line is plainly JSON or a header."""
    first = next(filter(str.strip, head), "")
    if first.strip() == "[" or first.lstrip().startswith(('{"', '[{"')):
        return "jsonl"
    header = Header.find([first], known)
    if any(folded(name) in known for name in header.names):
        return "tsv" if header.separator == "\t" else "csv"
    return "text"
