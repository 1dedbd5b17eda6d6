"""A round's ``gates.json``."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ... import schema
from ...errors import ConfigError, DataError
from ...files import read_json_object
from ...project.project import GATES_FILE, RoundFolder
from ...schema import bounded, one_of
from ...tables.table import READERS
from ..compare.floors import Floor
from ..probe.rewrites import rewrites_named

GATES_FORMAT = 1
_FLOORS = ("min_score", "min_kind_score", "kinds", "min_precision", "min_recall")
_FALLS = ("max_regression", "max_kind_regression")
_CHANGED = "max_changed"
_OF_KINDS = ("min_kind_score", "kinds", "max_kind_regression")


@dataclass(frozen=True, kw_only=True)
class Gate:
    """A labelled file, and the limits that a round must keep on it."""

    file: str
    kind_column: str | None = None
    slices: list[str] = field(default_factory=list)
    """More columns of kinds. Theirs are named as in ``source=web``."""
    metric: str | None = None
    """What a score and a regression are of. By default the headline metric."""

    min_score: float | None = bounded(None, least=0, most=1)
    min_kind_score: float | None = bounded(None, least=0, most=1)
    kinds: dict[str, float] = field(default_factory=dict)
    """The floors of single kinds, in place of `min_kind_score`."""
    min_precision: dict[str, float] = field(default_factory=dict)
    min_recall: dict[str, float] = field(default_factory=dict)
    max_regression: float | None = bounded(None, least=0)
    max_kind_regression: float | None = bounded(None, least=0)
    max_changed: float | None = bounded(None, least=0)
    """The share of answers that any one of `probe`'s rewrites may change."""
    rewrites: list[str] | None = None

    # As the flags of `score` that have these names.
    text_column: str | None = None
    context_column: str | None = None
    label_column: str | None = None
    label_map: dict[str, str] = field(default_factory=dict)
    id_column: str | None = None
    format: str | None = one_of(None, READERS)
    sheet: str | None = None
    encoding: str | None = None
    labels: list[str] | None = None
    template: str | None = None
    multi_label: bool | None = None

    @property
    def floors(self) -> list[Floor]:
        precisions = [Floor("precision", *each) for each in self.min_precision.items()]
        return precisions + [Floor("recall", *each) for each in self.min_recall.items()]

    @property
    def needs_labels(self) -> bool:
        return any(getattr(self, key) not in (None, {}) for key in (*_FLOORS, *_FALLS))

    @property
    def limits_falls(self) -> bool:
        return self.max_regression is not None or self.max_kind_regression is not None

    @property
    def request_fields(self) -> dict[str, Any]:
        given = {"candidate_labels": self.labels, "hypothesis_template": self.template, "multi_label": self.multi_label}
        return {name: value for name, value in given.items() if value is not None}

    def path(self, round: RoundFolder) -> Path:
        path = round.locate(self.file)
        if path is None:
            raise ConfigError(f"the gate file {self.file!r} is in neither {round.directory} nor {round.root}")
        if not path.is_file():
            raise ConfigError(f"the gate file {self.file!r} is not a plain file")
        return path


@dataclass(frozen=True)
class _File:
    gates: list[Gate]
    format: int = bounded(GATES_FORMAT, least=1)


def read_gates(round: RoundFolder) -> list[Gate]:
    """Finds every mistake that shows without a model, so that none waits for a build."""
    path = round.directory / GATES_FILE
    values = read_json_object(path)
    try:
        gates = schema.read_stored(_File, values, GATES_FORMAT).gates
        if not gates:
            raise ConfigError("'gates' is empty; add a gate, or delete the file")
        for at, gate in enumerate(gates):
            _check(gate, f"gates[{at}]")
            gate.path(round)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return gates


def _check(gate: Gate, name: str) -> None:
    limits = {key: value for key in (*_FLOORS, *_FALLS, _CHANGED) if (value := getattr(gate, key)) not in (None, {})}
    if gate.rewrites is not None and gate.max_changed is None:
        raise ConfigError(f"'{name}.rewrites' needs {_CHANGED!r}, the share of answers that each may change")
    try:
        rewrites_named(gate.rewrites)
    except DataError as error:
        raise ConfigError(f"'{name}.rewrites': {error}") from None
    if not limits.keys() & {*_FLOORS, _CHANGED}:
        cause = "limits only falls, which leaves nothing to judge in a first round or a rollback"
        choices = ", ".join([*_FLOORS, _CHANGED])
        raise ConfigError(f"{name} {cause if limits else 'sets no limit'}; give it one of {choices}")
    for key, value in limits.items():
        if key in _OF_KINDS and not (gate.kind_column or gate.slices):
            raise ConfigError(f"'{name}.{key}' needs 'kind_column', the column that has each row's kind, or 'slices'")
        if key in (*_FALLS, _CHANGED) and value >= 1:  # 1 is meant as one point far more often than as everything
            raise ConfigError(f"'{name}.{key}' must be under 1, not {value:g}; write one point as 0.01")
        for part, floor in value.items() if isinstance(value, dict) else ():
            if not 0 <= floor <= 1:
                raise ConfigError(f"{f'{name}.{key}.{part}'!r} must be from 0 to 1, not {floor:g}")
