"""For each mode: the usual names of its columns, and its scorer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ....archive import MAIN_PART
from ....errors import ConfigError
from ....pipelines.decisions import Decider
from ....schema import suggestion
from ....service import Service
from ...tables.columns import PAIRS, PREMISES, QUESTIONS, SINGLES, Columns, Shape, find_label, find_texts, names_in
from ...tables.table import Table
from .answers import Answers
from .base import Scorer, number_in
from .classification import GradedOutput, MultiLabel, SingleLabel, YesOrNo
from .links import Links
from .similarity import Similarity, Vectors

_CLASS_NAMES = ("labels", "gold_label", "true_label", "gold", "target", "class", "sentiment")


@dataclass(frozen=True)
class Mode:
    shapes: Sequence[Shape]
    label_names: Sequence[str]
    scorer: Callable[[Service, Table, Columns], Scorer]

    def open(
        self, path: Path, flags: Columns, *, name: str, format: str | None, encoding: str | None
    ) -> tuple[Table, Columns]:
        """This needs no model, so a wrong file is refused before a build or a load."""
        known = [*names_in(self.shapes), *filter(None, (flags.text, flags.context))]
        table = Table(path, known, name=name, format=format, encoding=encoding)
        texts = find_texts(table, self.shapes, flags)
        # Beside one text, "score" is more often a rating or another model's output than the label.
        fallback = ["score"] if texts.context else []
        return table, replace(
            texts, label=find_label(table, (["label"], self.label_names, fallback), flags.label, texts)
        )


def mode_named(name: str) -> Mode:
    if name not in _MODES:
        raise ConfigError(f"a round whose 'mode' is {name!r} cannot be scored; {suggestion(name, _MODES)}")
    return _MODES[name]


def labels_of(service: Service) -> list[str]:
    """A classifier's labels in the round's order; none for other modes."""
    decider = _decider(service)
    return list(decider.labels.names) if decider else []


def gives_raw_scores(service: Service) -> bool:
    decider = _decider(service)
    return decider is not None and decider.function == "none"


def decides_each_label(service: Service) -> bool:
    """Whether each label passes or not by itself. The round's settings can overrule its checkpoint's head."""
    decider = _decider(service)
    if decider is None or not decider.thresholds:
        return False
    spec = service.record.models[MAIN_PART]
    return decider.function == "sigmoid" or spec.multi_label or len(spec.labels) == 1


def _decider(service: Service) -> Decider | None:
    return getattr(service.pipeline, "decider", None)


def _classifier(service: Service, table: Table, columns: Columns) -> Scorer:
    labels, has_premise = labels_of(service), service.record.mode == "nli"
    if len(labels) == 1:
        graded = columns.label and any(number_in(row.cells.get(columns.label)) not in (None, 0, 1) for row in table)
        kind = YesOrNo if decides_each_label(service) and not graded else GradedOutput
        return kind(columns, labels, has_premise=has_premise)
    if decides_each_label(service):
        return MultiLabel(columns, labels, table.columns, has_premise=has_premise)
    return SingleLabel(columns, labels, has_premise=has_premise)


def _embedder(service: Service, table: Table, columns: Columns) -> Scorer:
    return Similarity(columns) if columns.context else Vectors(replace(columns, label=None))


_MODES = {
    "sequence_classification": Mode((*PAIRS, *SINGLES), _CLASS_NAMES, _classifier),
    "nli": Mode(PREMISES, _CLASS_NAMES, _classifier),
    "question_answering": Mode(QUESTIONS, ("answers", "answer"), lambda _, __, columns: Answers(columns)),
    "embedding": Mode((*PAIRS, *SINGLES), ("similarity",), _embedder),
    "entity_linking": Mode(SINGLES, ("mentions", "spans", "labels"), lambda _, __, columns: Links(columns)),
}
