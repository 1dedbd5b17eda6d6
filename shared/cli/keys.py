"""Rotate, list and retire signing keys.

The newest key signs, and any key that is not retired verifies. A running server follows the
secrets file at once. No secret is ever printed.

Examples:
  roundserve keys rotate
  roundserve keys list
  roundserve keys retire 1f0c93ab
"""

import os
import re
import time
from argparse import ArgumentParser, Namespace

from ..errors import ConfigError
from ..keys import read_keys, secrets_path
from ..project.secrets import retire_key, rotate_key
from ..terminal import say


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    actions.add_parser("rotate", help="add a key that signs from now on; the older ones still verify")
    actions.add_parser("list", help="show each key's id, date and state, oldest first")
    retire = actions.add_parser("retire", help="refuse every reply that a key has signed")
    retire.add_argument("key_id", metavar="KEY_ID", help="as `keys list` and replies show it")


def run(arguments: Namespace) -> None:
    if arguments.action == "rotate":
        rotate_key()
    elif not secrets_path().exists():
        raise ConfigError(f"there is no secrets file at {secrets_path()}; make one with `roundserve keys rotate`")
    elif arguments.action == "retire":
        retire_key(arguments.key_id)

    say(f"Keys in {secrets_path()}:")
    keys = read_keys(secrets_path())
    live = [key for key in keys if key.retired_at is None]
    for key in keys:
        state = f"retired {_date(key.retired_at)}" if key not in live else "signs" if key == live[-1] else "verifies"
        print(f"{key.id}  {_date(key.created_at):20}  {state}")
    for name, value in os.environ.items():
        if value and re.fullmatch(r"ROUNDSERVE_SECRET(_.+_R[0-9]+)?", name):
            say(f"{name} is set, and comes before this file wherever it applies.")


def _date(seconds: int | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds)) if seconds else "undated"
