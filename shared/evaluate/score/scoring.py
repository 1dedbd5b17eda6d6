"""One round over one file."""

import codecs
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...archive.protocol import RoundService
from ...files import sha256_of
from ...pipelines.scorer import Scorer
from ...tables.table import Table
from ...terminal import printable, say
from .resuming import resumable
from .running import batches, run
from .tally import Tally
from .writing import Layout, encoded


@dataclass(frozen=True)
class Scoring:
    service: RoundService
    scorer: Scorer
    table: Table
    format: str

    def to_standard_output(self) -> Tally:
        def write(text: str) -> None:
            sys.stdout.buffer.write(encoded(printable(text) if sys.stdout.isatty() else text))
            sys.stdout.buffer.flush()

        return self._run(Tally(), write, marked=False)

    def to_file(self, path: Path, *, overwrite: bool) -> Tally:
        record, table, fields = self.service.record, self.table, self.scorer.fields
        identity = {
            "the input file": sha256_of(table.path),
            "the round": f"{record.name} {record.digest}",
            "the flags": repr((self.scorer.columns, table.format, table.encoding, self.format, *fields.items())),
        }
        with resumable(path, identity, overwrite=overwrite) as file:
            if file.tally.rows:
                say(f"Resuming {path} after row {file.tally.rows:,}")
            # A file that is not plain UTF-8 came from a spreadsheet, and its results will go back to one.
            return self._run(file.tally, file.append, marked=codecs.lookup(table.encoding).name != "utf-8")

    def _run(self, tally: Tally, write: Callable[[str], None], *, marked: bool) -> Tally:
        layout = Layout(self.format, self.table.columns, self.scorer, marked=marked)
        for name, column in layout.added.items():
            if name != column:
                say(f"The file has a column {name!r}, so this round's is named {column!r}")
        for rows in batches(self.table, self.scorer, self.service.record.name, skip=tally.rows):
            header = "" if tally.rows else layout.header()
            results = run(self.service, self.scorer, rows)
            for row, result in zip(rows, results, strict=True):
                tally.add(row, result)
            write(header + layout.lines(rows, results))
        return tally
