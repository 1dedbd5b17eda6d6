"""The texts of the gravest mistakes, with the words that led to each. The rows are read from the file again."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from tqdm import tqdm

from ...archive.protocol import RoundService, Route
from ...errors import RoundserveError
from ...models.insights.attribution import OCCLUSION
from ...pipelines.scorer import Scorer
from ...playground.insights import effort, marked, subject, text_of
from ...tables.columns import texts_in
from ...tables.rows import Row
from ...tables.table import Table
from ..marks import slice_of
from .breakdown import Breakdown, Mistake

_TEXT_FIELDS = ("context", "text", "text_pair", "hypothesis", "question")
_MARGIN, _LONGEST_PLAIN, _LONGEST_PIECE = 160, 2000, 400
"""In characters: of text that the model did not read, of a text with no heat map, and of one word or gap."""


class Piece(NamedTuple):
    text: str
    importance: float | None = None
    is_unknown: bool = False
    is_unread: bool = False


@dataclass(frozen=True)
class HeatMap:
    mistake: Mistake
    slices: dict[str, str]
    passages: list[list[Piece]]
    subject: str | None
    """What the words speak for or against. None if the row has no insight."""
    effort: str
    notes: list[str]

    @property
    def strongest(self) -> float:
        return max((abs(each.importance or 0) for passage in self.passages for each in passage), default=0) or 1


def why_no_heat_maps(service: RoundService) -> str | None:
    record = service.record
    return None if record.interface.explains else f"{record.name} gives no insights, so these have no heat maps."


def heat_maps(service: RoundService, scorer: Scorer, table: Table, breakdown: Breakdown) -> list[HeatMap]:
    """Gravest first. One row is explained at a time, and only what is shown of it is kept."""
    wanted, found = {-each.earliness: each for each in breakdown.gravest()}, []
    rows = ((row, wanted[at]) for at, row in enumerate(islice(table, max(wanted, default=-1) + 1)) if at in wanted)
    redraw_seconds = 0.1 if sys.stderr.isatty() else 30
    for row, mistake in tqdm(rows, "Heat maps", len(wanted), mininterval=redraw_seconds, disable=not wanted):
        slices = {column: slice_of(row, column) for column in breakdown.marks.slices}
        found.append(_heat_map(service, scorer, row, mistake, slices))
    return sorted(found, key=lambda each: each.mistake, reverse=True)


def _heat_map(service: RoundService, scorer: Scorer, row: Row, mistake: Mistake, slices: dict[str, str]) -> HeatMap:
    texts = texts_in(row, scorer.columns)
    body = scorer.request_for(texts, row.cells)
    insight, refusal = _insight(service, body, mistake.target)
    reply = insight or _ask(service, body, Route())
    reply = reply if isinstance(reply, dict) else {}
    words = marked(insight["spans"], insight) if insight else []
    passages = [list(_pieces(text_of(body, name), name, words, reply)) for name in _fields(body, mistake.target)]
    notes = {
        f"No heat map: {refusal}": refusal,
        "The text was cut to the model's length.": reply.get("truncated"),
        "The model could not read what has a wavy line under it.": reply.get("unknown"),
        "These colours are only a rough guide.": insight and not insight.get("converged", True),
    }
    return HeatMap(
        mistake,
        slices,
        passages or [[Piece(_start(text, _LONGEST_PLAIN))] for text in texts],
        subject(insight) if insight else None,
        effort(insight) if insight else "",
        [note for note, holds in notes.items() if holds],
    )


def _insight(service: RoundService, body: Any, target: int | None) -> tuple[Any, str | None]:
    """By gradients, or else by occlusion; or why neither is to be had for this row."""
    if why_no_heat_maps(service):
        return None, None
    if "inputs" in body:
        return None, "the round explains single texts, and this is a pair."
    refusals = []
    for method in ({}, {"method": OCCLUSION}):
        try:
            return _ask(service, {**body, **method, "target": target}, Route(explain=True)), None
        except RoundserveError as error:
            refusals.append(str(error))
    return None, refusals[0]


def _ask(service: RoundService, body: Any, route: Route) -> Any:
    return service.run([service.parse(body, route)])[0]


def _fields(body: Mapping[str, Any], target: int | None) -> list[str]:
    if "documents" in body:
        return ["query", f"documents[{target or 0}]"]
    return [name for name in _TEXT_FIELDS if name in body]


def _pieces(text: str, field: str, words: list[dict[str, Any]], reply: Mapping[str, Any]) -> Iterator[Piece]:
    if own := [each for each in words if each["field"] == field]:
        is_cut = bool(reply.get("truncated") or "window" in reply)
        before, after = text[: own[0]["start"]], text[own[-1]["end"] :]
        yield Piece("…" * (len(before) > _MARGIN) + before[-_MARGIN:], is_unread=is_cut)
        yield from _between(text, own)
        yield Piece(_start(after, _MARGIN), is_unread=is_cut)
        return
    unknown = [each | {"is_unknown": True} for each in reply.get("unknown", ()) if each["field"] == field]
    own = [each for each in unknown if each["start"] < _LONGEST_PLAIN]
    end = own[-1]["end"] if own else 0
    yield Piece(text[: own[0]["start"] if own else 0])
    yield from _between(text, own)
    yield Piece(_start(text[end:], max(_LONGEST_PLAIN - end, _MARGIN)))


def _between(text: str, spans: list[dict[str, Any]]) -> Iterator[Piece]:
    """From the first span to the last."""
    end = spans[0]["start"] if spans else 0
    for span in spans:
        start = max(span["start"], end)
        yield Piece(_start(text[end:start], _LONGEST_PLAIN))
        end = max(span["end"], end)
        yield Piece(_start(text[start:end], _LONGEST_PIECE), span.get("importance"), span["is_unknown"])


def _start(text: str, most: int) -> str:
    return text[:most] + "…" * (len(text) > most)
