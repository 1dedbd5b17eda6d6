"""The texts to measure on: read from a file or generated, then dealt into turns of like length."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from .errors import BenchmarkError

T = TypeVar("T")

FILES = {
    "classify": "sst2_dev.jsonl",
    "embed": "stsb_dev.jsonl",
    "pairs": "snli_1k.jsonl",
    "passages": "trecqa_dev.jsonl",
    "questions": "xquad_en_first600.jsonl",
    "documents": "entity_documents.jsonl",
    "articles": "entity_msnbc.jsonl",
    "news": "entity_news.jsonl",
    "relations": "relations_dev.jsonl",
}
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


@dataclass(frozen=True)
class Data:
    """Where the texts come from. A folder holds public sets under the names in `FILES`."""

    folder: Path | None = None
    sentences: Path | None = None
    """To classify, in place of the folder's."""
    to_embed: Path | None = None

    def file(self, purpose: str) -> Path:
        if self.folder is None or not (self.folder / FILES[purpose]).is_file():
            raise BenchmarkError(f"needs --data, naming a folder that has {FILES[purpose]}")
        return self.folder / FILES[purpose]

    def examples(self, purpose: str) -> tuple[str, list[Example]]:
        """A name for the texts to classify or embed, and the texts, which are made up if no file has them."""
        named, count, words = (self.sentences, 800, 20) if purpose == "classify" else (self.to_embed, 2000, 12)
        if named is None and self.folder is None:
            return "generated sentences", generate_examples(count, words)
        path = named or self.file(purpose)
        return path.name, read_examples(path)


def read_rows(path: Path, *fields: str) -> list[dict[str, Any]]:
    """Read JSON Lines whose rows all have `fields`."""
    rows = _objects(path)
    for place, row in rows.items():
        if not isinstance(row, dict) or not all(field in row for field in fields):
            raise BenchmarkError(f"{place} needs an object with {', '.join(fields)}.")
    return list(rows.values())


def read_examples(path: Path) -> list[Example]:
    """Read JSON Lines with `text` (or `sentence1` and `sentence2`) and an optional `label`."""
    examples = []
    for place, row in _objects(path).items():
        texts = [row[field] for field in TEXT_FIELDS if field in row] if isinstance(row, dict) else []
        if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
            raise BenchmarkError(f'{place} needs a non-empty string in "text", or in "sentence1" and "sentence2".')
        label = row.get("label")
        examples += [Example(text, label if isinstance(label, int | str) else None) for text in texts]
    return examples


def _objects(path: Path) -> dict[str, Any]:
    """Each line's value, by its place in the file."""
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except (OSError, UnicodeDecodeError) as error:
        raise BenchmarkError(f"Cannot read {path} as UTF-8 text: {error}") from error
    rows = {}
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                rows[f"{path}, line {number}"] = json.loads(line)
        except ValueError as error:
            raise BenchmarkError(f"{path}, line {number} is not JSON. Give one object a line.") from error
    if not rows:
        raise BenchmarkError(f'{path} has no rows. Give one object a line, such as {{"text": "Good tea."}}.')
    return rows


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


def sample(ordered: Sequence[T], count: int) -> list[T]:
    """Take the middle item of each of `count` equal slices. Items repeat only if there are too few.

    From texts in order of length, any count gives the same length distribution. That is what lets a
    slow contender answer fewer requests without getting easier or harder ones.
    """
    return [ordered[(2 * index + 1) * len(ordered) // (2 * count)] for index in range(count)]


def deal(ordered: Sequence[T], turns: int, count: int) -> list[list[T]]:
    """Make `turns` lists of `count` items, each spanning all lengths and shuffled as traffic would be."""
    chosen = sample(ordered, turns * count)
    rng = random.Random(0)
    hands: list[list[T]] = [[] for _ in range(turns)]
    for neighbours in chunks(chosen, turns):
        # Dealing in a fixed order would hand the last turn the longest text of every group.
        rng.shuffle(neighbours)
        for hand, item in zip(hands, neighbours, strict=True):
            hand.append(item)
    for hand in hands:
        rng.shuffle(hand)
    return hands


def chunks(items: Sequence[T], size: int) -> list[list[T]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]
