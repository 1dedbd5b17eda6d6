"""Token classification: the names, addresses or other stretches of a text that a model tags."""

from collections.abc import Mapping
from typing import Any

from .. import shapes
from ..mode import Mode
from ..scorer import SINGLES, TextColumns, one_line
from .entities import Aggregation
from .pipeline import TokenClassification
from .scoring import TAGS, WORDS, Spans


class Text(shapes.InsightRequest):
    """One text, signed. "target" is the position of a character in the word to explain."""

    text: str
    target: int | None = None


class Parameters(shapes.Shape):
    aggregation_strategy: Aggregation | None = None
    ignore_labels: list[str] | None = None


class Bulk(shapes.Shape):
    """Many texts, unsigned."""

    inputs: str | list[str]
    parameters: Parameters | None = None


class Entity(shapes.Shape):
    start: int
    end: int
    text: str
    label: str
    score: float


class Entities(shapes.Shape):
    entities: list[Entity]


class SignedEntities(shapes.Receipt, Entities): ...


class ExplainedEntities(shapes.Insight, Entities):
    importances: list[float]
    target: int
    explained: Entity
    window: shapes.Window


class EntityGroup(shapes.Shape):
    entity_group: str
    score: float
    word: str
    start: int
    end: int


def _show(reply: Mapping[str, Any]) -> list[str] | None:
    found = reply.get("entities")
    if not isinstance(found, list) or not all(isinstance(each, dict) and "score" in each for each in found):
        return None
    rows = [(f"{each['start']}-{each['end']}", one_line(each["label"]), each) for each in found]
    first, second = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    lines = [
        f"{at:>{first}}  {label:<{second}}  {each['score']:.4f}  {one_line(each['text'])}" for at, label, each in rows
    ]
    return lines or ["(no entities)"]


MODE = Mode(
    pipeline=TokenClassification,
    request=Text | Bulk | str,
    reply=SignedEntities | list[EntityGroup] | list[list[EntityGroup]],
    insight=ExplainedEntities,
    scorer=Spans,
    text_columns=(*SINGLES, TextColumns(WORDS, lists=True)),
    label_columns=("entities", "spans", "labels", *TAGS),
    show=_show,
    architecture="ForTokenClassification",
)
