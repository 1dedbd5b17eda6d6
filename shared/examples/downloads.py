"""Importing the playground's downloads, of any release."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import DataError, InvalidField
from ..project.project import TASK_NAME
from ..tables.json_lines import JsonLines
from ..tables.rows import Row
from ..tables.table import rereadable
from ..tables.text_file import TextFile
from . import labels, login_name
from .receipts import Receipts
from .records import ATTEMPTS, DOWNLOAD_FORMAT, Exchange, Filter
from .rows import attempt_key, row_of
from .store import ExampleStore

_ROUND = re.compile(rf"({TASK_NAME.pattern})/r([0-9]{{1,9}})")
_MOST_NAMED = 20


@dataclass
class Imported:
    lines: int = 0
    added: int = 0
    failed: list[str] = field(default_factory=list)
    """Each line whose signature failed, and why."""


def import_downloads(
    store: ExampleStore, names: Sequence[str], receipts: Receipts, *, author: str | None, encoding: str | None = None
) -> Imported:
    """All the files, or none if a line cannot be read. Without `author`, it is the line's or the login name."""
    result, problems = Imported(), []
    attempts: dict[tuple[str, int], Exchange] = {}
    for place, row in _rows(names, encoding):
        result.lines += 1
        try:
            exchange = _exchange(row, receipts, author or row.cells.get("author") or login_name())
            row_of(exchange)
        except (DataError, InvalidField) as error:
            problems.append(f"{place}: {error}")
            continue
        if fault := receipts.fault(exchange.task, exchange.round, exchange.request, exchange.reply):
            result.failed.append(f"{place}: {fault}")
        key, exchange = (attempt_key(exchange), exchange.round), replace(exchange, verified=fault is None)
        attempts[key] = _better(attempts.get(key, exchange), exchange)
    if problems:
        more = [f"and {len(problems) - _MOST_NAMED:,} more"] * (len(problems) > _MOST_NAMED)
        raise DataError("\n".join(["nothing was imported, because of these lines:", *problems[:_MOST_NAMED], *more]))
    result.added = store.save_all(attempts.values())
    for failed in store.stream(Filter(sources=ATTEMPTS, status="failed")):  # a forgery must not keep the true one out
        if (sound := attempts.get((attempt_key(failed), failed.round))) and sound.verified:
            store.save(sound)
            result.added += 1
    return result


def _better(earlier: Exchange, later: Exchange) -> Exchange:
    """A download has a line for each run of a text. The last one that verified counts, with the last label given."""
    if earlier.verified and not later.verified:
        return earlier
    return replace(later, label=earlier.label) if later.label is None else later


def _rows(names: Sequence[str], encoding: str | None) -> Iterator[tuple[str, Row]]:
    for name in names:
        with rereadable(name) as path:
            reader, row = JsonLines(TextFile(path, name, encoding)), None
            unit = reader.counts_in
            for row in reader:
                yield f"{name}, {unit} {row.line}", row
            if row is None:
                raise DataError(f"{name} has no rows")


def _exchange(row: Row, receipts: Receipts, author: str) -> Exchange:
    if row.problem:
        raise DataError(row.problem.partition(";")[0])
    cells = row.cells
    if not isinstance(format := cells.get("format", DOWNLOAD_FORMAT), int | float):
        raise DataError('its "format" is not a number; import the download as the playground wrote it')
    if format != DOWNLOAD_FORMAT:
        raise DataError(f"it has format {format}, and this reads {DOWNLOAD_FORMAT}; upgrade roundserve")
    request, reply = cells.get("request"), cells.get("reply")
    if not (isinstance(request, str | dict) and isinstance(reply, dict)):
        raise DataError('it lacks the "request" or the "reply" that a download of the playground has')
    if cells.get("source", "import") not in ATTEMPTS:
        raise DataError("it is recorded traffic, which as an attempt would outlive its retention time")
    if not (named := _ROUND.fullmatch(str(cells.get("round") or f"{reply.get('task')}/r{reply.get('round_id')}"))):
        raise DataError('its "round" is not a name such as sentiment/r1')
    task, round, now = named[1], int(named[2]), time.time()
    config, issued = receipts.config(task, round), reply.get("issued_at")
    return Exchange(
        task=task,
        round=round,
        mode=config.mode if config else cells.get("mode") or _mode_of(request, reply),
        source="import",
        request=request,
        reply=reply,
        author=author,
        label=cells.get("label"),
        created_at=issued if isinstance(issued, int | float) and 0 < issued < now else now,
    )


def _mode_of(request: Any, reply: Mapping[str, Any]) -> str:
    """For a round that is not here. The released playground kept attempts of these three modes."""
    if "start" in reply:
        return labels.QUESTIONS
    return "nli" if isinstance(request, dict) and request.get("context") else "sequence_classification"
