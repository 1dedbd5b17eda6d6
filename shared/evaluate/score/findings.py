"""What `score` found, in words and tables that the terminal, the JSON and the report share."""

from dataclasses import dataclass
from typing import Any

from ...archive.record import Record
from ...pipelines.metrics import counted, figure
from ...pipelines.scorer import Scorer
from ...terminal import printable
from ..labels import unlabelled_note
from .breakdown import Breakdown
from .tally import SUMMARY_FORMAT, Tally, as_table, json_key

_MISTAKES_IN_TERMINAL = 5


@dataclass(frozen=True)
class Findings:
    record: Record
    scorer: Scorer
    file_name: str
    counts_in: str
    tally: Tally
    breakdown: Breakdown

    def warnings(self) -> list[str]:
        return [*filter(None, [unlabelled_note(self.scorer, self.file_name)]), *self.tally.warnings()]

    def slices_tables(self) -> dict[str, list[list[str]]]:
        """By column."""
        names, tables = list(self.tally.metrics(self.scorer)), {}
        for column, tallies in self.breakdown.slices().items():
            tables[column] = rows = [[column, "rows", "failed", *["labelled"] * bool(names), *names]]
            for value, tally in tallies.items():
                metrics = tally.metrics(self.scorer)
                counts = [tally.rows, tally.failed, *[tally.outcomes.total()] * bool(names)]
                figures = [figure(metrics[name]) if metrics else "n/a" for name in names]
                rows.append([value, *(f"{count:,}" for count in counts), *figures])
        return tables

    def as_text(self) -> str:
        parts = [self.tally.as_text(self.scorer)] if self.tally.outcomes else []
        parts += map(as_table, self.slices_tables().values())
        if self.breakdown.marks.id and (gravest := self.breakdown.gravest()[:_MISTAKES_IN_TERMINAL]):
            header = [self.breakdown.marks.id, "label", "prediction", self.scorer.gravity_name]
            rows = [[each.id or "", each.truth, each.answer, f"{each.gravity:.4g}"] for each in gravest]
            title = f"The worst {len(rows)} of {counted(self.breakdown.mistakes, 'mistake')}"
            parts.append(f"{title}\n{as_table([header, *rows])}")
        return printable("\n\n".join(parts))

    def as_json(self) -> dict[str, Any]:
        breakdown, gravity = self.breakdown, json_key(self.scorer.gravity_name)
        worst = [
            {"line": each.line, "id": each.id, "truth": each.truth, "prediction": each.answer, gravity: each.gravity}
            for each in breakdown.gravest()
        ]
        return {
            "format": SUMMARY_FORMAT,
            "round": self.record.name,
            "model": self.record.digest,
            **self.tally.as_json(self.scorer),
            "label_column": self.scorer.columns.label,
            "mistakes": breakdown.mistakes if breakdown.has_verdicts else None,
            "worst_mistakes": worst,
            "slices_by": {
                column: {value: tally.as_json(self.scorer) for value, tally in tallies.items()}
                for column, tallies in breakdown.slices().items()
            },
        }
