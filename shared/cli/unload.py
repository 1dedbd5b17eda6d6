"""Free the memory of an old round on the running server.

Its open requests finish first. The current round, and one on trial, are refused. Its archive stays,
so `promote` and `rollback` can load it again.

Example:
  roundserve unload sentiment/r1
"""

import re
from argparse import ArgumentParser, Namespace

from ..errors import ConfigError
from ..lifecycle.unloading import unload
from ..project.project import TASK_NAME
from ._arguments import add_management, home_of, remote_of, servers_of


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK/rN")
    add_management(parser)


def run(arguments: Namespace) -> None:
    name = arguments.round.strip("/").removeprefix("tasks/")
    if not re.fullmatch(rf"{TASK_NAME.pattern}/r[0-9]+", name):
        raise ConfigError(f"name the round to unload as TASK/rN, not {name!r}; `roundserve status` lists them")
    place = remote_of(arguments) or home_of(arguments, changes=True)
    print(f"{name} is unloaded from {', '.join(each.url for each in unload(place, servers_of(place), name))}")
