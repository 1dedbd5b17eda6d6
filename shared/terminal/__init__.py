"""Writing for a person at a terminal. Results go to standard output, everything else to standard error."""

import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text
from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer the terminal."""
    return "".join(
        ascii(each)[1:-1] if unicodedata.category(each) in ("Cc", "Cs") and each not in "\n\t" else each
        for each in text
    )


def wants_colour() -> bool:
    console = Console()
    return console.is_terminal and not (console.no_color or console.is_dumb_terminal)


def table(rows: Sequence[Sequence[str]], *, figures: bool = True) -> str:
    """Columns that are never wrapped, so that a program can read them too. `figures` aligns all but the first right."""
    grid = Table.grid(padding=(0, 2))
    for at in range(len(rows[0])):
        grid.add_column(justify="right" if figures and at else "left")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    lines = Console(width=2**20).render_lines(grid, pad=False)
    return "\n".join("".join(part.text for part in line).rstrip() for line in lines)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show a running clock during a step that cannot report its own progress."""
    if not sys.stderr.isatty():
        say(description)
        yield
        return
    with Progress(
        TextColumn("{task.description}", markup=False), TimeElapsedColumn(), console=Console(stderr=True)
    ) as clock:
        clock.add_task(description)
        yield
