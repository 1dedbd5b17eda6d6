"""Check that a reply came from the task and round that you expect, for your request.

The secret is looked up as the server does: ROUNDSERVE_SECRET_<TASK>_R<N>, ROUNDSERVE_SECRET, then
the secrets file. The exit status is 0 only if the reply verifies.

Example:
  roundserve verify sentiment/r1 --request request.json --reply reply.json
"""

import json
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ...errors import ConfigError
from ...verification import verify


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK/rN", help="the round that you expect")
    parser.add_argument("--request", required=True, metavar="FILE", help="the JSON body that was sent")
    parser.add_argument("--reply", default="-", metavar="FILE", help="the reply (default: standard input)")


def run(arguments: Namespace) -> None:
    named = re.fullmatch(r"(.+)/r([0-9]+)", arguments.round)
    if not named:
        raise ConfigError(f"name the round that you expect, as in sentiment/r1, not {arguments.round!r}")
    reply = verify(_read(arguments.request), _read(arguments.reply), task=named[1], round_id=int(named[2]))
    print(f"Verified: {arguments.round}, key {reply['key_id']}")


def _read(name: str) -> Any:
    try:
        return json.loads(sys.stdin.buffer.read() if name == "-" else Path(name).read_bytes())
    except ValueError as error:
        raise ConfigError(f"{'standard input' if name == '-' else name} is not JSON: {error}") from None
