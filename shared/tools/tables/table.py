"""A file of texts in CSV, TSV, JSON Lines or plain text, read a row at a time."""

import json
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from .delimited import HEAD_LINES, Header
from .encoding import encoding_of
from .rows import FENCE, DataError, Row, folded

FORMATS = ("csv", "tsv", "jsonl", "text")
SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}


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
        self.path, self.name = path, name or str(path)
        self.encoding = encoding_of(path, self.name, encoding)
        known = set(map(folded, known))
        with self._open() as lines:
            head = list(islice(lines, HEAD_LINES))
        self.format = format or SUFFIXES.get(path.suffix.lower()) or _guess_format(head, known)
        self.header = Header.find(head, known) if self.format in ("csv", "tsv") else None
        self._header_columns = self.header.columns(known, self.name) if self.header else []
        self.size, self.columns = self._survey()

    def __iter__(self) -> Iterator[Row]:
        with self._open() as lines:
            if self.header:
                yield from self.header.rows(lines, self._header_columns)
            elif self.format == "jsonl":
                yield from _json_rows(lines, self.name)
            else:
                yield from (Row(at, {"text": line.strip()}) for at, line in enumerate(lines, 1) if line.strip())

    def _open(self) -> TextIO:
        return self.path.open(encoding=self.encoding, newline="")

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


def _json_rows(file: TextIO, name: str) -> Iterator[Row]:
    is_array = next(filter(str.strip, file), "").lstrip().startswith("[")
    file.seek(0)
    if is_array:
        yield from _array_rows(file, name)
        return
    for at, line in enumerate(file, 1):
        if line.strip() and not FENCE.fullmatch(line):
            try:
                # Files that were joined with cat keep a byte order mark each.
                yield _json_row(at, json.loads(line.lstrip("\ufeff").rstrip().removesuffix(","), strict=False))
            except (ValueError, RecursionError) as error:
                cause = f"{error.msg}, column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
                yield Row(at, {"unreadable": line.strip()}, f"not JSON ({cause}); write one whole object a line")


def _array_rows(file: TextIO, name: str) -> Iterable[Row]:
    try:
        return [_json_row(at, value) for at, value in enumerate(json.load(file), 1)]
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} starts as a JSON array but is not one ({error}); write one object a line") from None


def _json_row(line: int, value: Any) -> Row:
    if isinstance(value, dict):
        return Row(line, value)
    if isinstance(value, str):
        return Row(line, {"text": value})
    return Row(line, {"unreadable": value}, 'not a JSON object; write {"text": "..."}')
