"""Ask the running server about a text.

Examples:
  roundserve predict sentiment "It is a good day"
  roundserve predict nli "No cup is blue." --context "All the cups are blue." --json
  roundserve predict rerank "Where is the key?" --document "It rains." --document "The key is in the shed."
  roundserve predict topics "The soup was cold." --labels food,travel,sport
"""

import json
from argparse import ArgumentParser, Namespace

from ..project.address import Address
from ._arguments import add_request, request_of
from ._replies import prediction


def add_arguments(parser: ArgumentParser) -> None:
    add_request(parser)


def run(arguments: Namespace) -> None:
    server, request = Address.find(arguments.url or arguments.store), request_of(arguments)
    reply = server.ask("predictions", arguments.round, request)
    print(json.dumps(reply) if arguments.json else prediction(request, reply))
