"""One round over one file."""

import codecs
import gzip
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ...archive.protocol import RoundService
from ...files import sha256_of, writing
from ...pipelines.scorer import Scorer
from ...tables.rows import Row
from ...tables.table import Table
from ...terminal import printable, say
from ..marks import Marks
from .breakdown import Breakdown
from .findings import Findings
from .output import Added, Output
from .resuming import resumable
from .running import Result, batches, run
from .tally import Tally
from .writing import Layout, encoded, json_lines


@dataclass(frozen=True)
class Scoring:
    service: RoundService
    scorer: Scorer
    table: Table
    output: Output
    breakdown: Breakdown
    conclude: Callable[[Findings], None] | None = None
    """Writes what is made of the findings. Until it has, a file of results is unfinished, and can be resumed."""

    def to_standard_output(self) -> Findings:
        tally, layout = Tally(), self._layout(marked=False)
        for header, rows, results in self._scored(tally, layout):
            text = header + layout.lines(rows, results)
            with writing("standard output"):
                sys.stdout.buffer.write(encoded(printable(text) if sys.stdout.isatty() else text))
                sys.stdout.buffer.flush()
        return self._concluded(tally)

    def to_file(self, path: Path, *, overwrite: bool) -> Findings:
        table, whole = self.table, self.output.whole
        # A workbook, or a file that is not plain UTF-8, came from a spreadsheet, and its results will go back to one.
        layout = self._layout(marked=table.format == "xlsx" or codecs.lookup(table.encoding).name != "utf-8")
        with resumable(path, self._identity(), self.breakdown, overwrite=overwrite, staged=bool(whole)) as file:
            if file.tally.rows:
                say(f"Resuming {path} after row {file.tally.rows:,}")
                self._catch_up(file.tally.rows)
            for header, rows, results in self._scored(file.tally, layout):
                data = encoded(self._staged(layout, rows, results) if whole else header + layout.lines(rows, results))
                file.append(gzip.compress(data, mtime=0) if self.output.gzipped else data)  # gzip files join
            findings = self._concluded(file.tally)
            if whole:
                added = Added(list(layout.added.values()), file.growing)
                file.finish_with(lambda draft: whole.write(table, added, draft))
            return findings

    def _concluded(self, tally: Tally) -> Findings:
        table = self.table
        findings = Findings(self.service.record, self.scorer, table.name, table.reader.counts_in, tally, self.breakdown)
        if self.conclude:
            self.conclude(findings)
        return findings

    def _catch_up(self, done: int) -> None:
        """Slices and mistakes cover the whole file, even where the run that stopped did not count them."""
        breakdown = self.breakdown
        if breakdown.rows == done or not (self.conclude or breakdown.marks != Marks()):
            return
        say("Those rows are scored again, since their slices and mistakes were not kept in this way")
        for batch in batches(self.table, self.scorer, self.service.record.name):
            rows = batch[: done - breakdown.rows]
            for row, result in zip(rows, run(self.service, self.scorer, rows), strict=True):
                breakdown.add(row, result)
            if breakdown.rows == done:
                return

    def _identity(self) -> dict[str, str]:
        record, table = self.service.record, self.table
        flags = [self.scorer.columns, table.format, table.encoding, self.output.format, *self.scorer.fields.items()]
        return {
            "the input file": sha256_of(table.path),
            "the round": f"{record.name} {record.digest}",
            "the flags": repr(
                (*flags, *filter(None, [table.reader.sheet, sorted(self.scorer.label_map.pairs.items())]))
            ),
        }

    def _layout(self, *, marked: bool) -> Layout:
        layout = Layout(self.output.format, self.table.columns, self.scorer, marked=marked)
        for name, column in layout.added.items():
            if name != column:
                say(f"The file has a column {name!r}, so this round's is named {column!r}")
        return layout

    def _staged(self, layout: Layout, rows: list[Row], results: list[Result]) -> str:
        assert self.output.whole
        records = list(map(layout.our_cells, results))
        for row, cells in zip(rows, records, strict=True):
            self.output.whole.check_cells(row.line, cells)
        return json_lines(records)

    def _scored(self, tally: Tally, layout: Layout) -> Iterator[tuple[str, list[Row], list[Result]]]:
        """Each batch that `tally` has not counted yet, after the header if it is the first."""
        for rows in batches(self.table, self.scorer, self.service.record.name, skip=tally.rows):
            header = "" if tally.rows else layout.header()
            results = run(self.service, self.scorer, rows)
            for row, result in zip(rows, results, strict=True):
                if self.breakdown.rows == tally.rows:
                    self.breakdown.add(row, result)
                tally.add(row, result)
            yield header, rows, results
