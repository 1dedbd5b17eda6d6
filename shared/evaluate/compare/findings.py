"""What a comparison found, in words and tables that the terminal and the report share."""

import math
from typing import Any

from ...pipelines.metrics import counted, figure
from ...pipelines.scorer import one_line
from ...terminal import printable
from ..labels import unlabelled_note
from ..score import by_label
from ..score.tally import SUMMARY_FORMAT, as_table, json_key, json_number
from .comparison import BROKEN, FIXED, Changes, Difference, Example, Group
from .floors import Reading
from .intervals import wilson
from .limits import Limits, Ruling, Slice
from .speed import CONFIDENCE, SAME_SPEED, Speeds

_EXAMPLES_IN_TERMINAL = 3


class Findings:
    is_timed = True
    place = "line"
    """What an example's number is."""

    def __init__(self, comparison: Changes, file_name: str, limits: Limits) -> None:
        self.comparison, self.file_name, self.limits = comparison, file_name, limits
        self.baseline, self.candidate = comparison.sides
        self.whole, self.scorer = comparison.whole, comparison.scorer
        self.differences = self.whole.differences(self.scorer)
        groups = sorted(comparison.slices.items(), key=lambda item: (-item[1].rows, item[0]))
        self.slices = [self._slice(column, name, group) for (column, name), group in groups]
        self.ruling = Ruling(limits, comparison, self.differences, self.slices)
        self.changed_share = self.whole.changed / self.whole.rows
        self.mean_drift = comparison.drift_sum / self.whole.rows

    @property
    def speeds(self) -> Speeds:
        assert self.comparison.speeds
        return self.comparison.speeds

    def _slice(self, column: str, name: str, group: Group) -> Slice:
        rows = group.pairs.total() if self.scorer.labelled else group.rows
        return Slice(column, name, group, group.differences(self.scorer), too_small=rows < self.limits.slice_rows)

    def slices_by(self) -> dict[str, list[Slice]]:
        columns = self.comparison.marks.slices
        return {column: [each for each in self.slices if each.column == column] for column in columns}

    def breaches(self) -> list[str]:
        """The limits that the candidate is past."""
        return self.ruling.breaches()

    def summary(self) -> list[str]:
        """The answer to "what does the candidate cost me?", a sentence for each kind of cost."""
        return [self._quality(), self._changes(), self._speed()]

    def warnings(self) -> list[str]:
        first, second = (side.tally.warnings() for side in self.comparison.sides)
        named = [f"{side.name}: {warning}" for side in self.comparison.sides for warning in side.tally.warnings()]
        unlabelled = filter(None, [unlabelled_note(self.scorer, self.file_name)]) if self.is_timed else ()
        return [*unlabelled, *(first if first == second else named), *self.ruling.cautions()]

    def _quality(self) -> str:
        if not self.differences:
            return "No row has a label, so this shows how far the rounds differ, but not which is right."
        main = self.differences[0]
        if shortage := self.whole.of_labels.shortage():
            return f"There is too little to say which round is right: {shortage}."
        name = main.metric[0].upper() + main.metric[1:] if main.metric[:2].islower() else main.metric  # as in nDCG
        if math.isnan(main.change):
            return f"{name} is undefined, because the labels or the predictions never vary."
        if main.low == main.high == main.change == 0:
            return f"{name} is {main.before:.4f} in both rounds."
        reading = {"good": "is a real gain", "bad": "is a real loss"}.get(main.tone, "could be chance")
        return (
            f"{name} goes from {main.before:.4f} to {main.after:.4f}. "
            f"The change of {main.change:+.4f} {reading} (95% interval {_interval(main)})."
        )

    def _changes(self) -> str:
        low, high = wilson(self.whole.changed, self.whole.rows)
        kinds = self.comparison.kinds
        split = f": {kinds[FIXED]:,} fixed and {kinds[BROKEN]:,} broken" if kinds[FIXED] or kinds[BROKEN] else ""
        return (
            f"{self.whole.changed:,} of {counted(self.whole.rows, 'row')} get {self.scorer.change_name}{split}. "
            f"On more text like this, expect {low:.1%} to {high:.1%} to change."
        )

    def _speed(self) -> str:
        speeds = self.speeds
        interval = "{:.0%} interval {:.2f} to {:.2f}".format(CONFIDENCE, *speeds.interval)
        if not speeds.differ:
            return f"Their speeds do not clearly differ by over {SAME_SPEED - 1:.0%} ({interval} times as fast)."
        return (
            f"{self.candidate.name} scores {speeds.ratio:.2f} times as many rows a second as {self.baseline.name} "
            f"({interval})."
        )

    def metrics_table(self) -> list[list[str]]:
        rows = [[each.metric, *_figures(each)] for each in self.differences]
        return [[counted(self.whole.pairs.total(), "labelled row"), *self._headings()], *rows]

    def slices_table(self, column: str) -> list[list[str]]:
        slices = self.slices_by()[column]
        header = [column, "rows", "changed", *self._headings() * bool(self.differences)]
        rows = [
            [name, f"{group.rows:,}", f"{group.changed:,}", *(_figures(found[0]) if found else [])]
            for _, name, group, found, _ in slices
        ]
        table = [row + [""] * (len(header) - len(row)) for row in (header, *rows)]
        notes = list(map(self._note_on, slices))
        return [[*row, note] for row, note in zip(table, ["note", *notes], strict=True)] if any(notes) else table

    def _note_on(self, slice: Slice) -> str:
        if breach := self.ruling.slice_breach(slice):
            return "cannot be checked" if "cannot be checked" in breach else "past the limit"
        return "too small to judge" if slice.too_small else ""

    def floors_table(self) -> list[list[str]]:
        rows = [
            [
                each.floor.name,
                f"{each.cases:,}",
                figure(each.value),
                f"{each.floor.least:g}",
                "yes" if each.passed else "no",
            ]
            for each in self.ruling.readings
        ]
        return [["floors", "cases", self.candidate.name, "at least", "met"], *rows]

    def speed_table(self) -> list[list[str]]:
        rows = [
            [
                side.name,
                side.engine,
                f"{self.speeds.rows_a_second(at):,.1f}",
                f"{self.speeds.milliseconds_alone(at):.1f}",
            ]
            for at, side in enumerate(self.comparison.sides)
        ]
        return [["round", "engine", "rows a second", "ms for one row"], *rows]

    def shifts_table(self) -> list[list[str]]:
        """Each label's share and mean score, where they were counted."""
        return []

    def _headings(self) -> list[str]:
        return [self.baseline.name, self.candidate.name, "change", "95% interval"]

    def as_text(self) -> str:
        parts = ["\n".join(self.summary())]
        parts += [as_table(self.metrics_table())] if self.differences else []
        parts += [as_table(self.floors_table())] if self.limits.floors else []
        parts += [as_table(self.slices_table(column)) for column in self.slices_by()]
        parts += [as_table(shifts)] if (shifts := self.shifts_table()) else []
        parts += [as_table(self.speed_table())] if self.is_timed else []
        most = self.comparison.drift_most
        parts.append(f"Drift ({self.scorer.drift_name}): {self.mean_drift:.2g} on average, {most:.2g} at most")
        for kind, examples in self.comparison.examples().items():
            lines = [
                f"  {self._place_of(each)}: {one_line(each.texts[-1], 100)}"
                + (f"\n    {one_line(each.before, 50)} -> {one_line(each.after, 50)}" if each.before else "")
                for each in examples[:_EXAMPLES_IN_TERMINAL]
            ]
            if lines:
                parts.append("\n".join([f"{kind.title()} ({len(lines)} of {self.comparison.kinds[kind]:,})", *lines]))
        return printable("\n\n".join(parts))

    def _place_of(self, example: Example) -> str:
        named = "" if example.id is None else f", {self.comparison.marks.id} {one_line(example.id, 60)}"
        return f"{self.place} {example.line}{named}"

    def as_json(self) -> dict[str, Any]:
        speeds = self.comparison.speeds
        slices = {
            column: {each.name: self._slice_json(each) for each in found} for column, found in self.slices_by().items()
        }
        sides = {
            role: {
                "round": side.name,
                "model": side.record.digest,
                "engine": side.engine,
                "failed": side.tally.failed,
                "bad_labels": side.tally.bad_labels,
                "rows_a_second": speeds and speeds.rows_a_second(at),
                "milliseconds_alone": speeds and speeds.milliseconds_alone(at),
                **by_label.as_json(self.scorer, self.whole.outcomes(at)),
            }
            for at, (role, side) in enumerate(zip(("baseline", "candidate"), self.comparison.sides, strict=True))
        }
        return {
            "format": SUMMARY_FORMAT,
            **sides,
            **_group_json(self.whole, self.differences),
            **{kind: self.comparison.kinds[kind] for kind in (FIXED, BROKEN)},
            "drift": {"mean": self.mean_drift, "most": self.comparison.drift_most},
            "speed": speeds and _speed_json(speeds),
            "label_column": self.scorer.columns.label,
            "slices": next(reversed(slices.values()), {}),  # as when only the last --slice counted
            "slices_by": slices,
            "min_slice_rows": self.limits.slice_rows,
            "floors": list(map(_floor_json, self.ruling.readings)),
            "examples": {kind: [each._asdict() for each in kept] for kind, kept in self.comparison.examples().items()},
            "breaches": self.breaches(),
        }

    def _slice_json(self, slice: Slice) -> dict[str, Any]:
        is_judged = self.limits.slice_regression is not None and not slice.too_small
        passed = False if self.ruling.slice_breach(slice) else is_judged or None
        return _group_json(slice.group, slice.differences) | {"too_small": slice.too_small, "passed": passed}


def _speed_json(speeds: Speeds) -> dict[str, Any]:
    low, high = speeds.interval
    return {"ratio": speeds.ratio, "low": low, "high": high, "differs": speeds.differ}


def _floor_json(each: Reading) -> dict[str, Any]:
    return {**each.floor._asdict(), "value": json_number(each.value), "cases": each.cases, "passed": each.passed}


def _interval(difference: Difference) -> str:
    return f"{figure(difference.low, '+.4f')} to {figure(difference.high, '+.4f')}"


def _figures(each: Difference) -> list[str]:
    return [figure(each.before), figure(each.after), figure(each.change, "+.4f"), _interval(each)]


def _group_json(group: Group, differences: list[Difference]) -> dict[str, Any]:
    keys = ("before", "after", "change", "low", "high")
    metrics = {json_key(each.metric): {key: json_number(getattr(each, key)) for key in keys} for each in differences}
    return {"rows": group.rows, "labelled": group.pairs.total(), "changed": group.changed, "metrics": metrics}
