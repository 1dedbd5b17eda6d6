"""Writes the tables of docs/benchmarks.md, and its chart, from the files in measured/."""

from collections.abc import Mapping
from dataclasses import replace

from . import chart, report
from .errors import NO_BF16, BenchmarkError
from .machine import KINDS
from .processes import CHECKOUT
from .results import Findings, Results, load_all

PAGE = CHECKOUT / "docs" / "benchmarks.md"
CHART = CHECKOUT / "docs" / "images" / "benchmarks.svg"
_START = "<!-- python -m benchmarks --page writes what follows, from benchmarks/measured/ -->"
_END = "<!-- end of what it writes -->"


def with_tables(page: str, measured: Mapping[str, Results]) -> str:
    before, _, rest = page.partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise BenchmarkError(f"{PAGE.name} has lost a line: it needs {_START} and then {_END}")
    sections = [
        f"## {KINDS[kind]}\n\n{report.suites({name: _for_page(each) for name, each in results.items()}, '###')}"
        for kind, results in measured.items()
    ]
    return "\n\n".join([before + _START, *sections, _END + after])


def _for_page(findings: Findings) -> Findings:
    """The section's heading already says what the CPU lacks."""
    return replace(findings, skipped={name: why for name, why in findings.skipped.items() if why != NO_BF16})


def write() -> None:
    measured = load_all()
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), measured), encoding="utf-8")
    CHART.write_text(chart.draw(measured), encoding="utf-8")
