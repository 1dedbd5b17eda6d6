"""Undo a task's last promotion, on the running server and across restarts.

It goes back to the very build that the promotion replaced. That build must answer a request, but
no gate and no check for breaking changes holds it up. A second rollback undoes the promotion before.

Examples:
  roundserve rollback sentiment --reason "it flags product names"
  roundserve rollback sentiment --store /srv/archives
"""

from argparse import ArgumentParser, Namespace

from ..lifecycle.rollback import roll_back
from ..terminal import printable
from ._arguments import add_management, home_of, remote_of, task_in
from ._reasons import add_reason
from .promote import where


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    add_reason(parser)
    add_management(parser)


def run(arguments: Namespace) -> None:
    place = remote_of(arguments) or home_of(arguments, changes=True)
    done = roll_back(place, task_in(arguments.task), arguments.reason)
    back, undone = done.undone.replaced, done.undone.contract
    print(printable(f"{back} is current again {where(done.servers, done.is_recorded)}, in place of {undone}"))
