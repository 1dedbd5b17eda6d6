"""The report's plots, as SVG whose colours follow the page's, light or dark."""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from ...pipelines.scorer import one_line
from ...terminal import printable
from .comparison import Difference

_VARIABLES = ("ink", "faint", "rule", "baseline", "candidate", "good", "bad", "moved")
_COLOURS = {name: f"#fefe{at:02}" for at, name in enumerate(_VARIABLES)}
"""Stand-ins, each replaced with the style sheet's variable of that name."""
_STYLE: Any = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "ytick.labelcolor"), _COLOURS["ink"]),
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.edgecolor", "grid.color"), _COLOURS["rule"]),
    "xtick.labelcolor": _COLOURS["faint"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "svg.fonttype": "none",
    "text.parse_math": False,  # a user's "$" stays a dollar
    "axes.axisbelow": True,
}


def intervals(named: Sequence[tuple[str, Difference]], limit: float | None = None) -> Markup:
    """A dot for each change and a bar for its interval, on either side of zero."""
    named = [(name, each) for name, each in named if not math.isnan(each.change + each.low + each.high)]
    reach = 1.1 * max(0.001, limit or 0, *(abs(end) for _, each in named for end in (each.low, each.high, each.change)))
    with _axes(9.5, 0.7 + 0.3 * len(named), xlim=(-reach, reach), xlabel="← worse · no change · better →") as axes:
        axes.axvline(0, color=_COLOURS["baseline"], linewidth=1)
        if limit is not None:
            axes.axvline(-limit, color=_COLOURS["bad"], linestyle="--")
        for at, (_, each) in enumerate(named):
            colour = _COLOURS[each.tone or "candidate"]
            axes.plot([each.low, each.high], [at, at], color=colour, linewidth=4, alpha=0.35, solid_capstyle="round")
            axes.plot(each.change, at, "o", color=colour)
        return _svg(axes, "Changes with their 95% intervals", [name for name, _ in named])


def bars(title: str, named: Sequence[tuple[str, float, str, str]], pitch: float = 0.35) -> Markup:
    """Each bar is its name, its length, the words at its end and its colour."""
    names, lengths, captions, tones = zip(*named, strict=True)
    with _axes(4.6, 0.2 + pitch * len(named), xticks=[], xlim=(0, 1.5 * max(lengths) or 1)) as axes:
        drawn = axes.barh(range(len(named)), lengths, height=0.6, color=[_COLOURS[tone] for tone in tones])
        axes.bar_label(drawn, captions, padding=5, color=_COLOURS["faint"])
        return _svg(axes, title, names)


def scatter(points: Iterable[tuple[float, float, bool]], across: str, up: str) -> Markup:
    """Both axes run from 0 to 1. Points whose answer changed stand out, and are drawn last."""
    with _axes(4.6, 3.1, xlabel=across, ylabel=up, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03)) as axes:
        axes.axline((0, 0), (1, 1), color=_COLOURS["baseline"], linewidth=1)
        for changed, tone, alpha in ((False, "candidate", 0.4), (True, "moved", 1)):
            places = sorted(point[:2] for point in points if point[2] == changed)
            axes.plot(
                *zip(*places, strict=True), marker="o", markersize=4, linestyle="", color=_COLOURS[tone], alpha=alpha
            )
        return _svg(axes, f"{up} against {across}")


@contextmanager
def _axes(width: float, height: float, **settings: Any) -> Iterator[Any]:
    # The browser draws the text, so glyphs that matplotlib's font lacks do not matter.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        yield Figure((width, height), layout="constrained").add_subplot(**settings)


def _svg(axes: Any, title: str, rows: Sequence[str] = ()) -> Markup:
    if rows:
        axes.set_yticks(range(len(rows)), [printable(one_line(name, 24)) for name in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.figure.savefig(file := io.StringIO(), format="svg", transparent=True)
    box, drawing = re.findall(r'(viewBox="[^"]*").*?</metadata>(.*)', file.getvalue(), re.DOTALL)[0]
    in_a_tag = r"#fefe0(\d)(?=[^<>]*>)"  # and not in a user's text
    drawing = re.sub(in_a_tag, lambda found: f"var(--{_VARIABLES[int(found[1])]})", drawing)
    return Markup(f'<svg {box} role="img" aria-label="{escape(title)}">{drawing}')
