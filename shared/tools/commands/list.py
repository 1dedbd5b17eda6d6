"""Show each round: whether it is current and built, its engine and its digest.

The digest is the archive's. Signed replies carry it as "model". An archive whose code is "older"
serves as well as ever; `roundserve build --repack` gives it today's.

Examples:
  roundserve list
  roundserve list sentiment --replaced --json
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ...archive import Record
from ...config import RoundConfig
from ...errors import ArchiveError, ConfigError
from ..build.freshness import Built, has_older_code, why_stale
from ..lock import Lock
from ..project import Project, RoundFolder
from ..terminal import printable, say

_COLUMNS = ("round", "current", "engine", "precision", "digest", "state", "model", "code")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="default: every task")
    parser.add_argument("--replaced", action="store_true", help="also the earlier builds of each round")
    parser.add_argument("--json", action="store_true", help="one JSON object a line, with whole digests")


def run(arguments: Namespace) -> None:
    project = Project.find()
    rows = []
    for round in project.rounds(arguments.task):
        rows += [_describe(project, round), *(_replaced(round) if arguments.replaced else ())]
    if arguments.json:
        for row in rows:
            print(json.dumps(row))
        return
    table = [[name.upper() for name in _COLUMNS], *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        print("  ".join(map(str.ljust, cells, widths)).rstrip())


def _describe(project: Project, round: RoundFolder) -> dict[str, Any]:
    """A faulty round gets its row too, and hides no other."""
    row: dict[str, Any] = dict.fromkeys(_COLUMNS) | {"round": round.name, "current": False}
    with suppress(ArchiveError):
        row |= _of_archive(Record.load(round.archive))
    try:
        row |= _of_config(round.config())
        reason = why_stale(round)
        row["state"] = "built" if reason is None else f"stale: {reason}" if round.archive.is_file() else reason
        if reason is None and (lock := Lock.find(round.directory)):
            row["state"] = "unlike its lock" if lock.digest != row["digest"] else "held" if lock.held else "built"
        row["current"] = project.current(round.task) == round
    except ConfigError as error:
        row["state"] = "faulty"
        say(printable(str(error)))
    return row


def _replaced(round: RoundFolder) -> Iterator[dict[str, Any]]:
    for built in filter(None, (Built.find(round, path) for path in round.replaced_builds())):
        config = RoundConfig.from_json(built.settings)
        row = dict.fromkeys(_COLUMNS) | {"round": round.name, "current": False, "state": "replaced"}
        yield row | _of_archive(built.record) | _of_config(config)


def _of_archive(record: Record) -> dict[str, Any]:
    return {"digest": record.digest, "code": "older" if has_older_code(record) else "current"}


def _of_config(config: RoundConfig) -> dict[str, Any]:
    return {"engine": config.save_mode, "precision": config.precision, "model": config.model_name}


def _cells(row: dict[str, Any]) -> list[str]:
    shown = row | {"current": row["current"] and "yes", "digest": row["digest"] and row["digest"][:12]}
    return [printable(shown[name] or "-") for name in _COLUMNS]
