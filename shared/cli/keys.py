"""Rotate, list and retire signing keys, and print the public ones.

The newest key of a scheme signs, and any key that is not retired verifies. A running server follows
the files at once. No secret or private key is ever printed.

Examples:
  roundserve keys rotate
  roundserve keys list
  roundserve keys retire 1f0c93ab
  roundserve keys public > jwks.json
"""

import json
import time
from argparse import ArgumentParser, Namespace

from ..errors import ConfigError
from ..keys import KINDS, Key, PrivateKey, kind_for, public_keys, read_keys, secrets_path, variables_set
from ..project.secrets import kinds_on_file, retire_key, rotate_key
from ..terminal import say
from ._reasons import add_reason


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    rotate = actions.add_parser("rotate", help="add a key that signs from now on; the older ones still verify")
    rotate.add_argument(
        "--signature", choices=[kind.scheme for kind in KINDS], help="only this scheme (default: each that has keys)"
    )
    actions.add_parser("list", help="show each key's id, date and state, oldest first")
    retire = actions.add_parser("retire", help="refuse every reply that a key has signed")
    retire.add_argument("key_id", metavar="KEY_ID", help="as `keys list` and replies show it")
    add_reason(rotate)
    add_reason(retire)
    actions.add_parser("public", help="print the Ed25519 keys that are not retired, as a JWKS that anyone may have")


def run(arguments: Namespace) -> None:
    if arguments.action == "public":
        _print_public_keys()
        return
    if arguments.action == "rotate":
        for kind in [kind_for(arguments.signature)] if arguments.signature else kinds_on_file() or [Key]:
            rotate_key(kind, arguments.reason)
    elif not kinds_on_file():
        raise ConfigError(f"there is no secrets file at {secrets_path()}; make one with `roundserve keys rotate`")
    elif arguments.action == "retire":
        retire_key(arguments.key_id, arguments.reason)
    for kind in kinds_on_file():
        _list(kind)


def _print_public_keys() -> None:
    if not (jwks := public_keys())["keys"]:
        raise ConfigError(
            f"there is no private key in {PrivateKey.variable} or {PrivateKey.path()}; build a round that has "
            '"signature": "ed25519", or run `roundserve keys rotate --signature ed25519`'
        )
    print(json.dumps(jwks, indent=2))


def _list(kind: type[Key]) -> None:
    say(f"Keys in {kind.path()}:")
    keys = read_keys(kind.path(), kind)
    live = [key for key in keys if key.retired_at is None]
    for key in keys:
        state = f"retired {_date(key.retired_at)}" if key not in live else "signs" if key == live[-1] else "verifies"
        print(f"{key.id}  {_date(key.created_at):20}  {state}" + f"  {kind.scheme}" * (kind is not Key))
    for name in variables_set(kind):
        say(f"{name} is set, and comes before this file wherever it applies.")


def _date(seconds: int | None) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds)) if seconds else "undated"
