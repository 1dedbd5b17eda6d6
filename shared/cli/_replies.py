"""Replies as a person wants to read them at a terminal."""

import json
from collections.abc import Mapping
from typing import Any

from rich.color import Color
from rich.style import Style

from ..models.insights.attribution import OCCLUSION
from ..pipelines import MODES, mode_named
from ..pipelines.scorer import one_line
from ..playground.insights import effort, marked, subject, text_of, unknown_texts
from ..terminal import printable, wants_colour

# Blue and orange stay apart for colour-blind readers.
_FOR, _AGAINST = (86, 160, 240), (245, 150, 50)
_MOST_UNKNOWN = 8


def prediction(request: str | Mapping[str, Any], reply: Any) -> str:
    lines = _shown(reply)
    if lines is None:  # a handler's own shape
        return json.dumps(reply)
    if "key_id" in reply:
        lines.append(f"Signed by {reply['task']}/r{reply['round_id']} with key {reply['key_id']}")
    return "\n".join(lines + _warnings(request, reply))


def insight(request: Mapping[str, Any], reply: Mapping[str, Any]) -> str:
    lines = _shown(reply)
    if lines is None or "spans" not in reply:  # a handler's own shape
        return json.dumps(reply)
    if "end_spans" not in reply:
        maps = {printable(one_line(subject(reply))): reply["spans"]}
    else:
        ends = ("this start", "this end") if reply["text"] else ("no start", "no end")
        maps = dict(zip(ends, (reply["spans"], reply["end_spans"]), strict=True))
    for about, spans in maps.items():
        if spans:
            lines += ["", *_heat_maps(request, marked(spans, reply), reply.get("window")), "", _legend(about)]
    lines.append(effort(reply))
    return "\n".join(lines + _warnings(request, reply))


def _shown(reply: Any) -> list[str] | None:
    """The server does not say which mode answered, so each is asked whether the shape is its own."""
    found = (mode_named(name).show(reply) for name in MODES) if isinstance(reply, dict) else ()
    return next(([printable(line) for line in lines] for lines in found if lines), None)


def _warnings(request: str | Mapping[str, Any], reply: Mapping[str, Any]) -> list[str]:
    warnings, cut = [], reply.get("truncated")
    if any(cut) if isinstance(cut, list) else cut:
        warnings.append(f"The {'question' if 'start' in reply else 'text'} was cut to fit the model.")
    if quotes := [f"⟦{one_line(text, 40)}⟧" for text in unknown_texts(request, reply)]:
        more = f" and {len(quotes) - _MOST_UNKNOWN:,} more" * (len(quotes) > _MOST_UNKNOWN)
        warnings.append(printable(f"The model could not read {', '.join(quotes[:_MOST_UNKNOWN])}{more}."))
    if reply.get("converged") is False:
        in_runs = reply.get("method") == OCCLUSION
        caveat = "The weaker words were left out in runs" if in_runs else "The attribution did not converge"
        warnings.append(f"{caveat}; ask for more with --steps.")
    return warnings


def _legend(about: str) -> str:
    if wants_colour():
        return f"{_shade(f' for {about} ', 1)} {_shade(' against ', -1)}"
    return f"+ for {about}, - against"


def _heat_maps(request: Mapping[str, Any], spans: list[dict[str, Any]], window: Mapping[str, Any] | None) -> list[str]:
    """A paragraph for each text. Of one that was read in windows, only the window that was explained."""
    strongest = max(abs(span["importance"]) for span in spans) or 1
    paragraphs = []
    for field in dict.fromkeys(span["field"] for span in spans):
        text, own = text_of(request, field), [span for span in spans if span["field"] == field]
        before, after = text[: own[0]["start"]], text[own[-1]["end"] :]
        if window and window["field"] == field:
            before, after = "… " * bool(before.strip()), " …" * bool(after.strip())
        paragraphs.append(printable(before) + _heat_map(text, own, strongest) + printable(after))
    return paragraphs


def _heat_map(text: str, spans: list[dict[str, Any]], strongest: float) -> str:
    parts, position = [], spans[0]["start"]
    for span in spans:
        word, importance = printable(span["text"]), span["importance"]
        word = f"⟦{word}⟧" if span["is_unknown"] else word
        shown = _shade(word, importance / strongest) if wants_colour() else f"{word}[{importance:+.2f}]"
        parts += [printable(text[position : span["start"]]), shown]
        position = span["end"]
    return "".join(parts)


def _shade(text: str, strength: float) -> str:
    """Black on a tint of white, which reads the same in light and dark terminals."""
    tint = Color.from_rgb(*(round(255 - abs(strength) * (255 - full)) for full in (_FOR if strength > 0 else _AGAINST)))
    return Style(color="#000000", bgcolor=tint).render(text)
