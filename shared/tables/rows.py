"""What the reader of every format gives."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Any, NamedTuple

FENCE = "this is a code fence, not a row; delete the lines that start with ```"


class Formatted(NamedTuple):
    """A number or a date as a workbook holds it."""

    value: Any
    number_format: str


@dataclass(frozen=True)
class Row:
    line: int
    cells: dict[str, Any]
    """By column. Only what JSON can hold; in CSV, only strings."""
    problem: str | None = None
    """Why the row cannot be trusted. Its cells then hold what could be saved."""
    not_text: Mapping[str, str] = field(default_factory=dict)
    """By column, what a cell holds that only looks like a text."""
    formatted: Mapping[str, Formatted] = field(default_factory=dict)


class Reader(ABC):
    """The rows of one file, as often as they are asked for."""

    header_line = 0
    sheet: str | None = None

    @abstractmethod
    def __iter__(self) -> Iterator[Row]: ...

    @property
    def counts_in(self) -> str:
        """What `Row.line` is the number of, as a person who opens the file would call it."""
        return "line"

    def columns(self, seen: list[str]) -> list[str]:
        """In the file's order, given those that have a cell in some row."""
        return seen

    def class_names(self, column: str) -> list[str]:
        """What the file says that the numbers in a column stand for."""
        return []

    def use_class_names(self, column: str) -> None:
        """From now on, give those names in place of the numbers."""
        return


def free_name(name: str, taken: list[str]) -> str:
    """`name`, or else ``name_2``, ``name_3``, ... so that no column hides another."""
    used = {each.casefold() for each in taken}
    candidates = (name, *(f"{name}_{number}" for number in range(2, len(used) + 2)))
    return next(each for each in candidates if each.casefold() not in used)


def time_as_text(value: date | time | timedelta) -> str:
    """As in 2024-01-31 or 2024-01-31 09:30:00. A workbook holds a date as its midnight."""
    return str(value.date() if isinstance(value, datetime) and value.timetz() == time() else value)
