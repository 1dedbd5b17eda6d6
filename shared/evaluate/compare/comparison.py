"""Two rounds over the same rows. Only counts and the strongest examples are kept, so memory stays flat."""

import heapq
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ...archive.protocol import RoundService
from ...archive.record import MAIN_PART, Record
from ...errors import DataError
from ...pipelines.metrics import Outcome, as_arrays
from ...pipelines.scorer import Prediction, Scorer
from ...tables.columns import texts_in
from ...tables.rows import Row
from ...tables.table import Table
from ..evidence import Evidence
from ..marks import Marks, check_slices, id_of, slice_of
from ..score.running import Result, batches, run
from ..score.tally import Tally
from .intervals import paired_differences
from .speed import Sample, Speeds, time_in_turns

DRIFT_EDGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)
FIXED, BROKEN, CHANGED = "fixed", "broken", "changed"

_FEWEST_TO_TELL = 6
"""Five rows all go one way by chance more than once in twenty times, whatever the bootstrap says."""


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
    id: str | None = None


@dataclass
class Side:
    """One of the two rounds."""

    record: Record
    tally: Tally = field(default_factory=Tally)

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def engine(self) -> str:
        spec = self.record.models[MAIN_PART]
        return f"{spec.engine} {spec.precision}"


@dataclass
class Group:
    """All the rows, or one slice."""

    rows: int = 0
    """Those that both rounds answered. Only these are measured."""
    failed: int = 0
    """The others."""
    unjudged: int = 0
    """Rows that have a label and no verdict: they failed, or the label cannot be read."""
    changed: int = 0
    pairs: Counter[Outcome] = field(default_factory=Counter)
    """Each labelled row's outcome in the baseline, followed by its outcome in the candidate."""
    net_mistakes: int = 0
    """How many more rows the candidate has wrong than the baseline."""

    @property
    def of_answers(self) -> Evidence:
        return Evidence(self.rows + self.failed, self.rows, self.failed)

    @property
    def of_labels(self) -> Evidence:
        return Evidence(self.rows + self.failed, self.pairs.total(), self.unjudged)

    def outcomes(self, side: int) -> Counter[Outcome]:
        """The baseline's, for 0, or the candidate's."""
        outcomes: Counter[Outcome] = Counter()
        for pair, count in self.pairs.items():
            half = len(pair) // 2
            outcomes[pair[half:] if side else pair[:half]] += count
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
        self, baseline: Record, candidate: Record, scorer: Scorer, *, examples: int, slice_column: str | None = None
    ) -> None:
        require_alike(scorer, baseline, candidate)
        self.sides = Side(baseline), Side(candidate)
        self.scorer, self.marks = scorer, Marks((slice_column,) if slice_column else ())
        self.speeds: Speeds | None = None
        self.whole = Group()
        self.slices: defaultdict[tuple[str, str], Group] = defaultdict(Group)
        """By column and value."""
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
        groups = [self.whole, *(self.slices[column, slice_of(row, column)] for column in self.marks.slices)]
        has_label = bool(row.problem) or self.scorer.label_in(row.cells) is not None
        for group in groups:
            group.failed += not (first.prediction and second.prediction)
            group.unjudged += has_label and not ((first.verdict and second.verdict) or first.is_moot)
        if not (first.prediction and second.prediction):
            self.lost += first.prediction is not None
            return
        changed = self.scorer.changed(first.prediction, second.prediction)
        drift = self._add_drift(first.prediction, second.prediction, changed)
        for group in groups:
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
            shown = first.prediction.shown, second.prediction.shown
            heapq.heappush(kept, Example(drift, row.line, texts, truth, *shown, id_of(row, self.marks.id)))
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

    def _check_slices(self, slices: Iterable[tuple[str, str]]) -> None:
        for column in self.marks.slices:
            check_slices(column, [value for own, value in slices if own == column])


class Comparison(Changes):
    """Runs both rounds on a file, and then times them on a sample of it."""

    def __init__(
        self, baseline: RoundService, candidate: RoundService, scorer: Scorer, *, marks: Marks, examples: int
    ) -> None:
        super().__init__(baseline.record, candidate.record, scorer, examples=examples)
        self.marks = marks
        self._runners = [partial(run, service, scorer) for service in (baseline, candidate)]
        self._seconds = [0.0, 0.0]

    def run(self, table: Table) -> None:
        sample = Sample()
        for rows in batches(table, self.scorer, " and ".join(side.name for side in self.sides)):
            for row, first, second in zip(rows, self._results(0, rows), self._results(1, rows), strict=True):
                self._add(row, first, second)
                if first.prediction and second.prediction:
                    sample.add(row)
        if not self.whole.rows:
            failure = self.sides[0].tally.first_failure or self.sides[1].tally.first_failure
            raise DataError(f"no row of {table.name} could be scored by both rounds. On {failure}")
        self.speeds = time_in_turns(self._runners, sample.shuffled(), max(self._seconds) / self.whole.rows)

    def _results(self, side: int, rows: list[Row]) -> list[Result]:
        since = time.perf_counter()
        results = self._runners[side](rows)
        self._seconds[side] += time.perf_counter() - since
        for row, result in zip(rows, results, strict=True):
            self.sides[side].tally.add(row, result)
        return results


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
