"""Show which words moved the running server's answer.

Examples:
  roundserve explain sentiment "A dull plot, saved by a wonderful cast"
  roundserve explain sentiment "A dull plot, saved by a wonderful cast" --target negative --html why.html
  roundserve explain sentiment "A dull plot, saved by a wonderful cast" --method occlusion
"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from ..client import Refused
from ..errors import ConfigError
from ..files import write_atomically
from ..models.insights.attribution import METHODS
from ..playground.heat_map import insight_page
from ..playground.insights import ask_insight
from ..project.address import Address
from ..terminal import say
from ._arguments import add_request, request_of, text_in
from ._replies import insight


def add_arguments(parser: ArgumentParser) -> None:
    add_request(parser)
    parser.add_argument(
        "--target",
        metavar="LABEL",
        help="a label's name or index, a document's index, or where a tagged word starts (default: the best or first)",
    )
    parser.add_argument(
        "--method", choices=METHODS, help="occlusion leaves each word out (default: gradients, if the round has them)"
    )
    parser.add_argument(
        "--steps",
        type=int,
        metavar="N",
        help="exactly N integration steps (default: until converged); for occlusion, at most N shortened texts",
    )
    parser.add_argument("--end", action="store_true", help="for a question, explain the answer's end too")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the heat map as one HTML file")


def run(arguments: Namespace) -> None:
    if arguments.html and arguments.html.exists() and not arguments.html.is_file():
        raise ConfigError(f"--html needs the name of a file, and {arguments.html} is not one")
    request = request_of(arguments, text_in(arguments))
    body: dict[str, Any] = {"hypothesis": request} if isinstance(request, str) else request
    body |= {name: value for name in ("target", "method", "steps") if (value := getattr(arguments, name)) is not None}
    if arguments.end:
        body["compute_end_importances"] = True
    reply = _explanation(Address.find(arguments.url or arguments.store), arguments.round, body)
    print(json.dumps(reply) if arguments.json else insight(body, reply))
    if arguments.html:
        if "spans" not in reply:
            raise ConfigError(f"--html needs 'spans', which the handler of {arguments.round} leaves out of its reply")
        write_atomically(arguments.html, insight_page(arguments.round, body, reply))
        say(f"Wrote {arguments.html}")


def _explanation(server: Address, round_name: str, body: dict[str, Any]) -> Any:
    """Digits are an index, unless a label has that name, as ratings from "1" to "5" do."""
    ask, target = partial(ask_insight, server, round_name), body.get("target", "")
    if target.isdecimal():
        with suppress(Refused):  # past the last index, perhaps; if it is no name either, the refusal comes again
            reply = ask(body | {"target": int(target)})
            if target not in reply.get("labels", ()):
                return reply
    return ask(body)
