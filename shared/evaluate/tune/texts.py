"""The rows to tune on. They are held in memory only."""

import random
from contextlib import suppress

from ...build.samples import read_samples
from ...errors import BuildError, DataError
from ...pipelines.metrics import counted
from ...pipelines.scorer import Columns
from ...project.project import RoundFolder
from ...tables.columns import texts_in
from ...tables.table import Table
from ...terminal import printable, say


def draw_rows(round: RoundFolder, table: Table, columns: Columns, most: int) -> list[list[str]]:
    """The texts of up to `most` rows from all over the file, the same on every run, and in no order of length."""
    calibrated, chance = _calibration_texts(round), random.Random(0)
    drawn: list[list[str]] = []
    usable = known = 0
    for row in table:
        with suppress(DataError):
            texts = texts_in(row, columns)
            if calibrated.issuperset(texts):
                known += 1
                continue
            usable += 1
            drawn.insert(chance.randrange(usable), texts)
            del drawn[most:]
    source = "its 'sample_file'" if round.config().sample_file else "the built-in samples"
    why = f"{round.name} is calibrated on them ({source}), which would flatter the agreement"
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


def _calibration_texts(round: RoundFolder) -> set[str]:
    name = round.config().sample_file
    path = round.locate(name) if name else None
    found: set[str] = set()
    for pairs in (False, True):  # a round's models may read the file either way
        with suppress(BuildError):  # if they cannot, their build says so
            found.update(*read_samples(path, pairs=pairs))
    return found
