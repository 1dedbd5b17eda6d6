"""The limits that a candidate is held to, and whether a comparison is within them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...pipelines.metrics import counted
from ...pipelines.scorer import one_line
from ...terminal import printable
from ..evidence import FEWEST_ROWS
from .comparison import Changes, Difference, Group
from .floors import ROUNDING, Floor

_MOST_NAMED = 5


@dataclass(frozen=True)
class Limits:
    regression: float | None = None
    """The largest drop in the headline metric."""
    changed: float | None = None
    """The largest share of rows whose answer may change."""
    slice_regression: float | None = None
    """The largest drop in the headline metric of any slice that is large enough to judge."""
    floors: tuple[Floor, ...] = ()
    slice_rows: int = FEWEST_ROWS
    """The fewest labelled rows by which a slice is judged."""

    @property
    def are_set(self) -> bool:
        return self != Limits(slice_rows=self.slice_rows)


class Slice(NamedTuple):
    column: str
    name: str
    group: Group
    differences: list[Difference]
    too_small: bool


class Ruling:
    """A limit that cannot be checked is never met."""

    def __init__(self, limits: Limits, comparison: Changes, differences: list[Difference], slices: list[Slice]) -> None:
        self._limits, self._comparison, self._differences, self._slices = limits, comparison, differences, slices
        outcomes = comparison.whole.outcomes(1)
        self.readings = [floor.reading(comparison.scorer, outcomes) for floor in limits.floors]

    def breaches(self) -> list[str]:
        found = [self._too_few_labels(), self._regression(), self._changes(), *self._slice_regressions()]
        found += [each.words for each in self.readings if not each.passed]
        if self._limits.are_set and (lost := self._comparison.lost):
            found.append(f"{counted(lost, 'row')} could be scored by {self._comparison.sides[0].name} only")
        return [printable(each) for each in found if each]

    def cautions(self) -> list[str]:
        """Where a limit is met, or passed over, on little evidence."""
        found, fewest = [], self._limits.slice_rows
        small = [self._name(each) for each in self._slices if each.too_small and not self.slice_breach(each)]
        if small and self._limits.slice_regression is not None:
            names = ", ".join(small[:_MOST_NAMED]) + ", ..." * (len(small) > _MOST_NAMED)
            found.append(
                f"Too small to judge, with under {counted(fewest, 'labelled row')}, and so not held to the limit: "
                f"{counted(len(small), 'slice')} ({names})"
            )
        thin = [each for each in self.readings if each.passed and each.cases < fewest]
        found += [f"The {each.floor.name} meets its floor on only {counted(each.cases, 'case')}" for each in thin]
        return list(map(printable, found))

    def _name(self, slice: Slice) -> str:
        is_one_of_many = len(self._comparison.marks.slices) > 1
        return repr(f"{slice.column}=" * is_one_of_many + one_line(slice.name, 40))

    def _too_few_labels(self) -> str | None:
        limits = self._limits
        falls = {"--max-regression": limits.regression, "--max-slice-regression": limits.slice_regression}
        flags = [flag for flag, limit in falls.items() if limit is not None]
        flags += dict.fromkeys(f"--min-{each.measure}" for each in limits.floors)
        shortage = self._comparison.whole.of_labels.shortage()
        return f"{' and '.join(flags)} cannot be checked: {shortage}" if flags and shortage else None

    def _regression(self) -> str | None:
        if (limit := self._limits.regression) is None or not self._differences:  # then there are too few labels
            return None
        if math.isnan((main := self._differences[0]).change):
            return "--max-regression cannot be checked: the labels or the predictions never vary"
        if -main.change > limit + ROUNDING:
            return f"{main.metric} fell by {-main.change:.4f}; the limit is {limit:g}"
        return None

    def _changes(self) -> str | None:
        whole, limit = self._comparison.whole, self._limits.changed
        if limit is not None and (shortage := whole.of_answers.shortage()):
            return f"--max-changed cannot be checked: {shortage}"
        if limit is not None and (share := whole.changed / whole.rows) > limit + ROUNDING:
            return f"{share:.2%} of rows changed; the limit is {100 * limit:g}%"
        return None

    def _slice_regressions(self) -> list[str | None]:
        if self._limits.slice_regression is None:
            return []
        fewest, judged = self._limits.slice_rows, {each.column for each in self._slices if not each.too_small}
        coarser = [
            f"--max-slice-regression cannot be checked by {column!r}: no slice has {counted(fewest, 'labelled row')}; "
            "choose a coarser --slice, or a lower --min-slice-rows"
            for column in self._comparison.marks.slices
            if column not in judged
        ]
        return [*coarser, *(self.slice_breach(each) for each in self._slices if each.column in judged)]

    def slice_breach(self, slice: Slice) -> str | None:
        """A slice that is small in the file is passed over. One that is left small, or empty, is not."""
        if (limit := self._limits.slice_regression) is None:
            return None
        evidence, fewest, where = slice.group.of_labels, self._limits.slice_rows, f"in the slice {self._name(slice)}"
        if (evidence.rows >= fewest or not evidence.judged) and (shortage := evidence.shortage(fewest)):
            return f"--max-slice-regression cannot be checked {where}: {shortage}"
        if slice.too_small:
            return None
        main = slice.differences[0]
        if math.isnan(main.change):
            return f"{main.metric} cannot be checked {where}: the labels or the predictions never vary"
        if -main.change > limit + ROUNDING:
            return f"{main.metric} fell by {-main.change:.4f} {where}; the limit is {limit:g}"
        # Where there is nothing to find, F1 is 0 with false alarms and without.
        share = slice.group.net_mistakes / slice.group.pairs.total()
        if main.before == main.after == 0 and share > limit + ROUNDING:
            return (
                f"{main.metric} is 0 {where}, and a further {share:.2%} of its rows are wrong; the limit is {limit:g}"
            )
        return None
