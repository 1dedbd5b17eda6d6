"""Build rounds where needed, and serve them until Ctrl-C.

It prints a line starting "Ready" once every round has answered a real request.

Examples:
  roundserve serve
  roundserve serve sentiment hs/r2 hs/r4 --port 9080
  roundserve serve --backend fastapi
  MAX_REPLICAS=8 roundserve serve sentiment --backend ray --ray-address auto
"""

import signal
from argparse import ArgumentParser, Namespace

from ..build.rounds import build_selection
from ..project import Project
from ..server.backends import BACKENDS, open_backend
from ..server.launch import Launch, announce
from ._arguments import add_selection


def add_arguments(parser: ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--port", type=int, metavar="N", help="use ports N to N+4 (default: from config.properties)")
    parser.add_argument("--no-auth", action="store_true", help="answer requests that have no token")
    parser.add_argument("--backend", choices=BACKENDS, default=BACKENDS[0], help="the host (default: %(default)s)")
    parser.add_argument(
        "--ray-address", metavar="HOST:PORT", help="join this Ray cluster (default: start a private one)"
    )


def run(arguments: Namespace) -> None:
    project = Project.find()
    launch = Launch.plan(project, arguments.port, auth=not arguments.no_auth)
    server = open_backend(arguments.backend, launch, arguments.ray_address)
    # Set for SIGINT too, because a shell starts background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    rounds = project.in_load_order(build_selection(project, arguments.rounds, everything=arguments.all))
    playground = getattr(server, "playground_url", None)  # TorchServe serves no pages
    try:
        with server.running(rounds) as address, announce(launch, address, rounds, playground):
            server.wait()
    except KeyboardInterrupt:
        return
