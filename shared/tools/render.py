"""Replies as a person wants to read them at a terminal."""

import json
from collections.abc import Mapping
from typing import Any

from .terminal import printable, wants_colour

_BAR = 24
# Blue and orange stay apart for colour-blind readers.
_FOR, _AGAINST = (86, 160, 240), (245, 150, 50)


def prediction(reply: Any) -> str:
    if isinstance(reply, dict) and "labels" in reply:
        lines = _probabilities(reply)
        if "signed" in reply:
            lines.append(f"Signed by {reply['task']}/r{reply['round_id']} with key {reply['key_id']}")
        return "\n".join(lines + _warnings(reply))
    return json.dumps(reply)


def insight(request: Mapping[str, Any], reply: Mapping[str, Any]) -> str:
    spans, label = reply["spans"], printable(reply["labels"][reply["target"]])
    lines = [*_probabilities(reply), ""]
    strongest = max((abs(span["importance"]) for span in spans), default=0) or 1
    for field in dict.fromkeys(span["field"] for span in spans):
        lines.append(_heat_map(request[field], [span for span in spans if span["field"] == field], strongest))
    if wants_colour():
        legend = f"{_shade(f' for {label} ', 1)} {_shade(' against ', -1)}"
    else:
        legend = f"+ for {label}, - against"
    lines += ["", f"{legend}  ({reply['steps']} steps, completeness error {reply['delta']:.1%})"]
    return "\n".join(lines + _warnings(reply))


def _probabilities(reply: Mapping[str, Any]) -> list[str]:
    labels = [printable(label) for label in reply["labels"]]
    width = max(map(len, labels))
    return [
        f"{label:<{width}}  {prob:.4f}  {'█' * round(min(max(prob, 0), 1) * _BAR)}".rstrip()
        for label, prob in zip(labels, reply["prob"], strict=True)
    ]


def _warnings(reply: Mapping[str, Any]) -> list[str]:
    warnings = ["The text was cut to the model's length."] if reply.get("truncated") else []
    if reply.get("converged") is False:
        warnings.append("The attribution did not converge; ask for more with --steps.")
    return warnings


def _heat_map(text: str, spans: list[dict[str, Any]], strongest: float) -> str:
    parts, position = [], 0
    for span in spans:
        word, importance = printable(span["text"]), span["importance"]
        shown = _shade(word, importance / strongest) if wants_colour() else f"{word}[{importance:+.2f}]"
        parts += [printable(text[position : span["start"]]), shown]
        position = span["end"]
    return "".join(parts) + printable(text[position:])


def _shade(text: str, strength: float) -> str:
    """Black on a tint of white, which reads the same in light and dark terminals."""
    red, green, blue = (round(255 - abs(strength) * (255 - full)) for full in (_FOR if strength > 0 else _AGAINST))
    return f"\x1b[38;2;0;0;0;48;2;{red};{green};{blue}m{text}\x1b[0m"
