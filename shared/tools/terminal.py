"""Writing for a person at a terminal. Results go to standard output, everything else to standard error."""

import os
import sys
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Thread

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
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


@contextmanager
def working(description: str) -> Iterator[None]:
    """Show a running clock during a step that cannot report its own progress."""
    if not sys.stderr.isatty():
        say(description)
        yield
        return
    done = Event()
    with tqdm(desc=description, bar_format="{desc} [{elapsed}]") as bar:

        def tick() -> None:
            while not done.wait(0.5):
                bar.refresh()

        Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()
