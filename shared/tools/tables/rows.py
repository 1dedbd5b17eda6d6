"""What the reader of every format gives."""

import json
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ...errors import RoundserveError

FENCE = re.compile(r"```\w*\s*")
"""A line that came along when a table was copied from a chat or a README."""


class DataError(RoundserveError):
    """A file of texts cannot be read, or its results cannot be written."""


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, Any]
    """By column. Strings, unless the file is JSON."""
    problem: str | None = None
    """Why the row cannot be trusted. Its cells then hold what could be saved."""


def folded(name: str) -> str:
    """The form in which names are matched, so that ``Text Pair`` is ``text_pair``."""
    return re.sub(r"(?<=\w)[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold().strip())


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def free_name(name: str, taken: list[str]) -> str:
    """`name`, or else ``name_2``, ``name_3``, ... so that no column hides another."""
    used = {each.casefold() for each in taken}
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(used) + 2)))
    return next(each for each in candidates if each.casefold() not in used)
