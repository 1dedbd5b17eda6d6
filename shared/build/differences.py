"""How far a reply is from the one that a model gives here. Numbers are off by some amount; all else is equal or not."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from ..fields import quoted

_IN_EVERY_BUILD = {"label_set"}
"""The digest says whether a round gives these, so no repack adds one. To leave it out would hide the model's doubt."""


@dataclass(frozen=True)
class Difference:
    place: str
    size: float = math.inf
    """As a share of the true number, or of the true vector's length. Below 1, it is the difference itself."""

    def describe(self, tolerance: float) -> str:
        """It quotes no value, since a value may be a piece of the request's text."""
        amount = f"is off by {self.size:.2g}, where {tolerance:g} is allowed" if self.size < math.inf else "differs"
        return f"{quoted(self.place.removeprefix('.'))} {amount}"


def differences(claimed: Any, true: Any, place: str = "") -> Iterator[Difference]:
    """Only of what is claimed: an archive that was repacked since may answer with more fields."""
    if isinstance(claimed, dict) and isinstance(true, dict) and bool(claimed) == bool(true):
        for name, value in claimed.items():
            inner = f"{place}.{name}"
            yield from differences(value, true[name], inner) if name in true else [Difference(inner)]
        yield from (Difference(f"{place}.{name}") for name in _IN_EVERY_BUILD & (true.keys() - claimed.keys()))
    elif _is_sparse(claimed) and _is_sparse(true):
        yield from _of_terms(claimed, true, place)
    elif isinstance(claimed, list) and isinstance(true, list) and len(claimed) == len(true):
        if all(isinstance(each, float) for each in true) and all(map(_is_number, claimed)):
            yield _of_vectors(claimed, true, place)
        else:
            for at, pair in enumerate(zip(claimed, true, strict=True)):
                yield from differences(pair[0], pair[1], f"{place}[{at}]")
    elif isinstance(true, float) and _is_number(claimed):  # JavaScript writes 1.0 as 1
        yield _of_vectors([claimed], [true], place)
    elif claimed != true or isinstance(claimed, bool) != isinstance(true, bool):
        yield Difference(place)


def _of_vectors(claimed: list[float], true: list[float], place: str) -> Difference:
    """As a whole: each of an embedding's numbers is so small that any other embedding would be near it."""
    return Difference(place, math.dist(claimed, true) / max(1, math.hypot(*true)))


def _of_terms(claimed: list[Any], true: list[Any], place: str) -> Iterator[Difference]:
    """A term whose weight is nearly nothing is listed on one CPU and not on the next."""
    ours, theirs = ({term["index"]: term for term in terms} for terms in (claimed, true))
    if len(ours) < len(claimed):
        yield Difference(place)
    indices = list(ours | theirs)
    weights = [[terms[index]["value"] if index in terms else 0 for index in indices] for terms in (ours, theirs)]
    yield _of_vectors(weights[0], weights[1], place)
    for at, term in enumerate(claimed):
        if same := theirs.get(term["index"]):
            yield from differences(term | {"value": 0}, same | {"value": 0}, f"{place}[{at}]")


def _is_sparse(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(each, dict) and _is_number(each.get("index")) and _is_number(each.get("value")) for each in value
    )


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
