"""Build rounds into archives/<task>-r<N>.mar.

Every export is compared with eager PyTorch. A round that has not changed is not built again.

Examples:
  roundserve build
  roundserve build sentiment nli/r1
"""

from argparse import ArgumentParser, Namespace

from ..build.rounds import build_selection
from ..project import Project
from ._arguments import add_selection


def add_arguments(parser: ArgumentParser) -> None:
    add_selection(parser)
    parser.add_argument("--force", action="store_true", help="build even if unchanged, as after an update on the hub")


def run(arguments: Namespace) -> None:
    for built in build_selection(Project.find(), arguments.rounds, everything=arguments.all, force=arguments.force):
        print(built.archive)
