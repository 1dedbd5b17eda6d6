"""An insight as one HTML file with no script."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..web.pages import render_page
from .insights import effort


def insight_page(round_name: str, request: Mapping[str, Any], reply: Mapping[str, Any]) -> str:
    ranked = sorted(reply["spans"], key=lambda span: -abs(span["importance"]))
    values = {"name": round_name, "request": request, "reply": reply, "ranked": ranked}
    return render_page(Path(__file__).with_name("heat_map.html"), {"figure": format, "effort": effort}, **values)
