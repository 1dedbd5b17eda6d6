"""A gate's file, opened for one round and then run through it."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...archive.protocol import RoundService
from ...archive.record import Record
from ...errors import DataError
from ...pipelines import mode_named
from ...pipelines.metrics import counted
from ...pipelines.scorer import Columns, Verdict, as_text, one_line
from ...schema import suggestion
from ...tables.columns import named
from ...tables.rows import Row
from ..compare.comparison import require_alike
from ..inputs import open_table, scorer_for
from ..labels import Misfit, require_fit, with_own_labels
from ..marks import id_of, slice_of
from ..score.running import Result, batches, run
from .settings import Gate

_MOST_KINDS = 1000


@dataclass(frozen=True, eq=False)
class Case:
    """A row, and what the round made of it."""

    line: int
    kinds: tuple[str, ...]
    texts: list[str]
    got: str
    verdict: Verdict | None
    problem: str | None
    """Why there is no verdict."""
    before: Verdict | None
    """That of the current round."""
    id: str | None = None


class KindFloor(NamedTuple):
    key: str
    """Of the gate, which sets it."""
    least: float | None


class Suite:
    """Opening one refuses a file or a limit that does not fit the round, and scores nothing."""

    def __init__(self, gate: Gate, path: Path, record: Record, baseline: Record | None) -> None:
        self.gate, self._is_compared = gate, baseline is not None and gate.limits_falls
        if gate.request_fields.keys() - mode_named(record.mode).request_fields:
            raise DataError(f"'labels', 'template' and 'multi_label' are for zero_shot, and the mode is {record.mode}")
        flags = Columns(gate.text_column, gate.context_column, gate.label_column if gate.needs_labels else "")
        options = {"format": gate.format, "encoding": gate.encoding, "sheet": gate.sheet}
        self.table, columns = open_table(record.mode, path, flags, name=gate.file, **options)
        self.scorer = scorer_for(record, self.table, columns, gate.request_fields, gate.label_map)
        if gate.needs_labels and not self.scorer.labelled:
            raise DataError(f"no labels were found in {gate.file}; name their column with 'label_column'")
        try:
            require_fit(self.scorer, self.table, record)
        except Misfit as misfit:
            raise DataError(misfit.for_a_gate()) from None
        self.floors = with_own_labels(gate.floors, self.scorer, record.mode)
        self._id_column = named(self.table, gate.id_column, "'id_column'") if gate.id_column else None
        self._kind_columns = {named(self.table, gate.kind_column, "'kind_column'"): ""} if gate.kind_column else {}
        """Each with what goes before its values, in the names of their kinds."""
        for name in gate.slices:
            self._kind_columns.setdefault(column := named(self.table, name, "'slices'"), f"{column}=")
        self._spellings: dict[str, str] = {}
        self.kind_floors = self._find_kinds()
        """For each kind in the file."""
        if baseline and self._is_compared:
            self._check_baseline(baseline, record)

    def notes(self) -> list[str]:
        free = [repr(one_line(kind, 40)) for kind, floor in self.kind_floors.items() if floor.least is None]
        if not (free and self.gate.kinds):
            return []
        return [f"No floor is set for {counted(len(free), 'kind')}: {one_line(', '.join(free), 200)}"]

    def cases(self, service: RoundService, baseline: RoundService | None) -> Iterator[Case]:
        for rows in batches(self.table, self.scorer, f"{service.record.name} on {Path(self.gate.file).name}"):
            earlier = run(baseline, self.scorer, rows) if baseline and self._is_compared else [Result()] * len(rows)
            for row, result, before in zip(rows, run(service, self.scorer, rows), earlier, strict=True):
                yield self._case(row, result, before)

    def _case(self, row: Row, result: Result, before: Result) -> Case:
        columns = filter(None, (self.scorer.columns.context, self.scorer.columns.text))
        return Case(
            line=row.line,
            kinds=self._kinds_of(row),
            texts=[as_text(row.cells.get(column)) for column in columns],
            got=result.prediction.shown if result.prediction else "",
            verdict=result.verdict,
            problem=None if result.verdict else result.error or "it has no label",
            before=before.verdict,
            id=id_of(row, self._id_column),
        )

    def _kinds_of(self, row: Row) -> tuple[str, ...]:
        """As the file first spells them. A row must not slip past its kind's floor by a capital letter."""
        kinds = (prefix + slice_of(row, column) for column, prefix in self._kind_columns.items())
        return tuple(dict.fromkeys(self._spellings.setdefault(_plain(kind), kind) for kind in kinds))

    def _find_kinds(self) -> dict[str, KindFloor]:
        floors: dict[str, KindFloor] = {}
        for row in self.table if self._kind_columns else ():
            floors |= dict.fromkeys(self._kinds_of(row), KindFloor("min_kind_score", self.gate.min_kind_score))
            if len(floors) > _MOST_KINDS:
                columns = " with ".join(map(repr, self._kind_columns))
                raise DataError(f"{columns} has over {_MOST_KINDS:,} kinds; choose a coarser column")
        for name, least in self.gate.kinds.items():
            if (kind := self._spellings.get(_plain(name))) is None:
                raise DataError(f"'kinds' has {name!r}, and no row is of that kind; {suggestion(name, floors)}")
            if floors[kind].key == "kinds":
                raise DataError(f"'kinds' has {kind!r} twice; keep one")
            floors[kind] = KindFloor("kinds", least)
        return floors

    def _check_baseline(self, baseline: Record, record: Record) -> None:
        try:
            if baseline.mode != record.mode:
                raise DataError(f"its mode is {baseline.mode}")
            require_alike(self.scorer, baseline, record)
        except DataError as error:
            raise DataError(f"no fall from {baseline.name} can be measured: {error}") from None


def _plain(kind: str) -> str:
    return one_line(unicodedata.normalize("NFKC", kind)).casefold()
