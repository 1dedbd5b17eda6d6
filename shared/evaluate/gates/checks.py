"""A gate's limits, held against the cases of its file."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

from ...errors import DataError
from ...pipelines.metrics import Outcome, as_arrays, counted
from ...pipelines.scorer import Verdict, folded, one_line
from ...schema import suggestion
from ..compare.floors import ROUNDING, Floor
from ..evidence import Evidence
from .suite import Case, Suite


@dataclass(frozen=True, kw_only=True)
class Check:
    """One limit, over the whole file or one kind."""

    key: str
    """Of the gate, which sets the limit."""
    kind: str | None = None
    label: str | None = None
    value: float
    limit: float
    passed: bool
    words: str
    cases: list[Case]
    """Those that count against the limit."""


@dataclass
class _Marks:
    """One round's verdicts on some rows."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    mistakes: int = 0
    is_flawless: bool = True

    def add(self, verdict: Verdict) -> None:
        self.outcomes[verdict.outcome] += 1
        self.mistakes += bool(verdict.is_mistake)
        self.is_flawless &= verdict.is_mistake is not None and not verdict.is_mistake


@dataclass
class _Group:
    """The whole file or one kind. Only the mistakes are kept."""

    marks: _Marks = field(default_factory=_Marks)
    before: _Marks = field(default_factory=_Marks)
    after: _Marks = field(default_factory=_Marks)
    """With `before`, on the rows that both rounds answer."""
    mistakes: list[Case] = field(default_factory=list)
    broken: list[Case] = field(default_factory=list)

    def add(self, case: Case, verdict: Verdict) -> None:
        self.marks.add(verdict)
        if verdict.is_mistake:
            self.mistakes.append(case)
        if case.before:
            self.before.add(case.before)
            self.after.add(verdict)
            if (verdict.merit or 0) < (case.before.merit or 0):
                self.broken.append(case)


class Checks:
    """A limit that cannot be checked is never met."""

    def __init__(self, suite: Suite, cases: Iterable[Case], baseline: str | None) -> None:
        """`baseline` names the current round, if falls from it were measured."""
        self._suite, self._baseline = suite, baseline
        self._whole, self._unjudged = _Group(), []
        self._kinds: defaultdict[str, _Group] = defaultdict(_Group)
        for case in cases:
            if case.verdict is None:
                self._unjudged.append(case)
                continue
            self._whole.add(case, case.verdict)
            for kind in case.kinds:
                self._kinds[kind].add(case, case.verdict)

    def __iter__(self) -> Iterator[Check]:
        gate = self._suite.gate
        if unjudged := self._unjudged:
            words = f"{counted(len(unjudged), 'row')} cannot be judged, and every row of a gate must be"
            yield Check(key="file", value=len(unjudged), limit=0, passed=False, words=words, cases=unjudged)
        if not self._whole.marks.outcomes:
            return
        metric = self._metric()
        if gate.min_score is not None:
            yield self._floor("min_score", gate.min_score, metric, None)
        if self._baseline and gate.max_regression is not None:
            yield self._fall("max_regression", gate.max_regression, metric, None)
        yield from map(self._label_floor, self._suite.floors)
        for kind in self._kinds:
            key, least = self._suite.kind_floors[kind]
            if least is not None:
                yield self._floor(key, least, metric, kind)
            if self._baseline and gate.max_kind_regression is not None:
                yield self._fall("max_kind_regression", gate.max_kind_regression, metric, kind)

    def _metric(self) -> str:
        names = list(self._suite.scorer.measure(*as_arrays(self._whole.marks.outcomes)))
        wanted = self._suite.gate.metric or names[0]
        if found := next((name for name in names if folded(name) == folded(wanted)), None):
            return found
        raise DataError(f"'metric' cannot be {wanted!r}; {suggestion(wanted, names)}")

    def _score(self, marks: _Marks, metric: str) -> float:
        if not marks.outcomes:
            return math.nan
        # Where there is nothing to find, F1 is 0 even with no false alarm.
        return 1.0 if marks.is_flawless else self._suite.scorer.measure(*as_arrays(marks.outcomes))[metric]

    def _floor(self, key: str, least: float, metric: str, kind: str | None) -> Check:
        group = self._whole if kind is None else self._kinds[kind]
        value, name = self._score(group.marks, metric), _name(metric, kind)
        words = f"{name} is {value:.4f} on {counted(group.marks.outcomes.total(), 'row')}; the floor is {least:g}"
        if math.isnan(value):
            words = f"{name} cannot be checked: the labels or the predictions never vary"
        passed = value >= least - ROUNDING
        return Check(key=key, kind=kind, value=value, limit=least, passed=passed, words=words, cases=group.mistakes)

    def _fall(self, key: str, most: float, metric: str, kind: str | None) -> Check:
        group = self._whole if kind is None else self._kinds[kind]
        before, after, name = self._score(group.before, metric), self._score(group.after, metric), _name(metric, kind)
        words = f"{name} goes from {before:.4f} in {self._baseline} to {after:.4f}; it may fall by {most:g}"
        rows, shared, fall = group.marks.outcomes.total(), group.before.outcomes.total(), before - after
        if Evidence(rows, shared, rows - shared).shortage():
            fall, cause = math.nan, f"it can score {f'only {shared:,} of {rows:,} rows' if shared else 'no row'}"
            words = f"{name} cannot be held against {self._baseline}: {cause}"
        elif math.isnan(fall):
            words = f"{name} cannot be held against {self._baseline}: the labels or the predictions never vary"
        elif before == after == 0:  # with nothing to find, F1 stays 0 however many false alarms are added
            fall = (group.after.mistakes - group.before.mistakes) / group.after.outcomes.total()
            wrong = f"{group.before.mistakes:,} to {group.after.mistakes:,} of {group.after.outcomes.total():,}"
            words = f"{name} is 0, and the wrong rows go from {wrong}; their share may rise by {most:g}"
        passed = fall <= most + ROUNDING
        return Check(key=key, kind=kind, value=fall, limit=most, passed=passed, words=words, cases=group.broken)

    def _label_floor(self, floor: Floor) -> Check:
        scorer = self._suite.scorer

        @cache
        def counts_against(outcome: Outcome) -> bool:
            alone = floor.reading(scorer, {outcome: 1})
            return alone.right < alone.cases

        reading = floor.reading(scorer, self._whole.marks.outcomes)
        return Check(
            key=f"min_{floor.measure}",
            label=floor.label,
            value=reading.value,
            limit=floor.least,
            passed=reading.passed,
            words=reading.words,
            cases=[each for each in self._whole.mistakes if each.verdict and counts_against(each.verdict.outcome)],
        )


def _name(metric: str, kind: str | None) -> str:
    return metric if kind is None else f"{metric} of the kind {one_line(kind, 60)!r}"
