"""Make a project, with the starter rounds or empty.

Files that exist are left as they are.

Examples:
  roundserve init demo
  roundserve init moderation --empty
"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..project.project import Project
from ..project.secrets import ensure_secret


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: here")
    parser.add_argument("--empty", action="store_true", help="leave out the starter rounds")


def run(arguments: Namespace) -> None:
    project = Project.create(arguments.directory, empty=arguments.empty)
    ensure_secret()
    rounds = ", ".join(each.name for each in project.rounds())
    print(f"{project.root} has " + (f"the rounds {rounds}" if rounds else "no round yet"))
    go_there = "" if project.root.samefile(Path()) else f"cd {shlex.quote(str(arguments.directory))} && "
    print(f"Next: {go_there}roundserve {'serve' if rounds else 'new-round TASK --model NAME_OR_DIR'}")
