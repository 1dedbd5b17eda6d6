"""The rows to tune on. They are held in memory only."""

import json
import random
from collections.abc import Iterable
from contextlib import suppress

from ...archive.protocol import Request
from ...build.samples import inputs_in, read_samples
from ...errors import BuildError, DataError
from ...pipelines.metrics import counted
from ...pipelines.scorer import Columns, Scorer
from ...project.project import RoundFolder
from ...tables.columns import texts_in
from ...tables.rows import Row
from ...tables.table import Table
from ...terminal import printable, say


def draw_rows(round: RoundFolder, table: Table, columns: Columns, most: int) -> list[Row]:
    """Up to `most` rows from all over the file, the same on every run, and in no order of length."""
    calibrated, chance = _calibration_texts(round), random.Random(0)
    drawn: list[Row] = []
    usable = known = 0
    for row in table:
        with suppress(DataError):
            if (inputs := inputs_in(row, columns)) and all(map(calibrated.issuperset, inputs)):
                known += 1
                continue
            usable += 1
            drawn.insert(chance.randrange(usable), row)
            del drawn[most:]
    source = "its 'sample_file'" if round.config().sample_file else "the built-in samples"
    why = f"{round.name} fits its rounding to them ({source}), which would flatter the agreement"
    if not drawn:
        raise DataError(
            f"{table.name} has no texts to tune on: {why}. Give other texts."
            if known
            else f"{table.name} has no row with a text"
        )
    if known:
        say(f"Leaving out the texts of {counted(known, 'row')}: {why}")
    if unreadable := table.size - usable - known:
        say(f"Leaving out {counted(unreadable, 'row')} with no text")
    say(printable(f"Tuning on {len(drawn):,} of the {counted(table.size, 'row')} in {table.name}"))
    return drawn


def requests_for(scorer: Scorer, rows: Iterable[Row]) -> list[Request]:
    """What `score` would send."""
    bodies, problems = [], []
    for row in rows:
        try:
            bodies.append(scorer.request_for(texts_in(row, scorer.columns), row.cells))
        except DataError as error:
            problems.append(error)
    if not bodies:
        raise problems[0]
    if problems:
        say(printable(f"Leaving out {counted(len(problems), 'row')}: {problems[0]}"))
    return [Request(json.dumps(body).encode()) for body in bodies]


def _calibration_texts(round: RoundFolder) -> set[str]:
    name = round.config().sample_file
    path = round.locate(name) if name else None
    found: set[str] = set()
    for pairs in (False, True):  # a round's models may read the file either way
        with suppress(BuildError):  # if they cannot, their build says so
            found.update(*read_samples(path, pairs=pairs))
    return found
