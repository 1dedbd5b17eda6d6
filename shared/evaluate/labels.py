"""Holding the labels that a user names, in a file or in a flag, against the round's."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from ..archive.record import Record
from ..errors import DataError
from ..pipelines.scorer import LEFT_OUT, LabelMap, Scorer, as_text, folded, number_in, one_line
from ..schema import suggestion
from ..tables.table import Table
from ..terminal import printable
from .compare.floors import Floor
from .evidence import MOST_LOST

_FEW = 5
"""Fewer cells than this are slips, unless they are most of the file."""
_MOST_SHOWN, _MOST_COUNTED, _LONGEST_NAME = 20, 1000, 200
_PLACEHOLDER = "LABEL"


@dataclass
class _Survey:
    """The names in a file's labels."""

    total: int = 0
    unknown: int = 0
    strangers: Counter[str] = field(default_factory=Counter)
    """Those that mean nothing to the round, as the file first spells them."""
    indices: set[str] = field(default_factory=set)
    """Numbers that were read as a label's place."""
    met: set[str] = field(default_factory=set)
    """The round's labels that occur."""


class Misfit(DataError):
    """A file's labels are not the round's. Which means which is never guessed."""

    def __init__(self, survey: _Survey, scorer: Scorer, file_name: str, round_name: str) -> None:
        common = survey.strangers.most_common(_MOST_SHOWN)
        listed = ", ".join(f"{one_line(name, 40)!r} ({count:,})" for name, count in common)
        self._has_too_many = len(survey.strangers) > len(common)
        self._choices, self._may_leave_out = scorer.choices(), f"or {LEFT_OUT} to leave it out"
        self._problem = (
            f"the labels of {file_name} do not fit {round_name}, so nothing was scored. {survey.unknown:,} of "
            f"{survey.total:,} mean nothing to the round: {listed}{', ...' * self._has_too_many}."
        )
        # Where 2 is no index, the file counts from 1, and its 1 is not the round's either.
        numbers = sorted(survey.indices) if any(number_in(name) is not None for name, _ in common) else []
        self._pairs = scorer.label_map.pairs | dict.fromkeys([*numbers, *dict(common)], _PLACEHOLDER)
        pairs = [f"{name}={label}" for name, label in self._pairs.items()]
        flags = pairs if any("," in pair for pair in pairs) else [",".join(pairs)]
        super().__init__(
            self._message(
                " ".join(f"--label-map {shlex.quote(each)}" for each in flags),
                "If the labels are in another column, pass --label-column NAME; to do without, pass --label-column ''.",
            )
        )

    def for_a_gate(self) -> str:
        key = f'"label_map": {json.dumps(self._pairs, ensure_ascii=False)}'
        return self._message(key, "If the labels are in another column, name it with 'label_column'.")

    def _message(self, setting: str, otherwise: str) -> str:
        advice = f"Say what each means, with {self._choices} in place of {_PLACEHOLDER}, {self._may_leave_out}:"
        lines = [] if self._has_too_many else [advice, f"  {setting}"]
        return printable("\n".join([self._problem, *lines, otherwise]))


def require_fit(scorer: Scorer, table: Table, record: Record) -> None:
    """Reads every label, which is quick beside scoring: a file may be sorted by them. Raises `Misfit`."""
    _check_map(scorer, table, record)
    if not scorer.labelled or scorer.choices() is None:
        return
    survey = _survey(scorer, table)
    is_most = survey.unknown > survey.total / 2
    is_many = survey.unknown >= _FEW and survey.unknown > MOST_LOST * survey.total
    # A rare label under another name is a small share of the rows, and the one that matters most.
    is_renamed = max(survey.strangers.values(), default=0) >= _FEW and not survey.met >= set(scorer.label_names)
    if scorer.counts_other_labels:
        is_misfit = ((is_most and is_many) or is_renamed) and not scorer.label_map
    else:
        is_misfit = is_most or is_many or is_renamed
    if is_misfit:
        raise Misfit(survey, scorer, table.name, record.name)


def _check_map(scorer: Scorer, table: Table, record: Record) -> None:
    if not scorer.label_map:
        return
    if (choices := scorer.choices()) is None:
        raise DataError(f"--label-map is for labels that have names, and {record.name} ({record.mode}) has none here")
    for name, label in scorer.label_map.pairs.items():
        if label != LEFT_OUT and scorer.meaning(label) is None:
            is_backwards = name in scorer.label_names or folded(name) in map(folded, scorer.label_names)
            hint = f". The file's name comes first: {label}={name}" * is_backwards
            raise DataError(printable(f"--label-map: {name!r} cannot mean {label!r}; it must be {choices}{hint}"))
    if not scorer.labelled:
        raise DataError(f"--label-map needs labels, and {table.name} has no label column; {scorer.why_unlabelled()}")


def _survey(scorer: Scorer, table: Table) -> _Survey:
    survey, spellings, own = _Survey(), dict[str | float, str](), set(scorer.label_names)
    meaning_of = lru_cache(_MOST_COUNTED, typed=True)(lambda name: scorer.meaning(scorer.label_map(name)))
    for row in table:
        names = []
        with suppress(DataError):  # a cell of the wrong shape is its row's error, and no map would mend it
            names = [] if row.problem or (label := scorer.label_in(row.cells)) is None else scorer.names_in(label)
        for name in (as_text(each) if isinstance(each, list | dict) else each for each in names):
            if scorer.label_map.leaves_out(name):
                continue
            survey.total += 1
            if (meaning := meaning_of(name)) is None:
                survey.unknown += 1
                text = as_text(name).strip()[:_LONGEST_NAME]
                if (key := LabelMap.key(text)) in spellings or len(spellings) < _MOST_COUNTED:
                    survey.strangers[spellings.setdefault(key, text)] += 1
            elif meaning in own:
                survey.met.add(meaning)
                if number_in(name) is not None and number_in(meaning) is None and name not in scorer.label_map:
                    survey.indices.add(f"{float(name):g}")
    return survey


def with_own_labels(floors: Iterable[Floor], scorer: Scorer, mode: str) -> tuple[Floor, ...]:
    """The floors with their labels as the round spells them. One that could never be checked is refused.

    A floor may name a label as the file does. The round's own names go first.
    """
    found: dict[tuple[str, str], Floor] = {}
    for floor in floors:
        about = f"there can be no floor for the {floor.measure} of {floor.label!r}"
        if not (names := scorer.label_names):
            raise DataError(f"{about}: the mode {mode} is not scored by label here, as classes and tags are")
        by_folded = {folded(name): name for name in names}
        label = floor.label if floor.label in names else by_folded.get(folded(floor.label))
        if label is None and floor.label in scorer.label_map:
            label = scorer.meaning(scorer.label_map(floor.label))
        if label is None or label not in names:
            raise DataError(f"{about}: the round has no such label; {suggestion(floor.label, names)}")
        if (floor.measure, label) in found:
            raise DataError(f"the {floor.measure} of {label!r} has two floors; keep one")
        found[floor.measure, label] = floor._replace(label=label)
    return tuple(found.values())


def unlabelled_note(scorer: Scorer, file_name: str) -> str | None:
    if scorer.labelled or not scorer.columns.wants_label or not (advice := scorer.why_unlabelled()):
        return None
    return printable(f"No label column was found in {file_name}, so there are no metrics. If it has one, {advice}.")
