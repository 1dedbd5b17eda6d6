"""Scoring token classification by span F1: an entity is right when its start, its end and its label are."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ..activations import Doubles
from ..metrics import LabelCounts, Metrics, by_label, counted, macro_f1, precision_recall_f1
from ..scorer import LabelledFile, Prediction, Scorer, Verdict, as_text, bad_label, folded, one_of, unpacked, words_in
from ..tags import OUTSIDE, runs_of

Span: TypeAlias = tuple[int, int, str]

WORDS, TAGS = ("tokens", "words"), ("ner_tags", "tags")
_EXPECTED = 'a list of [start, end, label], or of {"start", "end", "label"}, or a tag such as B-PER for each word'
_LABEL_KEYS = ("label", "entity_group", "type", "entity_type", "entity")
_OTHER = "(not the model's)"


@dataclass(frozen=True, kw_only=True)
class Found(Prediction):
    spans: set[Span]


class _Labelled(NamedTuple):
    label: Any
    text: Any


class Spans(Scorer):
    prediction_columns = ("predicted_entities",)
    verdict_columns = ("right_entities", "wrong_entities", "missed_entities")
    drift_name = "share of a text's entities that differ"
    change_name = "other entities"
    label_unit = "entities"
    counts_other_labels = True

    def __init__(self, file: LabelledFile) -> None:
        super().__init__(file)
        listed = [column for column in file.all_columns if folded(column) in WORDS]
        if listed and not self.columns.lists and folded(self.columns.label or "") in map(folded, TAGS):
            self.columns = replace(self.columns, text=listed[0], lists=True)  # it is these that the tags line up with
        self._kinds = [*file.interface.labels, _OTHER]
        self._by_name = {folded(kind): kind for kind in self._kinds}

    def request(self, texts: list[str]) -> Any:
        return {"text": " ".join(self._words(texts[0]))}

    def _words(self, cell: Any) -> list[str]:
        return words_in(cell, self.columns.lists)

    def read(self, reply: Any) -> Prediction:
        entities = [each | {"score": round(each["score"], 6)} for each in reply["entities"]]
        shown = "; ".join(f"{each['text']} ({each['label']})" for each in entities) or "(none)"
        # The second round of a comparison may call a kind as the file does.
        kinds = [self.meaning(each["label"]) or self._kind(each["label"]) for each in entities]
        spans = {(each["start"], each["end"], kind) for each, kind in zip(entities, kinds, strict=True)}
        return Found({"predicted_entities": entities}, shown, gist=[each["label"] for each in entities], spans=spans)

    def _kind(self, name: str) -> str:
        return self.meaning(self.label_map(name)) or _OTHER

    def meaning(self, name: Any) -> str | None:
        return self._by_name.get(folded(as_text(name)))

    def choices(self) -> str | None:
        return one_of(self.label_names)

    def names_in(self, label: Any) -> list[Any]:
        return [kind for *_, kind in _spans(label.label, self._words(label.text))]

    def label_in(self, cells: Mapping[str, Any]) -> Any:
        label = super().label_in(cells)
        return None if label is None else _Labelled(label, cells.get(self.columns.text or ""))

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        assert isinstance(prediction, Found)
        marked = _spans(label.label, self._words(label.text))
        true = {(start, end, self._kind(kind)) for start, end, kind in marked if not self.label_map.leaves_out(kind)}
        right = true & prediction.spans
        counts = [Counter(kind for *_, kind in spans) for spans in (right, prediction.spans, true)]
        wrong, missed = len(prediction.spans - right), len(true - right)
        cells = dict(zip(self.verdict_columns, (len(right), wrong, missed), strict=True))
        outcome = tuple(each[kind] for each in counts for kind in self._kinds)
        text = " ".join(self._words(label.text))
        truth = "; ".join(f"{text[start:end]} ({kind})" for start, end, kind in sorted(true)) or "(none)"
        gravity, target = _worst_fault(prediction, true)
        return Verdict(outcome, truth, -wrong - missed, cells, bool(wrong or missed), gravity, target)

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        totals = (counts @ outcomes).reshape(3, -1)
        precision, recall, f1 = map(float, precision_recall_f1(*totals.sum(axis=1)))
        return {"F1": f1, "precision": precision, "recall": recall, "macro F1": macro_f1(*totals)}

    def label_counts(self, outcomes: Doubles, counts: Doubles) -> dict[str, LabelCounts]:
        totals = (counts @ outcomes).reshape(3, -1)
        used = np.flatnonzero(totals.any(axis=0))
        right, predicted, true = totals[:, used]
        return by_label([self._kinds[index] for index in used], right, predicted, true)

    def drift(self, first: Prediction, second: Prediction) -> float:
        assert isinstance(first, Found) and isinstance(second, Found)
        return len(first.spans ^ second.spans) / max(len(first.spans | second.spans), 1)

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return self.drift(first, second) > 0


def _worst_fault(found: Found, true: set[Span]) -> tuple[float, int | None]:
    """The score and the start of the surest wrong entity; or else 0, and the start of the first that was missed."""
    scores = {each["start"]: each["score"] for each in found.cells.get("predicted_entities", ())}
    wrong = [(scores.get(start, 0.0), start) for start, _, _ in found.spans - true]
    return max(wrong, default=(0.0, min((start for start, _, _ in true - found.spans), default=None)))


def _spans(label: Any, words: list[str]) -> list[Span]:
    listed = label.split() if isinstance(label, str) and label is unpacked(label) else unpacked(label)
    if not isinstance(listed, list):
        raise bad_label(label, _EXPECTED)
    if listed and all(isinstance(each, str) for each in listed):
        return _from_tags(label, listed, words)
    if listed and all(isinstance(each, int) for each in listed):
        raise bad_label(label, "a list of tags by name, such as B-PER; the file does not say what its numbers mean")
    spans = []
    for each in listed:
        if isinstance(each, dict):
            each = [each.get("start"), each.get("end"), next((each[key] for key in _LABEL_KEYS if key in each), None)]
        match each:
            case [int(start), int(end), str(kind), *_] if 0 <= start < end <= len(" ".join(words)):
                spans.append((start, end, kind))
            case _:
                raise bad_label(label, _EXPECTED)
    return spans


def _from_tags(label: Any, tags: list[str], words: list[str]) -> list[Span]:
    places = [match.span() for match in re.finditer(r"\S+", " ".join(words))]
    if len(tags) == len(words) > 1:  # a word of a list may have a space in it
        starts = accumulate((len(word) + 1 for word in words), initial=0)
        places = [(start, start + len(word)) for start, word in zip(starts, words, strict=False)]
    if len(tags) != len(places):
        raise bad_label(label, f"a tag for each of the text's {counted(len(places), 'word')}, or a list of spans")
    return [(places[run[0]][0], places[run[-1]][1], kind) for kind, run in runs_of(tags) if kind != OUTSIDE]
