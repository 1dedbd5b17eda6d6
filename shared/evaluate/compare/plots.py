"""The plots of a comparison's report."""

import math
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from ..canvas import COLOURS, as_svg, new_axes
from .comparison import Difference


def intervals(named: Sequence[tuple[str, Difference]], limit: float | None = None) -> Markup:
    """A dot for each change and a bar for its interval, on either side of zero."""
    named = [(name, each) for name, each in named if not math.isnan(each.change + each.low + each.high)]
    reach = 1.1 * max(0.001, limit or 0, *(abs(end) for _, each in named for end in (each.low, each.high, each.change)))
    with new_axes(9.5, 0.7 + 0.3 * len(named), xlim=(-reach, reach), xlabel="← worse · no change · better →") as axes:
        axes.axvline(0, color=COLOURS["baseline"], linewidth=1)
        if limit is not None:
            axes.axvline(-limit, color=COLOURS["bad"], linestyle="--")
        for at, (_, each) in enumerate(named):
            colour = COLOURS[each.tone or "candidate"]
            axes.plot([each.low, each.high], [at, at], color=colour, linewidth=4, alpha=0.35, solid_capstyle="round")
            axes.plot(each.change, at, "o", color=colour)
        return as_svg(axes, "Changes with their 95% intervals", [name for name, _ in named])


def bars(title: str, named: Sequence[tuple[str, float, str, str]], pitch: float = 0.35) -> Markup:
    """Each bar is its name, its length, the words at its end and its colour."""
    names, lengths, captions, tones = zip(*named, strict=True)
    with new_axes(4.6, 0.2 + pitch * len(named), xticks=[], xlim=(0, 1.5 * max(lengths) or 1)) as axes:
        drawn = axes.barh(range(len(named)), lengths, height=0.6, color=[COLOURS[tone] for tone in tones])
        axes.bar_label(drawn, captions, padding=5, color=COLOURS["faint"])
        return as_svg(axes, title, names)


def scatter(points: Iterable[tuple[float, float, bool]], across: str, up: str) -> Markup:
    """Both axes run from 0 to 1. Points whose answer changed stand out, and are drawn last."""
    with new_axes(4.6, 3.1, xlabel=across, ylabel=up, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03)) as axes:
        axes.axline((0, 0), (1, 1), color=COLOURS["baseline"], linewidth=1)
        for changed, tone, alpha in ((False, "candidate", 0.4), (True, "moved", 1)):
            places = sorted(point[:2] for point in points if point[2] == changed)
            axes.plot(
                *zip(*places, strict=True), marker="o", markersize=4, linestyle="", color=COLOURS[tone], alpha=alpha
            )
        return as_svg(axes, f"{up} against {across}")
