"""Scoring entity linking. A link is right when its start, its end and its entity are a true mention's."""

from dataclasses import dataclass
from typing import Any

from ..activations import Doubles
from ..metrics import Metrics, counted, precision_recall_f1
from ..scorer import Prediction, Scorer, Verdict, bad_label, unpacked
from .documents import NO_ENTITY

_EXPECTED = 'a list of [start, end, title] or of {"start", "end", "entity_id"}'


@dataclass(frozen=True, kw_only=True)
class Linked(Prediction):
    titles: set[tuple[int, int, str]]
    """Each link's start, end and document."""
    ids: set[tuple[int, int, str]]
    """The same links by Wikidata id, where the index has one."""


class Links(Scorer):
    verdict_columns = ("right_links", "wrong_links", "missed_links")
    drift_name = "share of a text's links that differ"
    change_name = "other links"
    prediction_columns = ("predicted_spans",)

    def request(self, texts: list[str]) -> Any:
        return {"text": texts[-1], "annotation_type": "char"}

    def read(self, reply: Any) -> Prediction:
        links = [(start, end, title) for start, end, title, _ in reply["spans"] if title != NO_ENTITY]
        ids = {each["text"]: (each["metadata"] or {}).get("wikidata_id") for each in reply["candidates"]["span"]}
        return Linked(
            {"predicted_spans": reply["spans"]},
            f"{counted(len(links), 'link')}: {'; '.join(dict.fromkeys(title for *_, title in links))}".rstrip(": "),
            titles=set(links),
            ids={(start, end, str(ids[title])) for start, end, title in links if ids.get(title)},
        )

    def judge(self, label: Any, prediction: Prediction) -> Verdict:
        assert isinstance(prediction, Linked)
        true = _true_links(label)
        right = len({link[:2] for link in true & (prediction.titles | prediction.ids)})
        wrong, missed = len(prediction.titles) - right, len(true) - right
        cells = dict(zip(self.verdict_columns, (right, wrong, missed), strict=True))
        return Verdict((right, right + wrong, len(true)), counted(len(true), "link"), -wrong - missed, cells)

    def measure(self, outcomes: Doubles, counts: Doubles) -> Metrics:
        precision, recall, f1 = map(float, precision_recall_f1(*(counts @ outcomes)))
        return {"F1": f1, "precision": precision, "recall": recall}

    def drift(self, first: Prediction, second: Prediction) -> float:
        assert isinstance(first, Linked) and isinstance(second, Linked)
        return len(first.titles ^ second.titles) / max(len(first.titles | second.titles), 1)

    def changed(self, first: Prediction, second: Prediction) -> bool:
        return self.drift(first, second) > 0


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
