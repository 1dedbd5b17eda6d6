"""Cells that a spreadsheet shows as text."""

import re
from typing import Any

from ..pipelines.scorer import as_text

FORMULA = re.compile(r"[\t\r]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"\s*[+-]?(\d[\d.,]*|\.\d+)([eE][+-]?\d+)?%?\s*", re.ASCII)


def inert(value: Any) -> str:
    """An apostrophe keeps a spreadsheet from running a cell as a formula. A number needs none."""
    text = as_text(value)
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
