"""Scoring classifiers: one label of several, any number of labels, or a single output."""

import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from ...errors import DataError
from ..activations import Doubles
from ..metrics import Confusion, LabelCounts, Metrics, by_label, macro_f1, share
from ..scorer import (
    Graded,
    LabelledFile,
    Prediction,
    Scorer,
    Verdict,
    as_text,
    bad_label,
    folded,
    number_in,
    one_of,
    unpacked,
)

_EVEN_ODDS = 0.5
_YES_OR_NO = {"true": 1, "yes": 1, "false": 0, "no": 0}


def scorer_for(file: LabelledFile) -> Scorer:
    is_per_label = file.interface.decides_each_label
    if len(file.interface.labels) > 1:
        return MultiLabel(file) if is_per_label else SingleLabel(file)
    numbers = (number_in(file.label_map(label)) for label in file.labels)
    is_graded = not is_per_label or any(number not in (None, 0, 1) for number in numbers)
    return GradedOutput(file) if is_graded else YesOrNo(file)


class Classifier(Scorer):
    """What the kinds share: the request, and probabilities by label."""

    def __init__(self, file: LabelledFile) -> None:
        super().__init__(file)
        self.labels = labels = file.interface.labels
        self.prediction_columns = ["prediction", *(f"prob_{name}" for name in labels)]
        self.prediction_columns += ["label_set"] * file.interface.gives_label_set
        self.plotted_name = (
            f"probability of {labels[-1] if len(labels) <= 2 else 'the label that the baseline put first'}"
        )
        self._has_premise = not file.interface.takes_plain_text

    @property
    def classes(self) -> list[str]:
        return self.labels

    def meaning(self, name: Any) -> str | None:
        with suppress(DataError):
            return self.classes[self._class_of(name)]
        return None

    def choices(self) -> str | None:
        return one_of(self.classes)

    def _class_of(self, name: Any) -> int:
        return _index_of(name, self.classes)

    def plotted(self, first: Prediction, second: Prediction) -> tuple[float, float]:
        index = -1 if len(self.labels) <= 2 else int(np.argmax(first.values))
        return first.values[index], second.values[index]

    def request(self, texts: list[str]) -> Any:
        is_any_pair = len(texts) == 2 and not self._has_premise
        if is_any_pair or "parameters" in self.fields:  # only the bulk shape takes these
            return {"inputs": dict(zip(("text", "text_pair"), texts, strict=False)), **self.fields}
        if self._has_premise:
            return {"context": texts[0], "hypothesis": texts[1]}
        return {"hypothesis": texts[0], **self.fields}

    def read(self, reply: Any) -> Prediction:
        if isinstance(reply, list):
            reply = _as_single(reply[0])
        # By name, because the second round of a comparison may order its labels otherwise.
        own = dict(zip(reply["labels"], self.as_own(reply["labels"]), strict=True))
        by_name = dict(zip(map(str.casefold, own.values()), reply["prob"], strict=True))
        prob = [by_name[name.casefold()] for name in self.labels]
        # The round's own thresholds decide, so that the metrics are those of what it would serve.
        likely = [name for name, score in by_name.items() if score >= _EVEN_ODDS]
        passed = [own[name] for name in reply["passed"]] if "passed" in reply else likely
        ticks = [name.casefold() in map(str.casefold, passed) for name in self.labels]
        decision = self.decide(self.labels[_index_of(own[reply["label"]], self.labels)], ticks, prob)
        values = [decision, *(round(each, 6) for each in prob), "; ".join(reply.get("label_set", ()))]
        cells = dict(zip(self.prediction_columns, values, strict=False))  # the last only if it has a column
        return Prediction(cells, decision or "(none)", prob, reply.get("truncated"), ticks)

    def decide(self, label: str, ticks: list[bool], prob: list[float]) -> str:
        return label


class SingleLabel(Classifier):
    verdict_columns = ("correct",)
    change_name = "another label"

    def names_in(self, label: Any) -> list[Any]:
        return [label]

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        true, predicted = self._class_of(self.label_map(label)), self.classes.index(prediction.shown)
        is_right, gravity = true == predicted, self._confidence(predicted, prediction)
        return Verdict((true, predicted), self.classes[true], is_right, {"correct": is_right}, not is_right, gravity)

    def _confidence(self, predicted: int, prediction: Prediction) -> float:
        return prediction.values[predicted]

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        matrix = self._confusion(outcomes, counts)
        return {
            "accuracy": float(matrix.trace() / matrix.sum()),
            "macro F1": macro_f1(matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1)),
        }

    def label_counts(self, outcomes: Doubles, counts: Doubles) -> dict[str, LabelCounts]:
        matrix = self._confusion(outcomes, counts)
        return by_label(self.classes, matrix.diagonal(), matrix.sum(axis=0), matrix.sum(axis=1))

    def confusion(self, outcomes: Doubles, counts: Doubles) -> Confusion:
        return Confusion(self.classes, self._confusion(outcomes, counts).astype(int).tolist())

    def _confusion(self, outcomes: Doubles, counts: Doubles) -> Doubles:
        matrix = np.zeros((len(self.classes), len(self.classes)))
        np.add.at(matrix, tuple(outcomes.T.astype(int)), counts)
        return matrix


class YesOrNo(SingleLabel):
    """One output, read as the probability of its label."""

    @property
    def classes(self) -> list[str]:
        return [f"not {self.labels[0]}", self.labels[0]]

    def decide(self, label: str, ticks: list[bool], prob: list[float]) -> str:
        return self.classes[ticks[0]]

    def _class_of(self, name: Any) -> int:
        return super()._class_of(_YES_OR_NO.get(folded(as_text(name)), name))

    def _confidence(self, predicted: int, prediction: Prediction) -> float:
        return prediction.values[0] if predicted else 1 - prediction.values[0]


class GradedOutput(Graded, Classifier):
    """One output, held against labels that are scores."""

    def decide(self, label: str, ticks: list[bool], prob: list[float]) -> str:
        return f"{prob[0]:.4f}"


class MultiLabel(Classifier):
    verdict_columns = ("correct",)
    change_name = "another set of labels"

    def __init__(self, file: LabelledFile) -> None:
        """With no label column, the file may hold a 0 or 1 under each label's name."""
        super().__init__(file)
        known = set(map(folded, self.labels))
        named = [each for each in file.all_columns if folded(each) in known or each in self.label_map]
        ticks = {each: self.meaning(self.label_map(each)) for each in named if not self.label_map.leaves_out(each)}
        self._unticked = [name for name in self.labels if name not in ticks.values()]
        self._tick_columns = [] if self.labelled or self._unticked else list(ticks)
        self.labelled = self.labelled or bool(self._tick_columns)

    def why_unlabelled(self) -> str:
        return (
            f"{super().why_unlabelled()}, or have a column of 0s and 1s for each label, as --label-map COLUMN=LABEL "
            f"can name them. There is none for {', '.join(self._unticked[:20])}"
        )

    def decide(self, label: str, ticks: list[bool], prob: list[float]) -> str:
        return "; ".join(compress(self.labels, ticks))

    def label_in(self, cells: Mapping[str, Any]) -> Any:
        """An empty cell is a label here: it says that none applies."""
        if self._tick_columns:
            return {column: cells.get(column) for column in self._tick_columns}
        return cells.get(self.columns.label) if self.columns.label else None

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        true, predicted = self._ticks(label), list(map(float, prediction.passed))
        truth = "; ".join(compress(self.labels, true)) or "(none)"
        rows = enumerate(zip(true, predicted, prediction.values, strict=True))
        wrong = {at: score if got else 1 - score for at, (wanted, got, score) in rows if wanted != got}
        worst = max(wrong, key=wrong.__getitem__, default=None)
        gravity, merit = max(wrong.values(), default=0.0), len(true) - len(wrong)
        return Verdict((*true, *predicted), truth, merit, {"correct": not wrong}, bool(wrong), gravity, worst)

    def names_in(self, label: Any) -> list[Any]:
        items = self._items(label)
        return [] if self._is_vector(label, items) else items

    def _items(self, label: Any) -> list[Any]:
        label = unpacked(label)
        if isinstance(label, dict):
            return [name for name, tick in label.items() if _is_ticked(tick)]
        if isinstance(label, list):
            return label
        if label in self.label_map or folded(as_text(label)) in map(folded, self.labels):  # a name may hold a comma
            return [label]
        return [each.strip() for each in re.split(r"[,;|]", as_text(label)) if each.strip()]

    def _is_vector(self, label: Any, items: list[Any]) -> bool:
        """A 0 or 1 for each label."""
        if len(items) != len(self.labels) or any(number_in(each) not in (0, 1) for each in items):
            return False
        if len(items) == 2 and number_in(items[0]) != number_in(items[1]):
            raise bad_label(label, "clear: it may be two indices, or a 0 or 1 for each label. Use names")
        return True

    def _ticks(self, label: Any) -> list[float]:
        if self._is_vector(label, items := self._items(label)):
            return [float(each) for each in items]
        chosen = {self._class_of(self.label_map(each)) for each in items if not self.label_map.leaves_out(each)}
        return [float(index in chosen) for index in range(len(self.labels))]

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        right, predicted, true = _label_counts(outcomes, counts)
        return {
            "micro F1": float(share(2 * right.sum(), predicted.sum() + true.sum())),
            "macro F1": macro_f1(right, predicted, true),
            "exact match": float(counts @ np.equal(*np.hsplit(outcomes, 2)).all(axis=1) / counts.sum()),
        }

    def label_counts(self, outcomes: Doubles, counts: Doubles) -> dict[str, LabelCounts]:
        return by_label(self.labels, *_label_counts(outcomes, counts))


def _as_single(row: list[dict[str, Any]]) -> dict[str, Any]:
    """A row of a bulk reply, in the shape of a single one."""
    best = max(row, key=lambda entry: (entry.get("decided", False), entry["score"]))
    reply = {"labels": [each["label"] for each in row], "prob": [each["score"] for each in row], "label": best["label"]}
    reply |= {"label_set": best["label_set"]} if "label_set" in best else {}
    return reply | ({"passed": [each["label"] for each in row if each["passed"]]} if "passed" in best else {})


def _index_of(label: Any, names: list[str]) -> int:
    text, number = as_text(label), number_in(label)
    if text in names:
        return names.index(text)
    keys = [folded(name) for name in names]
    if folded(text) in keys:
        return keys.index(folded(text))
    # Where labels are named "1" to "5", a number is a name and never an index.
    numbers = [number_in(name) for name in names]
    numbered = any(each is not None for each in numbers)
    meanings = numbers if numbered else [float(index) for index in range(len(names))]
    if number is not None and number in meanings and not isinstance(label, bool):
        return meanings.index(number)
    raise bad_label(label, one_of([name if numbered else f"{name} ({index})" for index, name in enumerate(names)]))


def _is_ticked(cell: Any) -> bool:
    tick = _YES_OR_NO.get(folded(as_text(cell)), number_in(cell or 0))
    if tick not in (0, 1):
        raise bad_label(cell, "0 or 1")
    return bool(tick)


def _label_counts(outcomes: Doubles, counts: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    true, predicted = np.hsplit(outcomes, 2)
    return counts @ (true * predicted), counts @ predicted, counts @ true
