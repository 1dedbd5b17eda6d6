"""Plots for a report, as SVG whose colours follow the page's, light or dark."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from ..pipelines.scorer import one_line
from ..terminal import printable

_VARIABLES = ("ink", "faint", "rule", "baseline", "candidate", "good", "bad", "moved")
COLOURS = {name: f"#fefe{at:02}" for at, name in enumerate(_VARIABLES)}
"""Stand-ins, each replaced with the style sheet's variable of that name."""
_STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "ytick.labelcolor"), COLOURS["ink"]),
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.edgecolor", "grid.color"), COLOURS["rule"]),
    "xtick.labelcolor": COLOURS["faint"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a user's "$" stays a dollar
    "axes.axisbelow": True,
}


@contextmanager
def new_axes(width: float, height: float, **settings: Any) -> Iterator[Any]:
    # The browser draws the text, so glyphs that matplotlib's font lacks do not matter.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield Figure((width, height), layout="constrained").add_subplot(**settings)


def as_svg(axes: Any, title: str, rows: Sequence[str] = ()) -> Markup:
    if rows:
        axes.set_yticks(range(len(rows)), [printable(one_line(name, 24)) for name in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.figure.savefig(file := io.StringIO(), format="svg", transparent=True)
    box, drawing = re.findall(r'(viewBox="[^"]*").*?</metadata>(.*)', file.getvalue(), re.DOTALL)[0]
    in_a_tag = r"#fefe0(\d)(?=[^<>]*>)"  # and not in a user's text
    drawing = re.sub(in_a_tag, lambda found: f"var(--{_VARIABLES[int(found[1])]})", drawing)
    return Markup(f'<svg {box} role="img" aria-label="{escape(title)}">{drawing}')
