"""Ask the running server about a text.

Examples:
  roundserve predict sentiment "It is a good day"
  roundserve predict nli "No cup is blue." --context "All the cups are blue." --json
  roundserve predict rerank "Where is the key?" --document "It rains." --document "The key is in the shed."
  roundserve predict topics "The soup was cold." --labels food,travel,sport
  roundserve predict sentiment - --lines < comments.txt
"""

import io
import json
from argparse import ArgumentParser, Namespace

from ..client import Refused
from ..errors import ConfigError
from ..pipelines.scorer import one_line
from ..project.address import Address
from ..terminal import printable
from ._arguments import add_request, request_of, text_in
from ._replies import prediction


def add_arguments(parser: ArgumentParser) -> None:
    add_request(parser)
    parser.add_argument("--lines", action="store_true", help="take each line of TEXT as a text; empty ones are skipped")


def run(arguments: Namespace) -> None:
    server, text = Address.find(arguments.url or arguments.store), text_in(arguments)
    if not arguments.lines:
        print(_answer(server, arguments, text))
        return
    if not text.strip():
        raise ConfigError("--lines got no line with a text")
    for number, line in enumerate(io.StringIO(text, newline=None).read().split("\n"), 1):
        if line.strip():
            try:
                answer = _answer(server, arguments, line)
            except Refused as error:
                raise Refused(f"line {number}: {error}", error.status) from None
            print(answer if arguments.json else f"{number}: {printable(one_line(line, 100))}\n{answer}\n", flush=True)


def _answer(server: Address, arguments: Namespace, text: str) -> str:
    request = request_of(arguments, text)
    reply = server.ask("predictions", arguments.round, request)
    return json.dumps(reply) if arguments.json else prediction(request, reply)
