"""A labelled file as numbers: the model's own logits for each distinct text, and the labels that are true of it."""

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...archive.protocol import RoundService
from ...archive.record import MAIN_PART, Record, amend_record
from ...errors import DataError
from ...local.service import open_service
from ...pipelines.activations import Doubles, FunctionName
from ...pipelines.metrics import counted
from ...pipelines.scorer import Graded, Scorer
from ...tables.columns import texts_in
from ...tables.rows import Row
from ...tables.table import Table
from ...terminal import printable
from ..score.running import batches, run
from ..score.tally import Tally

Flags: TypeAlias = NDArray[np.bool_]
Places: TypeAlias = NDArray[np.intp]

FOR_LOGITS = {"parameters": {"function_to_apply": "none"}}
"""Fields that get the model's own logits from an archive of any age, calibrated or not."""
_EVERY_TEXT = 1e9
_MOST_UNREADABLE = 0.02
"""Of the labels. SNLI marks nearly as many rows as undecided."""
_KEPT_ROWS = 16


@dataclass(frozen=True)
class Sample:
    """Both arrays have a row for each text, and a column for each of the round's labels."""

    labels: list[str]
    function: FunctionName
    logits: Doubles
    truth: Flags

    def __len__(self) -> int:
        return len(self.logits)

    def __getitem__(self, rows: Places) -> Self:
        return replace(self, logits=self.logits[rows], truth=self.truth[rows])


@dataclass(frozen=True)
class ScoredFile:
    sample: Sample
    first_rows: list[Row] = field(default_factory=list)
    """Those that the sample starts with."""
    warnings: list[str] = field(default_factory=list)


def open_exact(archive: Path) -> RoundService:
    """An int8-checked round decides as fp32 does, wherever its thresholds lie. So every text of it runs in fp32."""

    def doubt_everything(directory: Path) -> None:
        models = Record.load(directory).models
        if models[MAIN_PART].margin:
            amend_record(directory, models={MAIN_PART: asdict(replace(models[MAIN_PART], margin=_EVERY_TEXT))})

    return open_service(archive, amend=doubt_everything)


def score_file(service: RoundService, scorer: Scorer, table: Table) -> ScoredFile:
    """`scorer` was made with `FOR_LOGITS`. A text that comes again is no new evidence, so only its first row counts."""
    interface, tally, first_rows, repeats, disputes = service.record.interface, Tally(), list[Row](), 0, 0
    is_one_of, count = interface.function == "softmax", len(interface.labels)
    logits, truths = [], dict[tuple[str, ...], list[bool]]()
    for rows in batches(table, scorer, service.record.name):
        for row, result in zip(rows, run(service, scorer, rows), strict=True):
            tally.add(row, result)
            if not (result.prediction and result.verdict):
                continue
            outcome = result.verdict.outcome
            truth = [at == outcome[0] if is_one_of else bool(outcome[at]) for at in range(count)]
            key = tuple(" ".join(text.casefold().split()) for text in texts_in(row, scorer.columns))
            if key in truths:
                repeats, disputes = repeats + 1, disputes + (truths[key] != truth)
                continue
            truths[key] = truth
            logits.append(result.prediction.values)
            first_rows += [row] * (len(first_rows) < _KEPT_ROWS)
    _require_labels(tally, table)
    warnings = tally.warnings()
    if blank := tally.rows - tally.failed - tally.bad_labels - tally.outcomes.total():
        warnings.append(f"{counted(blank, 'row')} had no label, and did not count")
    if repeats:
        with_another = f", {disputes:,} of them with another label" if disputes else ""
        warnings.append(
            f"{counted(repeats, 'row')} repeated an earlier text{with_another}, and did not count. Nothing is promised "
            "about how often a text comes: one that is frequent and wrong can break a promise."
        )
    sample = Sample(
        interface.labels, "softmax" if is_one_of else "sigmoid", np.array(logits), np.array(list(truths.values()))
    )
    return ScoredFile(sample, first_rows, warnings)


def require_classes(scorer: Scorer, table: Table) -> None:
    if not scorer.labelled:
        raise DataError(f"{table.name} has no column of labels; call one 'label', or pass --label-column NAME")
    if isinstance(scorer, Graded):
        raise DataError(f"the labels in {table.name} are scores; a probability is calibrated on labels of 0 or 1")


def _require_labels(tally: Tally, table: Table) -> None:
    """Rows that are lost because of their label would bias all that is fitted."""
    if tally.bad_labels > _MOST_UNREADABLE * (tally.bad_labels + tally.outcomes.total()):
        raise DataError(
            printable(
                f"{table.name} has {counted(tally.bad_labels, 'row')} whose label cannot be read, too many to leave "
                f"out unasked. The first, on {tally.first_bad_label}. Correct them, or remove those rows."
            )
        )
    if not tally.outcomes:
        cause = f". The first, on {tally.first_failure}" if tally.failed else ""
        raise DataError(printable(f"{table.name} has no row with both a text and a label{cause}"))
