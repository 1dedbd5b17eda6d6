"""The texts to measure on: read from a file or generated, then dealt into passes of like length."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from .errors import BenchmarkError

T = TypeVar("T")

TEXT_FIELDS = ("text", "sentence1", "sentence2")

_SUBJECTS = ("the film", "this story", "her second novel", "the cast", "our waiter", "the hotel", "its score")
_VERBS = ("is", "feels", "was", "seems", "remains", "turns out to be")
_DEGREES = ("rather", "surprisingly", "often", "never", "thoroughly", "a little too")
_PRAISE = ("charming", "sharp", "generous", "funny", "unforgettable", "well-paced", "honest")
_BLAME = ("dull", "clumsy", "overpriced", "lifeless", "incoherent", "tiresome", "cold")
_ASIDES = ("from start to finish", "despite the rain", "for a tuesday evening", "in the last half hour")
_LINKS = (", and", ", while", "; besides ,", "because")


@dataclass(frozen=True)
class Example:
    text: str
    label: int | str | None = None


def read_examples(path: Path) -> list[Example]:
    """Read JSON Lines with `text` (or `sentence1` and `sentence2`) and an optional `label`."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise BenchmarkError(f"Cannot read {path} as UTF-8 text: {error}") from error
    examples = [
        example
        for number, line in enumerate(lines, start=1)
        if line.strip()
        for example in _parse(line, f"{path}, line {number}")
    ]
    if not examples:
        raise BenchmarkError(f'{path} has no rows. Give one object a line, such as {{"text": "Good tea."}}.')
    return examples


def _parse(line: str, place: str) -> list[Example]:
    try:
        row = json.loads(line)
    except ValueError as error:
        raise BenchmarkError(f"{place} is not JSON. Give one object a line.") from error
    texts = [row[field] for field in TEXT_FIELDS if field in row] if isinstance(row, dict) else []
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise BenchmarkError(f'{place} needs a non-empty string in "text", or in "sentence1" and "sentence2".')
    label = row.get("label")
    return [Example(text, label if isinstance(label, int | str) else None) for text in texts]


def generate_examples(count: int, mean_words: int) -> list[Example]:
    """Make the same unlabelled sentences every time, with the long right tail that real lengths have."""
    rng = random.Random(mean_words)
    examples = []
    for _ in range(count):
        length = max(3, round(rng.gammavariate(4, mean_words / 4)))
        words = _review(rng)
        examples.append(Example(" ".join(next(words) for _ in range(length)) + " ."))
    return examples


def _review(rng: random.Random) -> Iterator[str]:
    opinions = rng.choice((_PRAISE, _BLAME))
    while True:
        for choices in (_SUBJECTS, _VERBS, _DEGREES, opinions, _ASIDES, _LINKS):
            yield from rng.choice(choices).split()


def spread(ordered: Sequence[T], count: int) -> list[T]:
    """Take the middle item of each of `count` equal slices. Items repeat only if there are too few.

    From texts in order of length, any count gives the same length distribution. That is what lets a
    slow contender answer fewer requests without getting easier or harder ones.
    """
    return [ordered[(2 * index + 1) * len(ordered) // (2 * count)] for index in range(count)]


def deal(ordered: Sequence[T], passes: int, count: int) -> list[list[T]]:
    """Make `passes` lists of `count` items, each spanning all lengths and shuffled as traffic would be."""
    chosen = spread(ordered, passes * count)
    rng = random.Random(0)
    hands: list[list[T]] = [[] for _ in range(passes)]
    for neighbours in chunks(chosen, passes):
        # Dealing in a fixed order would hand the last pass the longest text of every group.
        rng.shuffle(neighbours)
        for hand, item in zip(hands, neighbours, strict=True):
            hand.append(item)
    for hand in hands:
        rng.shuffle(hand)
    return hands


def chunks(items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
