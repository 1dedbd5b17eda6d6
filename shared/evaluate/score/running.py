"""Rows through a round, a batch at a time. Each row is the request that a client would send."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from tqdm import tqdm

from ...archive.protocol import RoundService, Route
from ...errors import DataError, RequestError
from ...pipelines.scorer import NothingToJudge, Prediction, Scorer, Verdict, as_text
from ...tables.columns import texts_in
from ...tables.rows import Row
from ...tables.table import Table

# Enough for the engine to put like lengths together, and little enough to redo after an interruption.
_BATCH_ROWS = 256
_BATCH_CHARACTERS = 50_000


@dataclass(frozen=True)
class Result:
    prediction: Prediction | None = None
    verdict: Verdict | None = None
    error: str | None = None
    """Why there is no prediction or, if there is one, why the label could not be read."""
    is_moot: bool = False
    """Whether the error is only that the label leaves nothing to judge."""


def batches(table: Table, scorer: Scorer, description: str, *, skip: int = 0) -> Iterator[list[Row]]:
    """The rows after the first `skip`, with a progress bar."""
    batch: list[Row] = []
    characters = 0
    columns = list(filter(None, (scorer.columns.context, scorer.columns.text)))
    redraw_seconds = 0.1 if sys.stderr.isatty() else 30
    with tqdm(desc=description, total=table.size, initial=skip, unit=" rows", mininterval=redraw_seconds) as bar:
        for row in islice(table, skip, None):
            batch.append(row)
            characters += sum(len(as_text(row.cells.get(column))) for column in columns)
            if len(batch) == _BATCH_ROWS or characters >= _BATCH_CHARACTERS:
                yield batch
                bar.update(len(batch))
                batch, characters = [], 0
        if batch:
            yield batch
            bar.update(len(batch))


def run(service: RoundService, scorer: Scorer, rows: Sequence[Row]) -> list[Result]:
    results: dict[int, Result] = {}
    jobs = {}
    for index, row in enumerate(rows):
        try:
            jobs[index] = service.parse(scorer.request_for(texts_in(row, scorer.columns), row.cells), Route())
        except (DataError, RequestError) as error:
            results[index] = Result(error=str(error))
    try:
        replies = service.run(list(jobs.values()))
    except RequestError as error:  # find the row at fault, and spare the others
        return [Result(error=str(error))] if len(rows) == 1 else [run(service, scorer, [row])[0] for row in rows]
    for index, reply in zip(jobs, replies, strict=True):
        results[index] = _judged(scorer, rows[index], scorer.read(reply))
    return [results[index] for index in range(len(rows))]


def _judged(scorer: Scorer, row: Row, prediction: Prediction) -> Result:
    label = scorer.label_in(row.cells)
    try:
        return Result(prediction, None if label is None else scorer.judge(label, prediction))
    except DataError as error:
        return Result(prediction, error=str(error), is_moot=isinstance(error, NothingToJudge))
