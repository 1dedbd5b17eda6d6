"""How long request text is stored, written as 12h or 30d."""

import re
from argparse import ArgumentParser, ArgumentTypeError, _ArgumentGroup

from ..project.trials import LONGEST_RETENTION, RETENTION, UNITS, in_words


def add_retention(parser: ArgumentParser | _ArgumentGroup, what: str) -> None:
    text = f"how long {what} are stored, as in 30m, 12h or 30d (default: {in_words(RETENTION)})"
    parser.add_argument("--retention", type=_seconds, metavar="TIME", help=text)


def _seconds(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,10}) ?([a-z]+)", text.strip().lower())
    for unit, size in UNITS.items():
        if found and f"{unit}s".startswith(found[2]) and 0 < (seconds := int(found[1]) * size) <= LONGEST_RETENTION:
            return seconds
    raise ArgumentTypeError(
        f"{text!r} is not a time from 1 second to {in_words(LONGEST_RETENTION)}; write it as 30m, 12h or 30d"
    )
