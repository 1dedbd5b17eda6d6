"""Results as CSV, TSV or JSON Lines: the user's columns, then ours."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from typing import Any

from ...pipelines.scorer import Scorer
from ...tables.cells import inert
from ...tables.rows import Row, free_name
from .running import Result


class Layout:
    def __init__(self, format: str, columns: list[str], scorer: Scorer, *, marked: bool = False) -> None:
        """`marked` starts a CSV with a byte order mark, without which Excel misreads UTF-8."""
        self._format, self._columns, self._marked = format, columns, marked
        self.added: dict[str, str] = {}
        """The name that each of our columns has in the file, which is never one of the user's."""
        verdicts = scorer.verdict_columns if scorer.labelled else ()
        for name in (*scorer.prediction_columns, *verdicts, "truncated", "error"):
            self.added[name] = free_name(name, [*columns, *self.added.values()])

    def header(self) -> str:
        if self._format == "jsonl":
            return ""
        return "\ufeff" * self._marked + self._delimited([[*self._columns, *self.added.values()]])

    def lines(self, rows: Sequence[Row], results: Sequence[Result]) -> str:
        records = [row.cells | self.our_cells(result) for row, result in zip(rows, results, strict=True)]
        if self._format == "jsonl":
            return json_lines(records)
        return self._delimited(map(record.get, (*self._columns, *self.added.values())) for record in records)

    def our_cells(self, result: Result) -> dict[str, Any]:
        cells: dict[str, Any] = {"error": result.error}
        if result.prediction:
            cells |= {**result.prediction.cells, "truncated": result.prediction.truncated}
        if result.verdict:
            cells |= result.verdict.cells
        return {column: cells.get(name) for name, column in self.added.items()}

    def _delimited(self, records: Iterable[Iterable[Any]]) -> str:
        lines = []
        for record in records:
            line = io.StringIO()
            csv.writer(line, delimiter="\t" if self._format == "tsv" else ",").writerow(map(inert, record))
            # The writer quotes a cell for the characters of its line end, so it must be told of both.
            lines.append(line.getvalue().removesuffix("\r\n") + "\n")
        return "".join(lines)


def json_lines(records: Iterable[dict[str, Any]]) -> str:
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def encoded(text: str) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes the escape that JSON would have for it."""
    return text.encode(errors="backslashreplace")
