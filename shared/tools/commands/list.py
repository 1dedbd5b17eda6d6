"""Show each round: whether it is current and built, its engine and its digest.

The digest is the archive's. Signed replies carry it as "model".

Examples:
  roundserve list
  roundserve list sentiment --json
"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from ...archive import Record
from ...errors import ArchiveError, ConfigError
from ..build.freshness import why_stale
from ..project import Project, RoundFolder
from ..terminal import printable, say

_COLUMNS = ("round", "current", "engine", "precision", "digest", "state", "model")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="default: every task")
    parser.add_argument("--json", action="store_true", help="one JSON object a line, with whole digests")


def run(arguments: Namespace) -> None:
    project = Project.find()
    rows = [_describe(project, round) for round in project.rounds(arguments.task)]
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
        row["digest"] = Record.load(round.archive).digest
    try:
        config = round.config()
        row |= {"engine": config.save_mode, "precision": config.precision, "model": config.model_name}
        reason = why_stale(round)
        row["state"] = "built" if reason is None else f"stale: {reason}" if round.archive.is_file() else reason
        row["current"] = project.current(round.task) == round
    except ConfigError as error:
        row["state"] = "faulty"
        say(printable(str(error)))
    return row


def _cells(row: dict[str, Any]) -> list[str]:
    shown = row | {"current": row["current"] and "yes", "digest": row["digest"] and row["digest"][:12]}
    return [printable(shown[name] or "-") for name in _COLUMNS]
