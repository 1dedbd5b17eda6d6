"""A round's results on a file as one HTML file, with no script and nothing to fetch."""

from datetime import date
from pathlib import Path

from ... import __version__
from ...archive.protocol import RoundService
from ...archive.record import MAIN_PART
from ...pipelines.metrics import counted, figure
from ...pipelines.scorer import one_line
from ...tables.table import Table
from ...terminal import printable
from ...web.pages import render_page
from .findings import Findings
from .heat_maps import heat_maps, why_no_heat_maps
from .writing import encoded


def render(findings: Findings, service: RoundService, table: Table) -> str:
    page = render_page(
        Path(__file__).with_name("report.html"),
        {"counted": counted, "figure": figure, "printable": printable, "one_line": _one_line},
        findings=findings,
        file_name=Path(table.name).name,
        model=findings.record.models[MAIN_PART],
        heat_maps=heat_maps(service, findings.scorer, table, findings.breakdown),
        why_no_heat_maps=why_no_heat_maps(service),
        today=date.today(),
        version=__version__,
    )
    return encoded(page).decode()


def _one_line(text: str, most: int | None = None) -> str:
    return printable(one_line(text, most))
