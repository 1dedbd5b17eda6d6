"""The parts that requests and replies share, as types. They document the API; a pipeline does the checking."""

from dataclasses import dataclass
from typing import dataclass_transform

from ..models.insights.attribution import Method as Method


@dataclass_transform(kw_only_default=True)
class Shape:
    """A JSON object. The build has pydantic turn it into a JSON Schema, so an archive needs no pydantic."""

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)


class Receipt(Shape):
    task: str
    task_id: int
    round_id: int
    model: str
    key_id: str
    issued_at: int
    signed: str


class Window(Shape):
    """A stretch of one of the request's texts, in code points."""

    field: str
    start: int
    end: int


class WordImportance(Window):
    text: str
    importance: float


class InsightRequest(Shape):
    """With a mode's own `target`, these ask for an insight."""

    insight: bool = False
    method: Method | None = None
    steps: int | None = None


class Insight(Shape):
    words: list[str]
    spans: list[WordImportance]
    method: Method
    steps: int
    delta: float | None
    converged: bool
