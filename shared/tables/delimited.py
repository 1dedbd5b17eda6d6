"""CSV and TSV as spreadsheets and people write them: any separator, titles above the header, stray quotes."""

import csv
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Self

from .header import HEAD_LINES, Record, distinct_names, ranked
from .rows import FENCE, Reader, Row
from .text_file import TextFile

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
# The csv module's own limit is under what a round may read, and would make a long text look like a lost quote.
csv.field_size_limit(2**23)


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    """As typed, less surrounding spaces. Some may be empty or repeated."""
    separator: str
    spaced: bool
    """A space follows each separator, and is no part of the cell."""

    @classmethod
    def find(cls, head: list[str], known: Collection[str]) -> Self:
        """The first row with a `known` (folded) name, under the separator that makes the most of it."""
        candidates = [
            (rank, separator, record)
            for separator in _SEPARATORS
            for rank, record in ranked(_records(head, separator, spaced=True), known)
        ]
        if not candidates:
            return cls(0, [], ",", spaced=False)
        _, separator, record = max(candidates, key=lambda each: each[0])
        names = [cell.strip() for cell in record.cells]
        if len(names) == 1:  # with one column, a comma is just a comma
            return cls(record.line, names, _NO_SEPARATOR, spaced=False)
        spaced = all(cell.startswith(" ") for cell in head[record.line - 1].split(separator)[1:])
        return cls(record.line, names, separator, spaced)

    def rows(self, lines: Iterable[str], columns: list[str]) -> Iterator[Row]:
        for record in _records(islice(lines, self.line, None), self.separator, self.spaced, after=self.line):
            named = zip(columns, self.names, record.cells, strict=False)
            cells = {column: cell for column, name, cell in named if name or cell.strip()}
            surplus = record.cells[len(columns) :]
            problem = None
            if record.cells[0].strip() == "```" and record.filled == 1:
                problem = FENCE
            elif record.badly_quoted and self.separator not in ("\t", _NO_SEPARATOR):  # those often quote nothing
                problem = 'a quote is not closed; put the cell in quotes, and write each " inside it as ""'
            elif "".join(surplus).strip():
                problem = (
                    f"{len(record.cells)} cells under {len(columns)} column names; "
                    f"put a cell that holds {self.separator!r} in quotes"
                )
            if problem and surplus:
                cells[columns[-1]] = self.separator.join(record.cells[len(columns) - 1 :])
            yield Row(record.line, cells, problem)


class Delimited(Reader):
    def __init__(self, file: TextFile, known: Collection[str]) -> None:
        self._file, self._header = file, Header.find(list(islice(file.lines(), HEAD_LINES)), known)
        self.header_line, self._columns = self._header.line, distinct_names(self._header.names, known, file.name)

    def __iter__(self) -> Iterator[Row]:
        return self._header.rows(self._file.lines(), self._columns)

    def columns(self, seen: list[str]) -> list[str]:
        return [each for each in self._columns if each in seen or each in self._header.names]


def _records(lines: Iterable[str], separator: str, spaced: bool, after: int = 0) -> Iterator[Record]:
    """Records that hold something. A lost quote spoils its own line only: those that it swallowed are read again."""
    source = enumerate(lines, after + 1)
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> str | None:
        numbered = again.popleft() if again else next(source, None)
        if numbered is None:
            return None
        taken.append(numbered)
        return numbered[1]

    while True:
        taken.clear()
        try:
            cells = next(csv.reader(iter(take, None), delimiter=separator, skipinitialspace=spaced, strict=True))
            record = Record(taken[0][0], cells)
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            record = Record(taken[0][0], taken[0][1].rstrip("\r\n").split(separator), badly_quoted=True)
        if record.filled:
            yield record
