"""Scoring entity linking.

A link is right when its start, its end and its entity are a true mention's. A triplet is right when both spans, their
order and the relation are a true one's.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..activations import Doubles
from ..metrics import Metrics, counted, precision_recall_f1
from ..scorer import LabelledFile, Prediction, Scorer, Verdict, bad_label, folded, is_blank, unpacked
from .documents import NO_ENTITY
from .relik import in_words

_Triplet: TypeAlias = tuple[int, int, str, int, int]

_EXPECTED = 'a list of [start, end, title] or of {"start", "end", "entity_id"}'
_EXPECTED_TRIPLETS = "a list of [[start, end], relation, [start, end]]"
_RELATION_COLUMNS = ("relations", "triplets")


@dataclass(frozen=True, kw_only=True)
class Linked(Prediction):
    titles: set[tuple[int, int, str]]
    """Each link's start, end and document."""
    ids: set[tuple[int, int, str]]
    """The same links by Wikidata id, where the index has one."""
    triplets: set[_Triplet]


class Links(Scorer):
    """An outcome is how many are right, predicted and true: of links, then of triplets, as far as the file has them."""

    drift_name = "share of a text's links and triplets that differ"
    change_name = "other links or triplets"
    gravity_name = "wrong and missed"

    def __init__(self, file: LabelledFile) -> None:
        super().__init__(file)
        named = (each for name in _RELATION_COLUMNS for each in file.all_columns if folded(each) == name)
        label, relations = file.columns.label, next(named, None)
        if label and folded(label) in _RELATION_COLUMNS:
            label, relations = None, label
        self._judged = {noun: column for noun, column in (("link", label), ("triplet", relations)) if column}
        self.labelled = bool(self._judged)
        has_relations = file.interface.function is not None
        self.prediction_columns = ["predicted_spans", *["predicted_triplets"] * has_relations]
        self.verdict_columns = [name for noun in self._judged for name in _verdict_columns(noun)]  # type: ignore[misc]

    def meaning(self, name: Any) -> str | None:
        """The record lists neither documents nor relations, so any name may be one."""
        return str(name)

    def choices(self) -> str | None:
        return "a document or a relation"

    def request(self, texts: list[str]) -> Any:
        return {"text": texts[-1], "annotation_type": "char"}

    def read(self, reply: Any) -> Prediction:
        links = [(start, end, title) for start, end, title, _ in reply["spans"] if title != NO_ENTITY]
        ids = {each["text"]: (each["metadata"] or {}).get("wikidata_id") for each in reply["candidates"]["span"]}
        triplets = reply.get("triplets", [])
        shown = _listed("link", [title for *_, title in links])
        return Linked(
            {"predicted_spans": reply["spans"], "predicted_triplets": triplets},
            f"{shown}. {_listed('triplet', [in_words(*each[:3]) for each in triplets])}" if triplets else shown,
            gist=[
                *(title for *_, title in links),
                *(f"{one[2]} {name} {other[2]}" for one, name, other, _ in triplets),
            ],
            titles=set(links),
            ids={(start, end, str(ids[title])) for start, end, title in links if ids.get(title)},
            triplets=_triplets_in(triplets),
        )

    def label_in(self, cells: Mapping[str, Any]) -> Any:
        """A row may have its links marked and not its relations, or the reverse."""
        cells = {noun: cells.get(column) for noun, column in self._judged.items()}
        return {noun: cell for noun, cell in cells.items() if not is_blank(cell)} or None

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        assert isinstance(prediction, Linked)
        counts = {}
        if "link" in label:
            links = self._mapped(_true_links(label["link"]))
            right = {link[:2] for link in links & (prediction.titles | prediction.ids)}
            counts["link"] = (len(right), len(prediction.titles), len(links))
        if "triplet" in label:
            triplets = self._mapped(_triplets_in(label["triplet"]))
            counts["triplet"] = (len(triplets & prediction.triplets), len(prediction.triplets), len(triplets))
        cells: dict[str, int] = {}
        for noun, (both, predicted, true) in counts.items():
            cells |= zip(_verdict_columns(noun), (both, predicted - both, true - both), strict=True)
        faults = sum(predicted + true - 2 * both for both, predicted, true in counts.values())
        return Verdict(
            tuple(number for noun in self._judged for number in counts.get(noun, (0, 0, 0))),
            ", ".join(counted(true, noun) for noun, (*_, true) in counts.items()),
            -faults,
            cells,
            faults > 0,
            faults,
        )

    def _mapped(self, true: set[Any]) -> set[Any]:
        """The third item of a link is its document, and that of a triplet its relation."""
        kept = (each for each in true if not self.label_map.leaves_out(each[2]))
        return {(*each[:2], self.label_map(each[2]), *each[3:]) for each in kept}

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        metrics: Metrics = {}
        for noun, totals in zip(self._judged, (counts @ outcomes).reshape(-1, 3), strict=True):
            precision, recall, f1 = map(float, precision_recall_f1(*totals))
            prefix = "" if noun == "link" else f"{noun} "
            metrics |= {f"{prefix}F1": f1, f"{prefix}precision": precision, f"{prefix}recall": recall}
        return metrics

    def drift(self, first: Prediction, second: Prediction) -> float:
        assert isinstance(first, Linked) and isinstance(second, Linked)
        before, after = ({*each.titles, *each.triplets} for each in (first, second))
        return len(before ^ after) / max(len(before | after), 1)

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return self.drift(first, second) > 0


def _verdict_columns(noun: str) -> list[str]:
    return [f"{verdict}_{noun}s" for verdict in ("right", "wrong", "missed")]


def _listed(noun: str, names: list[str]) -> str:
    return f"{counted(len(names), noun)}: {'; '.join(dict.fromkeys(names))}".rstrip(": ")


def _triplets_in(label: Any) -> set[_Triplet]:
    """A reply's own triplets are such a label too."""
    listed = unpacked(label)
    if not isinstance(listed, list):
        raise bad_label(label, _EXPECTED_TRIPLETS)
    triplets = set()
    for each in listed:
        match each:
            case [[int(start), int(end), *_], str(relation), [int(other_start), int(other_end), *_], *_]:
                triplets.add((start, end, relation, other_start, other_end))
            case _:
                raise bad_label(label, _EXPECTED_TRIPLETS)
    return triplets


def _true_links(label: Any) -> set[tuple[int, int, str]]:
    mentions = unpacked(label)
    if not isinstance(mentions, list):
        raise bad_label(label, _EXPECTED)
    links = set()
    for each in mentions:
        match each:
            case {"in_kb": False} | {"optional": True} | {"parent": int() | str()}:
                pass  # ELEVANT's marks for a mention that a linker need not find
            case {"start": int(start), "end": int(end), "entity_id": str(name)} | [int(start), int(end), str(name), *_]:
                if name != NO_ENTITY:
                    links.add((start, end, name))
            case _:
                raise bad_label(label, _EXPECTED)
    return links
