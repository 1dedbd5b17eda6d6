"""A file's rows through a round, as they are and rewritten."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...archive.protocol import RoundService
from ...errors import DataError
from ...pipelines.metrics import counted
from ...pipelines.scorer import Prediction, Scorer, words_in
from ...tables.rows import Row
from ...tables.table import Table
from ..compare.floors import ROUNDING
from ..evidence import Evidence
from ..score.running import Result, batches, run
from .rewrites import rewritten


@dataclass(frozen=True)
class Change:
    line: int
    text: str
    rewritten: str
    before: str
    after: str


@dataclass
class Effect:
    """What one rewrite did."""

    rewrite: str
    rows: int = 0
    """Those whose text it altered. Counting the others would flatter the round."""
    changed: int = 0
    examples: list[Change] = field(default_factory=list)

    @property
    def share(self) -> float | None:
        return self.changed / self.rows if self.rows else None

    def is_within(self, most: float) -> bool:
        return (self.share or 0) <= most + ROUNDING

    def in_words(self, most: float) -> str:
        found = f"{self.changed:,} of {counted(self.rows, 'answer')} ({self.share:.1%})"
        return f"{self.rewrite} changes {found}; the limit is {most * 100:g}%"


class Probing:
    def __init__(self, service: RoundService, scorer: Scorer, rewrites: Sequence[str], examples: int | None) -> None:
        """`examples` is how many changes to keep of each rewrite; None keeps all."""
        self._service, self._scorer, self._examples = service, scorer, examples
        # Of a query with a list of documents, it is the query that a person types.
        self.column = (scorer.columns.lists and scorer.columns.context) or scorer.columns.text or ""
        self.effects = [Effect(name) for name in rewrites]
        self.rows = self.failed = 0
        self.first_failure: str | None = None

    def run(self, table: Table) -> None:
        for rows in batches(table, self._scorer, f"Probing {self._service.record.name}"):
            self.rows += len(rows)
            answered = []
            for row, result in zip(rows, run(self._service, self._scorer, rows), strict=True):
                if result.prediction:
                    answered.append((row, self._text_of(row), result.prediction))
                else:
                    self.failed += 1
                    self.first_failure = self.first_failure or f"{table.reader.counts_in} {row.line}: {result.error}"
            for effect in self.effects:
                self._try(effect, answered)
        if self.failed == self.rows:
            raise DataError(f"no row of {table.name} could be scored; {self.first_failure}")

    def breaches(self, most: float) -> list[str]:
        """A limit is never met for want of something to judge."""
        found = [each.in_words(most) for each in self.effects if not each.is_within(most)]
        if shortage := Evidence(self.rows, self.rows - self.failed, self.failed).shortage():
            found.append(shortage)
        if not any(each.rows for each in self.effects):
            found.append("no rewrite alters any of the texts, which leaves nothing to judge")
        return found

    def _text_of(self, row: Row) -> str:
        columns = self._scorer.columns
        return " ".join(words_in(row.cells[self.column], columns.lists and self.column == columns.text))

    def _try(self, effect: Effect, answered: list[tuple[Row, str, Prediction]]) -> None:
        tried = [
            (row, text, new, old) for row, text, old in answered if (new := rewritten(text, effect.rewrite)) != text
        ]
        rows = [replace(row, cells=row.cells | {self.column: new}) for row, _, new, _ in tried]
        effect.rows += len(rows)
        for (row, text, new, before), after in zip(tried, run(self._service, self._scorer, rows), strict=True):
            if self._differs(before, after):
                effect.changed += 1
                if self._examples is None or len(effect.examples) < self._examples:
                    shown = after.prediction.shown if after.prediction else f"({after.error})"
                    effect.examples.append(Change(row.line, text, new, before.shown, shown))

    def _differs(self, before: Prediction, after: Result) -> bool:
        if after.prediction is None:
            return True
        if before.gist is not None:
            return before.gist != after.prediction.gist
        return self._scorer.changed(before, after.prediction)
