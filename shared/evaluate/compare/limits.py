"""The limits that a candidate is held to, and whether a comparison is within them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...pipelines.metrics import counted
from ...pipelines.scorer import one_line
from ...terminal import printable
from .comparison import Changes, Difference, Group
from .floors import ROUNDING, Floor

SLICE_ROWS = 30
"""In fewer, one row moves an accuracy by over three points."""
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
    slice_rows: int = SLICE_ROWS
    """The fewest labelled rows by which a slice is judged."""

    @property
    def are_set(self) -> bool:
        return self != Limits(slice_rows=self.slice_rows)


class Slice(NamedTuple):
    name: str
    group: Group
    differences: list[Difference]
    too_small: bool


class Ruling:
    """A limit that cannot be checked is never met."""

    def __init__(self, limits: Limits, comparison: Changes, differences: list[Difference], slices: list[Slice]) -> None:
        self._limits, self._comparison, self._differences, self._slices = limits, comparison, differences, slices
        outcomes = comparison.whole.candidate_outcomes()
        self.readings = [floor.reading(comparison.scorer, outcomes) for floor in limits.floors]

    def breaches(self) -> list[str]:
        found = [self._regression(), self._changes(), *self._slice_regressions()]
        found += [each.words for each in self.readings if not each.passed]
        if self._limits.are_set and (lost := self._comparison.lost):
            found.append(f"{counted(lost, 'row')} could be scored by {self._comparison.sides[0].name} only")
        return [printable(each) for each in found if each]

    def cautions(self) -> list[str]:
        """Where a limit is met, or passed over, on little evidence."""
        found, fewest = [], self._limits.slice_rows
        small = [repr(one_line(each.name, 40)) for each in self._slices if each.too_small]
        if small and self._limits.slice_regression is not None:
            names = ", ".join(small[:_MOST_NAMED]) + ", ..." * (len(small) > _MOST_NAMED)
            found.append(
                f"Too small to judge, with under {counted(fewest, 'labelled row')}, and so not held to the limit: "
                f"{counted(len(small), 'slice')} ({names})"
            )
        thin = [each for each in self.readings if each.passed and each.cases < fewest]
        found += [f"The {each.floor.name} meets its floor on only {counted(each.cases, 'case')}" for each in thin]
        return list(map(printable, found))

    def _regression(self) -> str | None:
        if (limit := self._limits.regression) is None:
            return None
        if not self._differences or math.isnan((main := self._differences[0]).change):
            return "--max-regression cannot be checked: too few rows have a label that can be read"
        if -main.change > limit + ROUNDING:
            return f"{main.metric} fell by {-main.change:.4f}; the limit is {limit:g}"
        return None

    def _changes(self) -> str | None:
        whole, limit = self._comparison.whole, self._limits.changed
        if limit is not None and (share := whole.changed / whole.rows) > limit + ROUNDING:
            return f"{share:.2%} of rows changed; the limit is {100 * limit:g}%"
        return None

    def _slice_regressions(self) -> list[str | None]:
        if self._limits.slice_regression is None:
            return []
        if all(each.too_small for each in self._slices):
            fewest = counted(self._limits.slice_rows, "labelled row")
            return [
                f"--max-slice-regression cannot be checked: no slice has {fewest}; "
                "choose a coarser --slice, or a lower --min-slice-rows"
            ]
        return [self.slice_breach(each) for each in self._slices]

    def slice_breach(self, slice: Slice) -> str | None:
        if (limit := self._limits.slice_regression) is None or slice.too_small:
            return None
        main, where = slice.differences[0], f"in the slice {one_line(slice.name, 40)!r}"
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
