"""``--reason``, which is kept in the history."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress

from ..errors import ConfigError
from ..keys import KINDS, read_keys, variables_set
from ..project.tokens import TOKEN

_LONGEST = 1000
_SHORTEST_SECRET = 8
"""A shorter one may be a word."""


def add_reason(parser: ArgumentParser) -> None:
    parser.add_argument("--reason", type=_reason, metavar="TEXT", help="why; it is kept in the history")


def _reason(text: str) -> str | None:
    if len(text) > _LONGEST:
        raise ArgumentTypeError(f"it has {len(text):,} characters, and may have {_LONGEST:,}")
    if TOKEN.search(text) or any(len(each) >= _SHORTEST_SECRET and each in text for each in _secrets()):
        raise ArgumentTypeError("it holds a token or a secret, and the history is kept for good; leave that out")
    return text.strip() or None


def _secrets() -> list[str]:
    found = [value for name, value in os.environ.items() if re.fullmatch(r"ROUNDSERVE_\w*TOKEN", name)]
    for kind in KINDS:
        found += [os.environ[name] for name in variables_set(kind)]
        with suppress(ConfigError, RuntimeError):
            found += [key.secret for key in read_keys(kind.path(), kind)]
    return found
