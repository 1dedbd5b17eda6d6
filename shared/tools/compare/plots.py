"""The report's plots, as SVG. Colours and type come from the report's style sheet."""

import math
from collections.abc import Iterable, Sequence

from markupsafe import Markup

from ..score.grid import one_line
from .comparison import Difference

_WIDTH = 440
_WIDE = 900


def intervals(named: Sequence[tuple[str, Difference]], limit: float | None = None) -> Markup:
    """A dot for each change and a bar for its interval, on either side of zero."""
    named = [(name, each) for name, each in named if not math.isnan(each.change + each.low + each.high)]
    ends = [abs(end) for _, each in named for end in (each.low, each.high, each.change)]
    reach = _round_up(max([*ends, limit or 0, 0.001]))
    left, right, bottom = 190, _WIDE - 40, 30 * len(named) + 22

    def x(value: float) -> float:
        return left + (value / reach + 1) / 2 * (right - left)

    parts = []
    for tick in (-reach, -reach / 2, 0, reach / 2, reach):
        parts.append(_tag("line", x1=x(tick), x2=x(tick), y1=18, y2=bottom, class_="grid" if tick else "axis"))
        parts.append(_text(f"{tick:+g}" if tick else "no change", x(tick), bottom + 18))
    parts += [_text("← worse", left, 10, "start"), _text("better →", right, 10, "end")]
    if limit is not None:
        parts.append(_tag("line", x1=x(-limit), x2=x(-limit), y1=18, y2=bottom, class_="limit"))
    for at, (name, each) in enumerate(named):
        y, tone = 30 * at + 35, each.tone or "candidate"
        parts.append(_text(one_line(name, 24), left - 16, y + 4, "end", "name"))
        parts.append(_tag("line", x1=x(each.low), x2=x(each.high), y1=y, y2=y, class_=f"interval {tone}"))
        parts.append(_tag("circle", cx=x(each.change), cy=y, r=5, class_=tone))
    return _svg("Changes with their 95% intervals", _WIDE, bottom + 26, parts)


def bars(title: str, named: Sequence[tuple[str, float, str, str]], pitch: int = 30) -> Markup:
    """Each bar is its name, its length, the words at its end and its colour."""
    left, room = 140, _WIDTH - 140 - 110
    longest = max(length for _, length, _, _ in named) or 1
    parts = []
    for at, (name, length, caption, tone) in enumerate(named):
        y, width = pitch * (at + 0.5), max(room * length / longest, 1.5 * bool(length))
        parts.append(_text(one_line(name, 19), left - 10, y + 4, "end", "name"))
        parts.append(_tag("rect", x=left, y=y - 9, width=width, height=18, rx=2, class_=tone))
        parts.append(_text(caption, left + width + 8, y + 4, "start"))
    return _svg(title, _WIDTH, pitch * len(named), parts)


def scatter(points: Iterable[tuple[float, float, bool]], across: str, up: str) -> Markup:
    """Both axes run from 0 to 1. Points whose answer changed stand out, and are drawn last."""
    left, top, width, height = 56, 10, _WIDTH - 76, 250

    def place(first: float, second: float) -> tuple[float, float]:
        return left + first * width, top + (1 - second) * height

    parts = []
    for tick in (0, 0.25, 0.5, 0.75, 1):
        x, y = place(tick, tick)
        parts.append(_tag("path", d=f"M{x} {top}v{height}M{left} {y}h{width}", class_="grid"))
        parts += [_text(f"{tick:g}", x, top + height + 18), _text(f"{tick:g}", left - 8, y + 4, "end")]
    parts.append(_tag("path", d=f"M{left} {top + height}l{width} {-height}", class_="axis"))
    for first, second, changed in sorted(points, key=lambda point: point[::-1]):
        x, y = place(first, second)
        parts.append(_tag("circle", cx=x, cy=y, r=3.5, class_="point moved" if changed else "point candidate"))
    parts.append(_text(across, left + width / 2, top + height + 38, style="name"))
    parts.append(_tag("g", _text(up, -top - height / 2, 12, style="name"), transform="rotate(-90)"))
    return _svg(f"{up} against {across}", _WIDTH, top + height + 44, parts)


def _round_up(value: float) -> float:
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= value)


def _text(words: str, x: float, y: float, anchor: str = "middle", style: str = "note") -> Markup:
    return _tag("text", words, x=x, y=y, text_anchor=anchor, class_=style)


def _svg(title: str, width: int, height: int, parts: list[Markup]) -> Markup:
    return _tag("svg", Markup().join(parts), viewBox=f"0 0 {width} {height}", role="img", aria_label=title)


def _tag(name: str, content: str = "", **attributes: str | float) -> Markup:
    """Escapes the content and the attributes, unless they are `Markup` already."""
    listed = Markup().join(
        Markup(' {}="{}"').format(
            key.rstrip("_").replace("_", "-"), value if isinstance(value, str) else round(value, 1)
        )
        for key, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(name, listed, content)
