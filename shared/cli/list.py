"""Show each round: whether it is current and built, its engine and its digest.

The digest is the archive's. Signed replies carry it as "model". An archive whose code is "older"
serves as well as ever; `roundserve build --repack` gives it today's. A round that is being tried
on live traffic has "shadow", or its share, under CURRENT.

Examples:
  roundserve list
  roundserve list sentiment --replaced --json
  roundserve list --store /srv/archives
"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..archive.record import Record
from ..build.freshness import has_older_code, why_stale
from ..errors import ArchiveError, ConfigError
from ..project.address import Address
from ..project.lock import Lock
from ..project.project import Project, RoundFolder
from ..project.store import describe_archive, describe_config
from ..project.trials import Trial, read_trials
from ..schema import suggestion
from ..terminal import printable, say, table
from ._arguments import add_management, home_of, remote_of

_COLUMNS = ("round", "current", "engine", "precision", "digest", "state", "model", "code")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="default: every task")
    parser.add_argument("--replaced", action="store_true", help="also the earlier builds of each round")
    parser.add_argument("--json", action="store_true", help="one JSON object a line, with whole digests")
    add_management(parser)


def run(arguments: Namespace) -> None:
    rows = _rows(arguments)
    if arguments.json:
        for row in rows:
            print(json.dumps(row))
        return
    print(table([[name.upper() for name in _COLUMNS], *map(_cells, rows)], figures=False))


def _rows(arguments: Namespace) -> list[dict[str, Any]]:
    server = remote_of(arguments)
    rows: list[dict[str, Any]] = []
    home = None if server else home_of(arguments)
    trials = read_trials(home.archives) if home else {}
    if isinstance(home, Project):
        for round in home.rounds(arguments.task):
            rows.append(_describe(home, round) | _trial_of(round.name, trials))
            for path in round.replaced_builds() if arguments.replaced else ():
                with suppress(ArchiveError, ConfigError):
                    rows.append(rows[-1] | {"current": False, "state": "replaced", "trial": None} | _of_archive(path))
        return rows
    if arguments.replaced:
        raise ConfigError("--replaced lists the earlier builds of a project; run it there")
    if home:
        server, rows = next(iter(Address.running(home)), None), home.describe()
        for row in rows:
            row |= _of_archive(home.archives / row["file"]) if "digest" in row else {}
    elif server:
        rows = server.stored() or [
            {"round": f"{task}/{version}"} for task in server.tasks() for version in sorted(server.loaded(task))
        ]
    tasks = {row["round"].partition("/")[0] for row in rows}
    if arguments.task and arguments.task not in tasks:
        raise ConfigError(f"the store has no task {arguments.task!r}; {suggestion(arguments.task, tasks)}")
    rows = [row for row in rows if arguments.task in (None, row["round"].partition("/")[0])]
    if server and (running := server.trials()) is not None:
        trials = {task: each for task, each in trials.items() if not server.loaded(task)} | running
    rows = [dict.fromkeys(_COLUMNS) | row | _trial_of(row["round"], trials) for row in rows]
    return [row | (_as_served(server, row) if server else {}) for row in rows]


def _trial_of(name: str, trials: dict[str, Trial]) -> dict[str, str | None]:
    return {"trial": next((each.role for each in trials.values() if each.name == name), None)}


def _as_served(server: Address, row: dict[str, Any]) -> dict[str, Any]:
    """A server of a read-only store may have another current round than the store has recorded."""
    task, version = row["round"].split("/")
    if not (loaded := server.loaded(task)):
        return {}
    found: dict[str, Any] = {"current": server.default(task) == version}
    if version in loaded:
        digest = loaded[version].get("digest", row.get("digest"))
        found["state"] = "served" if digest == row.get("digest") else f"served as {digest[:12]}"
    return found


def _describe(project: Project, round: RoundFolder) -> dict[str, Any]:
    """A faulty round gets its row too, and hides no other."""
    row: dict[str, Any] = dict.fromkeys(_COLUMNS) | {"round": round.name, "current": False}
    with suppress(ArchiveError, ConfigError):
        row |= _of_archive(round.archive)
    try:
        config, reason = round.config(), why_stale(round)
        row |= describe_config(config) if reason else {}
        row["state"] = "built" if reason is None else f"stale: {reason}" if round.archive.is_file() else reason
        if reason is None and (lock := Lock.find(round.directory)):
            row["state"] = "unlike its lock" if lock.digest != row["digest"] else "held" if lock.held else "built"
        row["current"] = project.current(round.task) == round
    except ConfigError as error:
        row["state"] = "faulty"
        say(printable(str(error)))
    return row


def _of_archive(path: Path) -> dict[str, Any]:
    return describe_archive(path) | {"code": "older" if has_older_code(Record.load(path)) else "current"}


def _cells(row: dict[str, Any]) -> list[str]:
    shown = row | {"current": "yes" if row["current"] else row["trial"], "digest": row["digest"] and row["digest"][:12]}
    return [shown[name] or "-" for name in _COLUMNS]
