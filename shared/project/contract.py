"""What the callers of a task rely on, and which changes break it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from ..archive.record import Record

_MOST_LABELS_SHOWN = 12


@dataclass(frozen=True)
class Contract:
    """Of one build. What could not be learned is None."""

    name: str
    digest: str | None = None
    mode: str | None = None
    labels: list[str] | None = None
    width: int | None = None
    signature: str | None = None

    @classmethod
    def of(cls, record: Record, reply: bytes | None = None) -> Self:
        """`reply` answers the record's example. Where `has_width`, it shows the width, which no record has."""
        labels = record.interface.labels
        if record.mode == "token_classification":  # no reply shows their order
            labels = sorted(labels)
        return cls(record.name, record.digest, record.mode, labels, width_in(reply), record.interface.signature)

    def __str__(self) -> str:
        return self.name + (f" ({self.digest[:12]})" if self.digest else "")

    def is_same_build(self, other: Self) -> bool:
        return (self.name, self.digest) == (other.name, other.digest)

    def breaks(self, old: Self) -> list[str]:
        """Each way in which a caller of `old` would be let down."""

        def differs(key: str) -> bool:
            before, after = getattr(old, key), getattr(self, key)
            return before is not None and after is not None and before != after

        found = []
        if differs("mode"):
            found.append(f"the mode goes from {old.mode} to {self.mode}")
        if old.labels and self.labels is not None and differs("labels"):
            what = "the order of the labels goes" if sorted(old.labels) == sorted(self.labels) else "the labels go"
            found.append(f"{what} from {_listed(old.labels, self.labels)} to {_listed(self.labels, old.labels)}")
        if differs("width"):
            found.append(f"the vector width goes from {old.width} to {self.width}")
        if differs("signature"):
            found.append(f"the signature scheme goes from {old.signature} to {self.signature}")
        return found


def has_width(record: Record) -> bool:
    return record.mode == "embedding"


def width_in(reply: bytes | None) -> int | None:
    with suppress(ValueError, LookupError, TypeError):
        return len(json.loads(reply or b"")["sentence_embeddings"][0])
    return None


def _listed(labels: list[str], others: list[str]) -> str:
    """A long list is shown from where the two differ."""
    if len(labels) <= _MOST_LABELS_SHOWN:
        return ", ".join(labels) or "none"
    start = next((at for at, (one, other) in enumerate(zip(labels, others, strict=False)) if one != other), len(others))
    shown = labels[start : start + _MOST_LABELS_SHOWN]
    return f"{', '.join(['...'] * bool(start) + shown + ['...'])} ({len(labels)} in all)"
