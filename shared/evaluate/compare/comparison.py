"""Two rounds over the same rows. Only counts and the strongest examples are kept, so memory stays flat."""

import heapq
import statistics
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sized
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from ...archive.protocol import RoundService
from ...archive.record import MAIN_PART, Record
from ...errors import DataError
from ...pipelines.metrics import Outcome, as_arrays
from ...pipelines.scorer import Prediction, Scorer, as_text
from ...tables.columns import texts_in
from ...tables.rows import Row
from ...tables.table import Table
from ..score.running import Result, batches, run
from ..score.tally import Tally
from .intervals import paired_differences

DRIFT_EDGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
FIXED, BROKEN, CHANGED = "fixed", "broken", "changed"

_FEWEST_TO_TELL = 6
"""Five rows all go one way by chance more than once in twenty times, whatever the bootstrap says."""
_MOST_SLICES = 100
_ROWS_TIMED_ALONE = 20
_SETTLE_SECONDS = 0.1
"""A round's idle threads spin for a while, and would slow the round that is timed next."""


class Difference(NamedTuple):
    metric: str
    before: float
    after: float
    low: float
    high: float
    differing: int
    """How many rows have another outcome in the candidate."""

    @property
    def change(self) -> float:
        return self.after - self.before

    @property
    def tone(self) -> str:
        """``good`` or ``bad`` if the change is beyond chance, else empty."""
        if self.differing < _FEWEST_TO_TELL:
            return ""
        return "good" if self.low > 0 else "bad" if self.high < 0 else ""


class Example(NamedTuple):
    drift: float
    line: int
    texts: list[str]
    truth: str
    before: str
    after: str


@dataclass
class Side:
    """One of the two rounds."""

    record: Record
    tally: Tally = field(default_factory=Tally)
    seconds: float = 0.0
    seconds_alone: list[float] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def engine(self) -> str:
        spec = self.record.models[MAIN_PART]
        return f"{spec.engine} {spec.precision}"

    @property
    def rows_a_second(self) -> float:
        return (self.tally.rows - self.tally.failed) / self.seconds

    @property
    def milliseconds_alone(self) -> float:
        return 1000 * statistics.median(self.seconds_alone)


@dataclass
class Group:
    """Rows that both rounds answered: all of them, or one slice."""

    rows: int = 0
    changed: int = 0
    pairs: Counter[Outcome] = field(default_factory=Counter)
    """Each labelled row's outcome in the baseline, followed by its outcome in the candidate."""
    net_mistakes: int = 0
    """How many more rows the candidate has wrong than the baseline."""

    def candidate_outcomes(self) -> Counter[Outcome]:
        outcomes: Counter[Outcome] = Counter()
        for pair, count in self.pairs.items():
            outcomes[pair[len(pair) // 2 :]] += count
        return outcomes

    def differences(self, scorer: Scorer) -> list[Difference]:
        if not self.pairs:
            return []
        outcomes, counts = as_arrays(self.pairs)
        half = outcomes.shape[1] // 2
        before, after = scorer.measure(outcomes[:, :half], counts), scorer.measure(outcomes[:, half:], counts)
        intervals = paired_differences(scorer.measure, self.pairs)
        differing = sum(count for pair, count in self.pairs.items() if pair[:half] != pair[half:])
        return [Difference(name, before[name], after[name], *intervals[name], differing) for name in before]


class Changes:
    """What the two rounds' results add up to. A subclass has the rows."""

    def __init__(
        self, baseline: Record, candidate: Record, scorer: Scorer, *, slice_column: str | None, examples: int
    ) -> None:
        require_alike(scorer, baseline, candidate)
        self.sides = Side(baseline), Side(candidate)
        self.scorer, self.slice_column = scorer, slice_column
        self.whole = Group()
        self.slices: defaultdict[str, Group] = defaultdict(Group)
        self.lost = 0
        """Rows that only the baseline could answer."""
        self.kinds: Counter[str] = Counter()
        self.drift_sum = self.drift_most = 0.0
        self.drift_bins = [0] * (len(DRIFT_EDGES) + 1)
        self.points: set[tuple[float, float, bool]] = set()
        """What the scorer plots of each round, to two decimals, and whether the answer changed."""
        self._plottable = scorer.plotted_name is not None and all(
            each.interface.function != "none" for each in (baseline, candidate)
        )
        self._examples: dict[str, list[Example]] = {BROKEN: [], FIXED: [], CHANGED: []}
        self._most_examples = examples

    def examples(self) -> dict[str, list[Example]]:
        """By kind; the rows on which the rounds differ most come first."""
        return {kind: sorted(kept, key=lambda each: (-each.drift, each.line)) for kind, kept in self._examples.items()}

    def _add(self, row: Row, first: Result, second: Result) -> None:
        if not (first.prediction and second.prediction):
            self.lost += first.prediction is not None
            return
        changed = self.scorer.changed(first.prediction, second.prediction)
        drift = self._add_drift(first.prediction, second.prediction, changed)
        for group in (self.whole, self.slices[self._slice_of(row)]) if self.slice_column else (self.whole,):
            group.rows += 1
            group.changed += changed
            if first.verdict and second.verdict:
                group.pairs[first.verdict.outcome + second.verdict.outcome] += 1
                group.net_mistakes += bool(second.verdict.is_mistake) - bool(first.verdict.is_mistake)
        if changed:
            kind = _kind_of_change(first, second)
            self.kinds[kind] += 1
            truth = first.verdict.truth if first.verdict else ""
            texts = texts_in(row, self.scorer.columns)
            kept = self._examples[kind]
            heapq.heappush(
                kept, Example(drift, row.line, texts, truth, first.prediction.shown, second.prediction.shown)
            )
            if len(kept) > self._most_examples:
                heapq.heappop(kept)

    def _add_drift(self, first: Prediction, second: Prediction, changed: bool) -> float:
        drift = self.scorer.drift(first, second)
        self.drift_sum += drift
        self.drift_most = max(self.drift_most, drift)
        self.drift_bins[bisect_right(DRIFT_EDGES, drift)] += 1
        if self._plottable:
            before, after = self.scorer.plotted(first, second)
            self.points.add((round(before, 2), round(after, 2), changed))
        return drift

    def _slice_of(self, row: Row) -> str:
        return slice_of(row, self.slice_column or "")

    def _check_slices(self, values: Sized) -> None:
        if len(values) > _MOST_SLICES:
            raise DataError(f"--slice: {self.slice_column!r} has over {_MOST_SLICES} values; choose a coarser one")


class Comparison(Changes):
    """Runs both rounds on a file, and times them."""

    def __init__(
        self,
        baseline: RoundService,
        candidate: RoundService,
        scorer: Scorer,
        *,
        slice_column: str | None,
        examples: int,
    ) -> None:
        super().__init__(baseline.record, candidate.record, scorer, slice_column=slice_column, examples=examples)
        self._running = list(zip(self.sides, (baseline, candidate), strict=True))

    def run(self, table: Table) -> None:
        values = set()
        for row in table if self.slice_column else ():
            values.add(self._slice_of(row))
            self._check_slices(values)
        for number, rows in enumerate(batches(table, self.scorer, " and ".join(side.name for side in self.sides))):
            order = -1 if number % 2 else 1  # taking turns to go first, so that neither has the warmer cache
            before, after = [self._timed(*each, rows) for each in self._running[::order]][::order]
            for row, first, second in zip(rows, before, after, strict=True):
                self._add(row, first, second)
            answered = (row for row, a, b in zip(rows, before, after, strict=True) if a.prediction and b.prediction)
            self._time_alone(list(islice(answered, _ROWS_TIMED_ALONE - len(self.sides[0].seconds_alone))))
        if not self.whole.rows:
            failure = self.sides[0].tally.first_failure or self.sides[1].tally.first_failure
            raise DataError(f"no row of {table.name} could be scored by both rounds. On {failure}")

    def _timed(self, side: Side, service: RoundService, rows: list[Row]) -> list[Result]:
        since = time.perf_counter()
        results = run(service, self.scorer, rows)
        side.seconds += time.perf_counter() - since
        for row, result in zip(rows, results, strict=True):
            side.tally.add(row, result)
        return results

    def _time_alone(self, rows: list[Row]) -> None:
        for side, service in self._running if rows else ():
            time.sleep(_SETTLE_SECONDS)
            for row in rows:
                since = time.perf_counter()
                run(service, self.scorer, [row])
                side.seconds_alone.append(time.perf_counter() - since)


def slice_of(row: Row, column: str) -> str:
    return as_text(row.cells.get(column)).strip() or "(empty)"


def _kind_of_change(first: Result, second: Result) -> str:
    before, after = (result.verdict.merit if result.verdict else None for result in (first, second))
    if before is None or after is None or before == after:
        return CHANGED
    return FIXED if after > before else BROKEN


def require_alike(scorer: Scorer, *records: Record) -> None:
    if "candidate_labels" in scorer.fields:  # both rounds are asked about those
        return
    names, (first, second) = " and ".join(each.name for each in records), (each.interface for each in records)
    spellings = [sorted(map(str.casefold, scorer.as_own(each.labels))) for each in (first, second)]
    if spellings[0] != spellings[1]:
        raise DataError(
            f"{names} have different labels, {first.labels} and {second.labels}; "
            "if one was renamed, say which is which with --label-map, or else score each alone"
        )
    if first.decides_each_label != second.decides_each_label:
        raise DataError(f"only one of {names} passes or fails each label by itself; score each alone")
