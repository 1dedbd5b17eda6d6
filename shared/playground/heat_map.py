"""An insight as one HTML file with no script."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..web.pages import render_page
from .insights import effort, marked, subject, text_of, unknown_texts


def insight_page(round_name: str, request: Mapping[str, Any], reply: Mapping[str, Any]) -> str:
    reply = {**reply, "spans": marked(reply["spans"], reply)}
    ranked = sorted(reply["spans"], key=lambda span: -abs(span["importance"]))
    values: dict[str, Any] = {"name": round_name, "reply": reply, "ranked": ranked, "subject": subject(reply)}
    values["texts"] = [(field, title, text_of(request, field)) for field, title in _titles(reply).items()]
    values["unknown"] = unknown_texts(request, reply)
    return render_page(Path(__file__).with_name("heat_map.html"), {"figure": format, "effort": effort}, **values)


def _titles(reply: Mapping[str, Any]) -> dict[str, str]:
    """Of the texts that were read, by their field."""
    if "results" in reply:
        return {"query": "Query", f"documents[{reply['target']}]": f"Document {reply['target']}"}
    if all(span["field"] != "context" for span in reply["spans"]):
        return {"hypothesis": ""}
    titles = ("Premise", "Hypothesis") if "labels" in reply else ("Passage", "Question")
    return dict(zip(("context", "hypothesis"), titles, strict=True))
