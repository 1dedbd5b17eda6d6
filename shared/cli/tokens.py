"""Add, list and revoke named tokens, which outlive a restart.

A running server follows the file of tokens from its next request. TorchServe cannot take these
tokens: serve with --backend fastapi or ray. No project is needed.

Examples:
  roundserve tokens add website
  roundserve tokens add deploy --manage
  roundserve tokens list
  roundserve tokens revoke website
"""

import time
from argparse import ArgumentParser, Namespace

from ..project.tokens import NOT_ON_TORCHSERVE, add_token, read_tokens, revoke_token, tokens_path
from ..terminal import printable, say
from ._reasons import add_reason


def add_arguments(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    add = actions.add_parser("add", help="print a new token; only its hash is kept")
    add.add_argument("name", metavar="NAME")
    add.add_argument("--manage", action="store_true", help="it also opens the management port, and so can run code")
    actions.add_parser("list", help="show each token's name, date and rights")
    revoke = actions.add_parser("revoke", help="refuse a token from now on")
    revoke.add_argument("name", metavar="NAME")
    add_reason(add)
    add_reason(revoke)


def run(arguments: Namespace) -> None:
    if arguments.action == "add":
        print(add_token(arguments.name, manage=arguments.manage, reason=arguments.reason))
        say(f"Added {arguments.name} to {tokens_path()}. The token cannot be shown again.\n{NOT_ON_TORCHSERVE}.")
    elif arguments.action == "revoke":
        revoke_token(arguments.name, arguments.reason)
        say(f"Revoked {arguments.name} in {tokens_path()}")
    else:
        tokens = read_tokens(tokens_path())
        say(f"Tokens in {tokens_path()}:" if tokens else f"There is no token in {tokens_path()}")
        for each in tokens:
            date = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(each.created_at))
            print(printable(f"{each.name:20}  {date}  {'manage' if each.manage else 'predict'}"))
