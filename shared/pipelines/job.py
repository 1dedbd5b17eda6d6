"""A request that passed every check, and what the model could not read of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..models.tokens import Tokens


@dataclass(frozen=True)
class Field:
    """One of a request's texts, within what was tokenized."""

    name: str
    start: int = 0
    """After a prompt, or the first words of a template."""
    length: int | None = None
    """If more follows it."""


@dataclass(frozen=True)
class Origin:
    """Where one of the model's inputs comes from."""

    number: int
    """Of the request's text or pair. All of its windows have the same."""
    fields: Sequence[Field] = ()
    """For each text of the input. Empty if the reply is in another's shape, and has no place for "unknown"."""


@dataclass(kw_only=True)
class Job:
    """Pipelines subclass it with what their reply needs."""

    inputs: list[Tokens]
    """What the model reads. Its size decides whether the job runs in the background."""
    signed: bool = False
    """Whether its prediction is signed unasked. The service signs any other reply if the request has "receipt"."""
    insight: bool = False
    """The service sets it."""
    predicted: list[str] = field(default_factory=list)
    """The labels that `predict` gave, for the metrics."""
    passed: list[str] = field(default_factory=list)
    """Likewise, those that reached their thresholds."""
    scores: list[float] = field(default_factory=list)
    """Likewise, the score of each answer."""

    def forget_answers(self) -> None:
        """Before it runs, since a job whose batch failed runs again."""
        self.predicted, self.passed, self.scores = [], [], []

    @property
    def size(self) -> int:
        return sum(map(len, self.inputs))

    def origin(self, at: int) -> Origin:
        """Of input number `at`. A mode overrides it to name the fields, or where a text takes several inputs."""
        return Origin(at)

    @property
    def truncated(self) -> int:
        """How many of its texts were cut."""
        return len({self.origin(at).number for at, tokens in enumerate(self.inputs) if tokens.truncated})

    @property
    def with_unknown(self) -> int:
        """How many of its texts the tokenizer read in part as unknown."""
        return len({self.origin(at).number for at, tokens in enumerate(self.inputs) if tokens.unknown})

    def unknown(self, inputs: range | None = None) -> list[dict[str, Any]]:
        """Those stretches, as a reply lists them. Windows overlap, so some are read twice."""
        found: dict[str, set[tuple[int, int]]] = {}
        for at in range(len(self.inputs)) if inputs is None else inputs:
            tokens = self.inputs[at]
            for source, own in enumerate(self.origin(at).fields if tokens.unknown else ()):
                places = ((start, end) for of, start, end in tokens.unknown if of == source)
                found.setdefault(own.name, set()).update(_within(own, *place) for place in places)
        return [
            {"field": name, "start": start, "end": end}
            for name, places in found.items()
            for start, end in _joined(sorted(places))
        ]


def _within(field: Field, start: int, end: int) -> tuple[int, int]:
    end -= field.start
    return max(start - field.start, 0), end if field.length is None else min(end, field.length)


def _joined(places: list[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in (place for place in places if place[0] < place[1]):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        else:
            joined.append((start, end))
    return joined
