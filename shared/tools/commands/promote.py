"""Make a round current, on the running server and across restarts.

The round is built if needed, loaded if needed, and must answer a real request first. With no
server running, it answers in this process. To roll back, promote the earlier round.

Examples:
  roundserve promote sentiment/r2
  roundserve promote sentiment/r1 --as-built
"""

from argparse import ArgumentParser, Namespace

from ...errors import ConfigError
from ..build.rounds import build
from ..lifecycle.promotion import promote
from ..project import Project
from ..secrets import ensure_secret


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK/rN")
    parser.add_argument("--as-built", action="store_true", help="take the archive as it is, even if it is stale")
    parser.add_argument(
        "--reload", action="store_true", help="load it anew on the server; that round is down meanwhile"
    )


def run(arguments: Namespace) -> None:
    project = Project.find()
    if "/" not in arguments.round.strip("/").removeprefix("tasks/"):
        names = ", ".join(each.name for each in project.rounds(arguments.round.strip("/").removeprefix("tasks/")))
        raise ConfigError(f"name the round to promote: {names}")
    round = project.round(arguments.round)
    ensure_secret()
    if not (arguments.as_built and round.archive.is_file()):
        build(round)
    servers = promote(project, round, reload=arguments.reload)
    where = f"on {', '.join(each.url for each in servers)} and " if servers else ""
    print(f"{round.name} is current {where}from the next start")
