"""What goes into the store, and what comes out."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias, get_args

from ..errors import ConfigError

Source: TypeAlias = Literal["playground", "import", "traffic", "shadow"]
Verdict: TypeAlias = Literal["agree", "disagree", "flag"]
Status: TypeAlias = Literal["failed", "unlabelled", "disputed", "validated", "pending"]
"""The first that fits: its signature failed; it has no label; it has too many objections; enough agree; or none."""
Label: TypeAlias = str | list[str] | dict[str, Any]
"""A label's name, or for a multi-label round a list of names, which may be empty.

For a question it is the answer's text, or ``{"text", "start"}`` to say where in the passage, or `NO_ANSWER`.
"""

DOWNLOAD_FORMAT = 1
"""Of a line in a download of the playground, and in `examples list --json`."""
NO_ANSWER = ""
SOURCES: tuple[Source, ...] = get_args(Source)
ATTEMPTS: tuple[Source, ...] = ("playground", "import")
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
STATUSES: tuple[Status, ...] = get_args(Status)


def person(name: str | None) -> str | None:
    """Names that differ only in letter case, or in the space around them, may be one person's, and so count as one."""
    return name and name.strip().lower()


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """A request and its reply, as parsed JSON. Both come back exactly, so the receipt still verifies."""

    task: str
    round: int
    mode: str
    source: Source
    request: Any
    reply: Any
    verified: bool | None = None
    """Whether the signature verified. None if there is none, or if nobody has checked it yet."""
    author: str | None = None
    """An attempt needs one, and traffic has none."""
    label: Label | None = None
    created_at: float = field(default_factory=time.time)
    expires_at: float | None = None
    """In seconds since the epoch. From then on nothing finds the row, and `purge` removes it."""
    other_round: int | None = None
    """The round that was compared, or the shadow's candidate."""
    other_reply: Any = None
    other_verified: bool | None = None
    differs: bool | None = None
    """Whether the two rounds disagree. If they do, a shadow row is up for review."""
    details: dict[str, Any] | None = None
    """What else the server knew, such as the route, or a ``uid`` from a header. `erase` looks for fields here too."""

    @property
    def round_name(self) -> str:
        return f"{self.task}/r{self.round}"


@dataclass(frozen=True)
class Review:
    reviewer: str
    verdict: Verdict
    created_at: float


@dataclass(frozen=True, kw_only=True)
class Example(Exchange):
    """A stored exchange."""

    id: int
    """Rises with each row, and is never used again."""
    labeller: str | None
    """Who gave the label: the author, or the reviewer who proposed it."""
    fooled: bool | None
    """Whether the reply is at odds with the label. None if there is no label, or the round does not have it."""
    status: Status
    reviews: tuple[Review, ...]


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Which rows. None lets any through."""

    task: str | None = None
    round: int | None = None
    other_round: int | None = None
    author: str | None = None
    sources: Sequence[Source] | None = None
    status: Status | None = None
    fooled: bool | None = None
    differs: bool | None = None
    for_review: bool | None = None
    since: float | None = None
    until: float | None = None
    ids: Sequence[int] | None = None


@dataclass(frozen=True)
class Rule:
    """An example is validated once `agreements` reviewers agree, and at most `objections` disagree or flag it."""

    agreements: int = 2
    objections: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.agreements <= 1000 and 0 <= self.objections <= 1000):
            raise ConfigError("the numbers of agreements and of objections must be from 0 to 1000")

    @classmethod
    def from_environment(cls) -> Self:
        given = {}
        for name in ("agreements", "objections"):
            variable = f"ROUNDSERVE_EXAMPLES_{name.upper()}"
            try:
                given[name] = int(os.environ.get(variable) or getattr(cls, name))
            except ValueError:
                raise ConfigError(f"{variable} must be a whole number") from None
        return cls(**given)

    def __str__(self) -> str:
        agree = "1 reviewer agrees" if self.agreements == 1 else f"{self.agreements} reviewers agree"
        against = (
            f"at most {self.objections} of them disagree or flag" if self.objections else "none disagrees or flags"
        )
        return f"An example is validated when {agree} and {against} it."


@dataclass(frozen=True, kw_only=True)
class Summary:
    """The counts of one round. The five statuses add up to `total`."""

    task: str
    round: int
    total: int
    failed: int
    unlabelled: int
    disputed: int
    validated: int
    pending: int
    judged: int
    """Those that have a label to judge the reply by, and no failed signature."""
    fooled: int
    """Of the judged, those that fooled the round by their labeller's word."""
    validated_fooled: int

    @property
    def validated_error_rate(self) -> float | None:
        """As Dynabench has it: the validated mistakes, as a share of all that were judged."""
        return self.validated_fooled / self.judged if self.judged else None
