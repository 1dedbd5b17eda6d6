"""Make a round current, on the running server and across restarts.

The round is built if needed, loaded if needed, and must answer a real request first. With no
server running, it answers in this process. If its folder has a gates.json, it must pass those
gates too, or the exit status is 3. A change of mode, labels, vector width or signature scheme
would break callers, and needs --allow-breaking. If a check fails, nothing changes. `roundserve
history` shows each promotion, and `roundserve rollback` undoes the last.

With --shadow or --share, the round is only tried on live traffic, after the same checks. That
needs the FastAPI or Ray backend. --end-trial undoes either, and so does any full promotion.

Examples:
  roundserve promote sentiment/r2 --reason "retrained on March"
  roundserve promote sentiment/r2 --shadow
  roundserve promote sentiment/r2 --share 10%
  roundserve promote sentiment --end-trial
  roundserve promote sentiment/r1 --as-built
  roundserve promote sentiment/r2 --digest 3f9c0a17be42
  roundserve promote sentiment/r2 --store /srv/archives
"""

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..errors import ConfigError
from ..lifecycle import trial
from ..lifecycle.journal import Gates, Intent
from ..lifecycle.promotion import promote, promote_remotely
from ..project.address import Address
from ..project.project import GATES_FILE, TASK_NAME, Project, RoundFolder
from ..project.store import Home
from ..project.trials import OTHER_BACKENDS, RETENTION, read_trials
from ..server.traffic.recorder import what_is_stored
from ..terminal import say
from ._arguments import add_management, home_of, remote_of
from ._durations import add_retention
from ._gates import PAST_A_LIMIT, add_all_rows
from ._reasons import add_reason
from ._shares import share_of_traffic


class _Refused(Exception):
    """The round fails a gate, and the results have been shown."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK/rN")
    parser.add_argument("--as-built", action="store_true", help="take the archive as it is, even if it is stale")
    parser.add_argument("--reload", action="store_true", help="load it anew, beside the build that a server runs")
    parser.add_argument("--digest", metavar="D", help="go back to the replaced build that has it; implies --reload")
    parser.add_argument("--skip-gates", action="store_true", help="promote it without running its gates")
    parser.add_argument("--allow-breaking", action="store_true", help="go on even if callers would break")
    add_reason(parser)
    add_all_rows(parser)
    add_management(parser)
    group = parser.add_argument_group("a trial on live traffic")
    kind = group.add_mutually_exclusive_group()
    kind.add_argument(
        "--shadow", action="store_true", help="also run the task's requests on it, and store both replies"
    )
    kind.add_argument("--share", type=share_of_traffic, metavar="X", help="let it answer this part of them: 10%%")
    kind.add_argument("--end-trial", action="store_true", help="undo either; the task's name is enough")
    add_retention(group, "a shadow's requests and replies")


def run(arguments: Namespace) -> int:
    name = arguments.round.strip("/").removeprefix("tasks/")
    if arguments.retention and not arguments.shadow:
        raise ConfigError("--retention is for --shadow, which stores requests; for a share, use `serve --record`")
    place = remote_of(arguments) or home_of(arguments, changes=True)
    _check_name(name, place, needs_round=not arguments.end_trial)
    act = _end_trial if arguments.end_trial else _try if arguments.shadow or arguments.share else _promote
    try:
        act(arguments, name, place)
    except _Refused as more:
        say(f"{name} fails its gates, so nothing has changed. To promote it all the same, pass --skip-gates.{more}")
        return PAST_A_LIMIT
    return 0


def _check_name(name: str, place: Home | Address, *, needs_round: bool) -> None:
    if isinstance(place, Address):
        if not re.fullmatch(rf"{TASK_NAME.pattern}(/r[0-9]+){'' if needs_round else '?'}", name):
            raise ConfigError(f"name the round to promote as TASK/rN, not {name!r}")
    elif needs_round and "/" not in name:
        raise ConfigError(f"name the round to promote: {', '.join(each.name for each in place.rounds(name))}")


def _options(arguments: Namespace, name: str, place: Home | Address) -> dict[str, Any]:
    intent = Intent(
        reason=arguments.reason,
        allows_breaking=arguments.allow_breaking,
        gates=_gates(arguments, name, place),
        skips_gates=arguments.skip_gates,
    )
    options = {"reload": arguments.reload, "digest": arguments.digest, "intent": intent}
    return (
        options if isinstance(place, Address) else options | {"as_built": arguments.as_built or bool(arguments.store)}
    )


def _promote(arguments: Namespace, name: str, place: Home | Address) -> None:
    options, task = _options(arguments, name, place), name.partition("/")[0]
    if isinstance(place, Address):
        ended = (place.trials() or {}).get(task)
        servers, lasts = [place], promote_remotely(place, name, **options)
    else:
        ended = read_trials(place.archives).get(task)
        servers, lasts = promote(place, name, **options)
    print(f"{name} is current {where(servers, lasts)}")
    if ended:
        say(f"The trial of {ended.name} has ended")


def _try(arguments: Namespace, name: str, place: Home | Address) -> None:
    terms, options = trial.Terms(arguments.share, arguments.retention or RETENTION), _options(arguments, name, place)
    if isinstance(place, Address):
        done = trial.begin_remotely(place, name, terms, **options)
    else:
        done = trial.begin(place, name, terms, **options)
    task = done.trial.task
    print(f"{done.trial} {where(done.servers, done.is_recorded)}")
    if not done.servers:
        say(f"No server has {task} now. TorchServe, the default, cannot run a trial; {OTHER_BACKENDS}.")
    if arguments.shadow:
        say(what_is_stored(terms.retention))
        say(f"To see how the two differ: roundserve compare {task}/{done.trial.baseline} {name}")
    say(f"To undo it: roundserve promote {task} --end-trial")


def _end_trial(arguments: Namespace, name: str, place: Home | Address) -> None:
    done = (
        trial.end_remotely(place, name, arguments.reason)
        if isinstance(place, Address)
        else trial.end(place, name, arguments.reason)
    )
    print(f"The trial of {done.trial.name} has ended {where(done.servers, done.is_recorded)}")


def where(servers: list[Address], lasts: bool) -> str:
    where = f"on {', '.join(each.url for each in servers)} " if servers else ""
    return where + (f"{'and ' * bool(servers)}from the next start" if lasts else "only until it restarts")


def _gates(arguments: Namespace, name: str, place: Home | Address) -> Gates | None:
    """What holds an archive, or the one that has a digest, to the round's gates. None if there are none to run."""
    if arguments.skip_gates:
        say(f"Skipping the gates of {name}")
        return None
    if not (round := _gated_round(place, name)):
        return None
    from ..evaluate.gates.keeper import Keeper  # a store's host may lack the tools that build

    keeper = Keeper(round, place, is_going_back=bool(arguments.digest))

    def check(offer: Path | str | None) -> list[dict[str, Any]]:
        results = keeper.run(offer if isinstance(offer, Path) else keeper.own_copy(offer))
        say(results.as_text(all_rows=arguments.all_rows))
        if not results.passed:
            raise _Refused(_if_current_anyway(round) if isinstance(place, Project) else "")
        return [_without_texts(each.as_json()) for each in results.gates]

    return check


def _without_texts(gate: dict[str, Any]) -> dict[str, Any]:
    """For the history. Rows, notes and messages may quote the file."""
    checks = [
        {key: each[key] for key in ("key", "kind", "label", "value", "limit", "passed")} for each in gate["checks"]
    ]
    return {key: gate[key] for key in ("file", "sha256", "rows", "passed")} | {"checks": checks}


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
