"""What a verified reply gives its caller."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Exchange:
    """A request as it was sent, and the reply whose receipt covers it."""

    request: Mapping[str, Any] = field(repr=False)
    reply: Mapping[str, Any] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Verified:
    """Keep `request` and `reply` to prove the result later."""

    round_id: int
    truncated: bool
    request: Mapping[str, Any] = field(repr=False)
    reply: Mapping[str, Any] = field(repr=False)

    @property
    def unknown(self) -> list[dict[str, Any]]:
        """The ``field``, ``start`` and ``end`` of each stretch that the tokenizer read as unknown."""
        return list(self.reply.get("unknown", ()))


@dataclass(frozen=True)
class Prediction(Verified):
    label: str
    prob: dict[str, float]

    @property
    def passed(self) -> list[str] | None:
        """The labels at or above their thresholds. None if the round has no threshold."""
        return self.reply.get("passed")

    @property
    def label_set(self) -> list[str] | None:
        """The labels that cannot be ruled out. None unless the round was calibrated with a coverage."""
        return self.reply.get("label_set")


@dataclass(frozen=True)
class Answer(Verified):
    text: str
    start: int
    end: int
    prob: float


@dataclass(frozen=True)
class Ranking(Verified):
    results: list[dict[str, Any]]
    """Each document's ``index``, ``score`` and ``truncated``, best first."""


@dataclass(frozen=True)
class Tagged(Verified):
    entities: list[dict[str, Any]]
    """Each one's ``start``, ``end``, ``text``, ``label`` and ``score``."""


@dataclass(frozen=True)
class Explanation(Verified):
    spans: list[dict[str, Any]]
    """Each word's ``field``, ``start``, ``end``, ``text`` and ``importance``. `reply` also has the prediction."""
    converged: bool
