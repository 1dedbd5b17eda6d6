"""What a round's gates found, for a terminal and as JSON."""

from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from typing import Any

from ...archive.record import Record
from ...pipelines.metrics import counted
from ...pipelines.scorer import one_line
from ...terminal import printable, table
from ..score.tally import SUMMARY_FORMAT, json_number
from .checks import Check
from .suite import Case

_MOST_ROWS, _MOST_CHECKS = 20, 20


@dataclass(frozen=True)
class GateResult:
    file: str
    sha256: str
    rows: int
    counts_in: str
    """What the number of a case is of: a line, a row or an item."""
    checks: list[Check]
    notes: list[str]

    @property
    def failed(self) -> list[Check]:
        return [each for each in self.checks if not each.passed]

    def failing_cases(self, most: int | None = None) -> list[Case]:
        """In the file's order. Each failed limit gives one in turn, so that a few show every kind of failure."""
        in_turns = filter(None, chain.from_iterable(zip_longest(*(each.cases for each in self.failed))))
        return sorted(islice(dict.fromkeys(in_turns), most), key=lambda case: case.line)

    def as_text(self, *, all_rows: bool) -> str:
        failed, cases = self.failed, self.failing_cases(None if all_rows else _MOST_ROWS)
        met = f"{len(self.checks) - len(failed):,} of {counted(len(self.checks), 'limit')} met"
        lines = [f"{one_line(self.file)}: {'FAILED' if failed else 'passed'} ({counted(self.rows, 'row')}, {met})"]
        ordered = [*failed, *(each for each in self.checks if each.passed and (all_rows or each.kind is None))]
        shown = ordered if all_rows else ordered[:_MOST_CHECKS]
        lines += [f"  {'ok    ' if each.passed else 'FAILED'}  {one_line(each.words)}" for each in shown]
        lines += [f"  {note}" for note in self.notes]
        if cases:
            lines += ["", *(f"  {line}" for line in _table(cases, self.counts_in).split("\n"))]
        left = {"failed limit": len(failed) - len(shown), "failing row": len(self.failing_cases()) - len(cases)}
        if hidden := [counted(number, f"more {noun}") for noun, number in left.items() if number > 0]:
            lines.append(f"  ... and {' and '.join(hidden)}; --all-rows shows them")
        return printable("\n".join(lines))

    def as_json(self) -> dict[str, Any]:
        about = {"file": self.file, "sha256": self.sha256, "rows": self.rows, "passed": not self.failed}
        checks, cases = list(map(_check_json, self.checks)), list(map(_case_json, self.failing_cases()))
        return {**about, "checks": checks, "notes": self.notes, "failing_rows": cases}


@dataclass(frozen=True)
class Results:
    record: Record
    baseline: Record | None
    gates: list[GateResult]

    @property
    def passed(self) -> bool:
        return not any(each.failed for each in self.gates)

    def as_text(self, *, all_rows: bool = False) -> str:
        passes = f"{sum(not each.failed for each in self.gates)} of {counted(len(self.gates), 'gate')}"
        verdict = f"{self.record.name} ({self.record.digest[:12]}) passes {passes}"
        return "\n\n".join([*(each.as_text(all_rows=all_rows) for each in self.gates), verdict])

    def as_json(self) -> dict[str, Any]:
        return {
            "format": SUMMARY_FORMAT,
            "round": self.record.name,
            "model": self.record.digest,
            "baseline": self.baseline and {"round": self.baseline.name, "model": self.baseline.digest},
            "passed": self.passed,
            "gates": [each.as_json() for each in self.gates],
        }


def _table(cases: list[Case], counts_in: str) -> str:
    rows = [[counts_in, "id", "kind", "wanted", "got", "text"]]
    for case in cases:
        wanted, got = (
            (case.verdict.truth, one_line(case.got, 40)) if case.verdict else ("", one_line(f"({case.problem})", 120))
        )
        texts = " | ".join(one_line(text, 100 // len(case.texts)) for text in case.texts)
        marks = (one_line(case.id or "", 60), one_line("; ".join(case.kinds), 60))
        rows.append([str(case.line), *marks, one_line(wanted, 40), got, texts])
    unused = [at for at, is_used in ((1, cases[0].id is not None), (2, cases[0].kinds)) if not is_used]
    return table([[cell for at, cell in enumerate(row) if at not in unused] for row in rows], figures=False)


def _check_json(check: Check) -> dict[str, Any]:
    about = {name: getattr(check, name) for name in ("key", "kind", "label", "limit", "passed")}
    lines = [] if check.passed else [each.line for each in check.cases]
    return {**about, "value": json_number(check.value), "message": check.words, "lines": lines}


def _case_json(case: Case) -> dict[str, Any]:
    wanted = case.verdict and case.verdict.truth
    return {
        "line": case.line,
        "id": case.id,
        "kind": next(iter(case.kinds), None),
        "kinds": case.kinds,
        "wanted": wanted,
        "got": case.got,
        "texts": case.texts,
        "error": case.problem,
    }
