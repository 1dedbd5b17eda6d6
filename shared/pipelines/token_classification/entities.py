"""From each token's scores to words, and from words to entities, by the rules of transformers' pipeline."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Any, Literal, TypeAlias, get_args

from ...models.insights.words import whole_graphemes
from ...models.tokenizer import Pieces, Tokenizer
from ...models.tokens import Doubles
from ..tags import runs_of

Aggregation: TypeAlias = Literal["first", "average", "max", "simple"]
AGGREGATIONS = get_args(Aggregation)


@dataclass(frozen=True)
class Passage:
    text: str
    offsets: list[tuple[int, int]]
    words: list[range]
    """The tokens of each."""

    def describe(self, words: Sequence[int], label: str, score: float) -> dict[str, Any]:
        """The stretch has no space at its ends, and keeps the accents that an uncased tokenizer drops."""
        start, end = self.offsets[self.words[words[0]][0]][0], self.offsets[self.words[words[-1]][-1]][1]
        start, end = whole_graphemes(self.text, start, end)
        covered = self.text[start:end]
        start += len(covered) - len(covered.lstrip())
        text = covered.strip()
        return {"start": start, "end": start + len(text), "text": text, "label": label, "score": score}


@dataclass(frozen=True)
class Tag:
    """The decision on one word."""

    column: int
    score: float
    token: int
    """The one that it is taken from, or for an average the first."""


def find_words(tokenizer: Tokenizer, text: str, pieces: Pieces, aggregation: str) -> list[range]:
    starts = [
        position
        for position, (number, (start, _)) in enumerate(zip(pieces.ids, pieces.offsets, strict=True))
        if not position or aggregation == "simple" or _starts_word(tokenizer, number, text, start)
    ]
    return [range(*ends) for ends in pairwise([*starts, len(pieces)])]


def _starts_word(tokenizer: Tokenizer, number: int, text: str, start: int) -> bool:
    """Only some vocabularies mark the pieces within a word. For the others, a word is what lies between spaces."""
    if tokenizer.subword_prefix:
        return not tokenizer.name_of(number).startswith(tokenizer.subword_prefix)
    return not start or number == tokenizer.unknown_id or any(map(str.isspace, text[start - 1 : start + 1]))


def tag_words(words: Sequence[range], scores: Doubles, aggregation: str) -> list[Tag]:
    tags = []
    for word in words:
        own = scores[word.start : word.stop]
        token = int(own.max(axis=1).argmax()) if aggregation == "max" else 0
        row = own.mean(axis=0) if aggregation == "average" else own[token]
        tags.append(Tag(int(row.argmax()), float(row.max()), word.start + token))
    return tags


def group(passage: Passage, tags: Sequence[Tag], labels: Sequence[str], ignored: Sequence[str]) -> list[dict[str, Any]]:
    runs = (run for run in runs_of([labels[tag.column] for tag in tags]) if run[0] not in ignored)
    found = (passage.describe(words, kind, fmean(tags[word].score for word in words)) for kind, words in runs)
    return [entity for entity in found if entity["text"]]
