"""Make a project with the starter rounds.

Files that exist are left as they are.

Example:
  roundserve init demo
"""

import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..project.project import Project
from ..project.secrets import ensure_secret


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: here")


def run(arguments: Namespace) -> None:
    project = Project.create(arguments.directory)
    ensure_secret()
    print(f"{project.root} has the rounds {', '.join(each.name for each in project.rounds())}")
    go_there = "" if project.root.samefile(Path()) else f"cd {shlex.quote(str(arguments.directory))} && "
    print(f"Next: {go_there}roundserve serve")
