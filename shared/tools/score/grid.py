"""A small table of figures, for the terminal and the report alike."""

import math
from dataclasses import dataclass

from ..terminal import printable


@dataclass(frozen=True)
class Grid:
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        lines = [[one_line(cell, 40) for cell in row] for row in (self.header, *self.rows)]
        first, *others = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, others)]).rstrip() for name, *cells in lines
        )


def one_line(text: str, most: int) -> str:
    text = printable(" ".join(text.split()))
    return text if len(text) <= most else text[: most - 3] + "..."


def figure(value: float, style: str = ".4f") -> str:
    return "n/a" if math.isnan(value) else format(value, style)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
