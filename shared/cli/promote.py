"""Make a round current, on the running server and across restarts.

The round is built if needed, loaded if needed, and must answer a real request first. With no
server running, it answers in this process. If it fails, nothing changes. To roll back, promote
the earlier round, or an earlier build of this one.

Examples:
  roundserve promote sentiment/r2
  roundserve promote sentiment/r1 --as-built
  roundserve promote sentiment/r2 --digest 3f9c0a17be42
  roundserve promote sentiment/r2 --store /srv/archives
"""

import re
from argparse import ArgumentParser, Namespace

from ..errors import ConfigError
from ..lifecycle.promotion import promote, promote_remotely
from ..project.project import TASK_NAME
from ._arguments import add_management, home_of, remote_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK/rN")
    parser.add_argument("--as-built", action="store_true", help="take the archive as it is, even if it is stale")
    parser.add_argument("--reload", action="store_true", help="load it anew, beside the build that a server runs")
    parser.add_argument("--digest", metavar="D", help="go back to the replaced build that has it; implies --reload")
    add_management(parser)


def run(arguments: Namespace) -> None:
    name = arguments.round.strip("/").removeprefix("tasks/")
    options = {"reload": arguments.reload, "digest": arguments.digest}
    if server := remote_of(arguments):
        if not re.fullmatch(rf"{TASK_NAME.pattern}/r[0-9]+", name):
            raise ConfigError(f"name the round to promote as TASK/rN, not {name!r}")
        servers, lasts = [server], promote_remotely(server, name, **options)
    else:
        home = home_of(arguments, changes=True)
        if "/" not in name:
            raise ConfigError(f"name the round to promote: {', '.join(each.name for each in home.rounds(name))}")
        servers, lasts = promote(home, name, as_built=arguments.as_built or bool(arguments.store), **options)
    where = f"on {', '.join(each.url for each in servers)} " if servers else ""
    when = f"{'and ' * bool(servers)}from the next start" if lasts else "only until it restarts"
    print(f"{name} is current {where}{when}")
