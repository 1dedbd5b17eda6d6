"""Make a round current, on the running server and across restarts.

The round is built if needed, loaded if needed, and must answer a real request first. With no
server running, it answers in this process. If its folder has a gates.json, it must pass those
gates too, or the exit status is 3. If it fails, nothing changes. To roll back, promote the
earlier round, or an earlier build of this one.

Examples:
  roundserve promote sentiment/r2
  roundserve promote sentiment/r1 --as-built
  roundserve promote sentiment/r2 --digest 3f9c0a17be42
  roundserve promote sentiment/r2 --store /srv/archives
"""

import re
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from ..errors import ConfigError
from ..lifecycle.promotion import promote, promote_remotely
from ..project.address import Address
from ..project.project import GATES_FILE, TASK_NAME, Project, RoundFolder
from ..project.store import Home
from ..terminal import say
from ._arguments import add_management, home_of, remote_of
from ._gates import PAST_A_LIMIT, add_all_rows


class _Refused(Exception):
    """The round fails a gate, and the results have been shown."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK/rN")
    parser.add_argument("--as-built", action="store_true", help="take the archive as it is, even if it is stale")
    parser.add_argument("--reload", action="store_true", help="load it anew, beside the build that a server runs")
    parser.add_argument("--digest", metavar="D", help="go back to the replaced build that has it; implies --reload")
    parser.add_argument("--skip-gates", action="store_true", help="promote it without running its gates")
    add_all_rows(parser)
    add_management(parser)


def run(arguments: Namespace) -> int:
    name = arguments.round.strip("/").removeprefix("tasks/")
    try:
        servers, lasts = _promote(arguments, name)
    except _Refused as more:
        say(f"{name} fails its gates, so nothing has changed. To promote it all the same, pass --skip-gates.{more}")
        return PAST_A_LIMIT
    where = f"on {', '.join(each.url for each in servers)} " if servers else ""
    when = f"{'and ' * bool(servers)}from the next start" if lasts else "only until it restarts"
    print(f"{name} is current {where}{when}")
    return 0


def _promote(arguments: Namespace, name: str) -> tuple[list[Address], bool]:
    options = {"reload": arguments.reload, "digest": arguments.digest}
    if server := remote_of(arguments):
        if not re.fullmatch(rf"{TASK_NAME.pattern}/r[0-9]+", name):
            raise ConfigError(f"name the round to promote as TASK/rN, not {name!r}")
        return [server], promote_remotely(server, name, check=_check(arguments, name, server), **options)
    home = home_of(arguments, changes=True)
    if "/" not in name:
        raise ConfigError(f"name the round to promote: {', '.join(each.name for each in home.rounds(name))}")
    as_built = arguments.as_built or bool(arguments.store)
    return promote(home, name, as_built=as_built, check=_check(arguments, name, home), **options)


def _check(arguments: Namespace, name: str, place: Home | Address) -> Callable[[Path | str | None], None] | None:
    """What holds an archive, or the one that has a digest, to the round's gates. None if there are none to run."""
    if arguments.skip_gates:
        say(f"Skipping the gates of {name}")
        return None
    if not (round := _gated_round(place, name)):
        return None
    from ..evaluate.gates.keeper import Keeper  # a store's host may lack the tools that build

    keeper = Keeper(round, place, is_going_back=bool(arguments.digest))

    def check(offer: Path | str | None) -> None:
        results = keeper.run(offer if isinstance(offer, Path) else keeper.own_copy(offer))
        say(results.as_text(all_rows=arguments.all_rows))
        if not results.passed:
            raise _Refused(_if_current_anyway(round) if isinstance(place, Project) else "")

    return check


def _gated_round(place: Home | Address, name: str) -> RoundFolder | None:
    """Gates lie in a project. For a store or a remote server, that is the one that the command is given in."""
    try:
        project = place if isinstance(place, Project) else Project.find()
        round = project.round(name)
    except ConfigError:
        return None
    if round.has_gates:
        return round
    if earlier := project.last_gated(round):
        raise ConfigError(
            f"{earlier.name} has gates and {name} has none. Copy {earlier.directory / GATES_FILE}, and the files that "
            f"it names there, to {round.directory}; or pass --skip-gates to go on without gates."
        )
    return None


def _if_current_anyway(round: RoundFolder) -> str:
    project = Project(round.root)
    *earlier, newest = project.rounds(round.task)
    if not earlier or newest != round or project.promoted(round.task):
        return ""
    return (
        f"\nWarning: no round of {round.task} was promoted, so the next start serves the newest, which is this one. "
        f"To prevent that: roundserve promote {earlier[-1].name}"
    )
