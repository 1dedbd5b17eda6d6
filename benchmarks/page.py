"""Writes the tables of docs/benchmarks.md, and its chart, from the files in measured/."""

from collections.abc import Mapping

from . import chart, report
from .errors import BenchmarkError
from .machine import KINDS
from .processes import CHECKOUT
from .results import Results, load_all

PAGE = CHECKOUT / "docs" / "benchmarks.md"
CHART = CHECKOUT / "docs" / "images" / "benchmarks.svg"
_START = "<!-- python -m benchmarks --page writes what follows, from benchmarks/measured/ -->"
_END = "<!-- end of what it writes -->"


def with_tables(page: str, measured: Mapping[str, Results]) -> str:
    before, _, rest = page.partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise BenchmarkError(f"{PAGE.name} has lost a line: it needs {_START} and then {_END}")
    sections = [f"## {KINDS[kind]}\n\n{report.suites(results, '###')}" for kind, results in measured.items()]
    return "\n\n".join([before + _START, *sections, _END + after])


def write() -> None:
    measured = load_all()
    PAGE.write_text(with_tables(PAGE.read_text(encoding="utf-8"), measured), encoding="utf-8")
    CHART.write_text(chart.draw(measured), encoding="utf-8")
