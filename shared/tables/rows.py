"""What the reader of every format gives."""

from dataclasses import dataclass
from typing import Any

FENCE = "this is a code fence, not a row; delete the lines that start with ```"


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, Any]
    """By column. Strings, unless the file is JSON."""
    problem: str | None = None
    """Why the row cannot be trusted. Its cells then hold what could be saved."""


def free_name(name: str, taken: list[str]) -> str:
    """`name`, or else ``name_2``, ``name_3``, ... so that no column hides another."""
    used = {each.casefold() for each in taken}
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(used) + 2)))
    return next(each for each in candidates if each.casefold() not in used)
