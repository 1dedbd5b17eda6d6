"""Build rounds into archives/<task>-r<N>.mar.

Every export is compared with eager PyTorch. A round is built again only when its own settings,
code or inputs change, and from the commits in its round.lock.

Examples:
  roundserve build
  roundserve build sentiment nli/r1 --locked
  roundserve build --all --repack
"""

from argparse import ArgumentParser, Namespace

from ..build.rounds import build_selection
from ..project.project import Project
from ._arguments import add_selection


def add_arguments(parser: ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--locked", action="store_true", help="fail where a round differs from its round.lock")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--force", action="store_true", help="build even if unchanged, from what the hub has today")
    how.add_argument("--repack", action="store_true", help="put today's serving code around the same weights")


def run(arguments: Namespace) -> None:
    options = {name: getattr(arguments, name) for name in ("force", "locked", "repack")}
    for built in build_selection(Project.find(), arguments.rounds, everything=arguments.all, insist=True, **options):
        print(built.archive)
