"""Replies as a person wants to read them at a terminal."""

import json
from collections.abc import Mapping
from typing import Any

from .terminal import printable, wants_colour

_BAR = 24
_VALUES_SHOWN = 6
# Blue and orange stay apart for colour-blind readers.
_FOR, _AGAINST = (86, 160, 240), (245, 150, 50)


def prediction(reply: Any) -> str:
    keys = set(reply) if isinstance(reply, dict) else set()
    describe = next((each for needed, each in _SHAPES.items() if keys.issuperset(needed)), None)
    if describe is None:  # a handler's own shape
        return json.dumps(reply)
    lines = describe(reply)
    if "key_id" in reply:
        lines.append(f"Signed by {reply['task']}/r{reply['round_id']} with key {reply['key_id']}")
    return "\n".join(lines + _warnings(reply))


def insight(request: Mapping[str, Any], reply: Mapping[str, Any]) -> str:
    if "spans" not in reply:  # a handler's own shape
        return json.dumps(reply)
    if "labels" in reply:
        lines, maps = _probabilities(reply), {_line(reply["labels"][reply["target"]]): reply["spans"]}
    else:
        ends = ("this start", "this end") if reply["text"] else ("no start", "no end")
        lines, maps = _answer(reply), dict(zip(ends, (reply["spans"], reply["end_spans"]), strict=True))
    for subject, spans in maps.items():
        if spans:
            lines += ["", *_heat_maps(request, spans, reply.get("window")), "", _legend(subject)]
    lines.append(f"{reply['steps']} steps, completeness error {reply['delta']:.1%}")
    return "\n".join(lines + _warnings(reply))


def _probabilities(reply: Mapping[str, Any]) -> list[str]:
    width = max(len(_line(label)) for label in reply["labels"])
    are_odds = all(0 <= prob <= 1 for prob in reply["prob"])  # a regression head's are not
    lines = [
        f"{_line(label):<{width}}  {prob:.4f}  {'█' * round(prob * _BAR) if are_odds else ''}".rstrip()
        for label, prob in zip(reply["labels"], reply["prob"], strict=True)
    ]
    if "passed" in reply:
        lines.append(f"Passed: {_line(', '.join(reply['passed'])) or 'none'}")
    if window := reply.get("window"):
        lines.append(f"Scored on characters {window['start']} to {window['end']} of the {window['field']}")
    return lines


def _answer(reply: Mapping[str, Any]) -> list[str]:
    where = f"Characters {reply['start']} to {reply['end']}, probability" if reply["text"] else "Probability"
    return [printable(reply["text"]) or "(no answer)", f"{where} {reply['prob']:.4f}"]


def _embeddings(reply: Mapping[str, Any]) -> list[str]:
    lines = []
    for vector in reply["sentence_embeddings"]:
        shown = [f"{value:.4f}" for value in vector[:_VALUES_SHOWN]] + ["…"] * (len(vector) > _VALUES_SHOWN)
        lines.append(f"[{', '.join(shown)}]  {len(vector)} dimensions")
    return lines


def _entities(reply: Mapping[str, Any]) -> list[str]:
    rows = [
        (f"{start}-{end}", _line(" ".join(mention) if isinstance(mention, list) else mention), _line(label))
        for start, end, label, mention in reply["spans"]
    ]
    if not rows:
        return ["(no entities)"]
    first, second = (max(len(row[column]) for row in rows) for column in (0, 1))
    return [f"{where:>{first}}  {mention:<{second}}  → {label}" for where, mention, label in rows]


_SHAPES = {
    ("labels", "prob"): _probabilities,
    ("text", "start", "end", "prob"): _answer,
    ("sentence_embeddings",): _embeddings,
    ("spans", "triples"): _entities,
}
"""How to describe a reply, by the keys that mark its kind."""


def _line(text: str) -> str:
    return printable(" ".join(text.split()))


def _warnings(reply: Mapping[str, Any]) -> list[str]:
    warnings, cut = [], reply.get("truncated")
    if any(cut) if isinstance(cut, list) else cut:
        warnings.append(f"The {'question' if 'start' in reply else 'text'} was cut to fit the model.")
    if reply.get("converged") is False:
        warnings.append("The attribution did not converge; ask for more with --steps.")
    return warnings


def _legend(subject: str) -> str:
    if wants_colour():
        return f"{_shade(f' for {subject} ', 1)} {_shade(' against ', -1)}"
    return f"+ for {subject}, - against"


def _heat_maps(request: Mapping[str, Any], spans: list[dict[str, Any]], window: Mapping[str, Any] | None) -> list[str]:
    """A paragraph for each text. Of one that was read in windows, only the window that was explained."""
    strongest = max(abs(span["importance"]) for span in spans) or 1
    paragraphs = []
    for field in dict.fromkeys(span["field"] for span in spans):
        text, own = request[field], [span for span in spans if span["field"] == field]
        before, after = text[: own[0]["start"]], text[own[-1]["end"] :]
        if window and window["field"] == field:
            before, after = "… " * bool(before.strip()), " …" * bool(after.strip())
        paragraphs.append(printable(before) + _heat_map(text, own, strongest) + printable(after))
    return paragraphs


def _heat_map(text: str, spans: list[dict[str, Any]], strongest: float) -> str:
    parts, position = [], spans[0]["start"]
    for span in spans:
        word, importance = printable(span["text"]), span["importance"]
        shown = _shade(word, importance / strongest) if wants_colour() else f"{word}[{importance:+.2f}]"
        parts += [printable(text[position : span["start"]]), shown]
        position = span["end"]
    return "".join(parts)


def _shade(text: str, strength: float) -> str:
    """Black on a tint of white, which reads the same in light and dark terminals."""
    red, green, blue = (round(255 - abs(strength) * (255 - full)) for full in (_FOR if strength > 0 else _AGAINST))
    return f"\x1b[38;2;0;0;0;48;2;{red};{green};{blue}m{text}\x1b[0m"
