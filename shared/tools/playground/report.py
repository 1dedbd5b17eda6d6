"""An insight as one HTML file with no script: the markup of static/heat.js, under the page's own styles."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from .site import STATIC

_LISTED_WORDS = 4
_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""

Span = Mapping[str, Any]


def insight_page(round_name: str, request: Mapping[str, Any], reply: Mapping[str, Any]) -> str:
    if "labels" in reply:
        summary, subject = _bars(reply), reply["labels"][reply["target"]]
        titles = {"context": "Premise", "hypothesis": "Hypothesis"}
    else:
        summary, subject = _answer(reply), "the answer's start"
        titles = {"context": "Passage", "hypothesis": "Question"}
    styles = "".join((STATIC / name).read_text(encoding="utf-8") for name in ("theme.css", "result.css"))
    return f"""{_HEAD}
<title>{escape(round_name)}: word attributions</title>
<style>
{styles}.passage, .bars {{ max-height: none; }}
</style>
<main><article class="card result">
<div class="heading"><h2>{escape(round_name)}</h2></div>
<div class="split">
<div>{summary}</div>
<div>{_heat_map(request, reply, titles, subject)}</div>
</div>
{_notes(reply)}
</article></main>
</html>
"""


def _bars(reply: Mapping[str, Any]) -> str:
    scores = reply["prob"]
    are_raw = not all(0 <= score <= 1 for score in scores)
    full = max(1, *map(abs, scores))
    bars = [
        f'<div class="bar{" decided" * (label in reply.get("passed", [reply["label"]]))}" '
        f'style="--share: {max(score, 0) / full:.4f}"><span class="name">{escape(label)}</span>'
        f'<span class="figure">{score:{".3f" if are_raw else ".1%"}}</span></div>'
        for label, score in zip(reply["labels"], scores, strict=True)
    ]
    return f'<div class="bars">{"".join(bars)}</div>'


def _answer(reply: Mapping[str, Any]) -> str:
    found = escape(reply["text"]) or "The passage does not answer this."
    return f'<p class="found" dir="auto">{found}</p><p class="hint">Probability {reply["prob"]:.1%}</p>'


def _heat_map(request: Mapping[str, Any], reply: Mapping[str, Any], titles: Mapping[str, str], subject: str) -> str:
    spans = reply["spans"]
    ranked = sorted(spans, key=lambda span: -abs(span["importance"]))[:_LISTED_WORDS]
    strongest = max((abs(span["importance"]) for span in ranked), default=0) or 1
    fields = [field for field in titles if field == "hypothesis" or any(span["field"] == field for span in spans)]
    partly_read = reply["truncated"] or "window" in reply
    parts = []
    for field in fields:
        if len(fields) > 1:
            parts.append(f'<p class="caption">{titles[field]}</p>')
        own = [span for span in spans if span["field"] == field]
        parts.append(_passage(request[field], own, strongest, partly_read=partly_read))
    words = "".join(f"<li><bdi>{_shade(span, strongest)}</bdi> {span['importance']:+.2f}</li>" for span in ranked)
    return f"""{"".join(parts)}
<div class="legend"><span class="scale">against<i class="ramp"></i><span>for <b>{escape(subject)}</b></span></span>
<span>{reply["steps"]:d} steps, completeness error {reply["delta"]:.1%}</span></div>
<ul class="strongest" aria-label="Strongest words">{words}</ul>"""


def _passage(text: str, spans: Sequence[Span], strongest: float, *, partly_read: bool) -> str:
    def margin(part: str) -> str:
        return f'<span class="unread">{escape(part)}</span>' if partly_read and part else escape(part)

    parts, position = [], 0
    for span in spans:
        before = text[position : span["start"]]
        parts += [escape(before) if position else margin(before), _shade(span, strongest)]
        position = span["end"]
    return f'<p class="passage" dir="auto">{"".join(parts)}{margin(text[position:])}</p>'


def _shade(span: Span, strongest: float) -> str:
    importance = span["importance"]
    side, strength = "against" if importance < 0 else "for", abs(importance) / strongest
    attributes = f'class="{side}" title="{importance:+.2f}" style="--strength: {strength:.4f}"'
    return f"<mark {attributes}>{escape(span['text'])}</mark>"


def _notes(reply: Mapping[str, Any]) -> str:
    notes = ["The text was cut to the model's length. The grey part was not read."] if reply["truncated"] else []
    if not reply["converged"]:
        notes.append("The attribution did not converge, so take these colours as a rough guide.")
    return "".join(f'<p class="note">{note}</p>' for note in notes)
