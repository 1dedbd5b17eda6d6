"""HTML from Jinja templates, in which every value is escaped."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def render_page(template: Path, filters: Mapping[str, Callable[..., Any]] | None = None, /, **values: Any) -> str:
    """A template may include or extend files that lie beside it, or here."""
    loader = FileSystemLoader([template.parent, Path(__file__).parent])
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters.update(filters or {})
    return jinja.get_template(template.name).render(values)
