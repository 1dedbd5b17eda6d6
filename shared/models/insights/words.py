"""From tokens back to the user's own text: a slice for each token, and a span for each word."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import regex

from ..tokens import Tokens

# Scripts written without spaces have no runs to find. Their tokens decide where words end.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"(?:(?=[\p{{L}}\p{{N}}_])(?![{_UNSPACED}])\X)++"
_JOINER = r"(?:['’]|(?<=\d)[.,](?=\d))"  # don't, 1,000.5
# Flags are matched apart because \X counts back to the start of a run of them each time, which takes quadratic time.
GRAPHEME = r"(?:\p{Regional_Indicator}{2}(?=\p{Regional_Indicator})|\X)"
# Cuts all of a text into words and lone graphemes.
_PIECE = regex.compile(rf"{_LETTERS}(?:{_JOINER}{_LETTERS})*+|{GRAPHEME}")
_GRAPHEME = regex.compile(GRAPHEME)
_LONGEST_GRAPHEME = 64
_MARKS = regex.compile(r"\p{M}*")


@dataclass(slots=True)
class Word:
    source: int
    """Which text of a pair it is in."""
    start: int
    end: int
    positions: list[int]
    """Of its tokens."""


def token_words(tokens: Tokens, texts: Sequence[str], special_names: Mapping[int, str]) -> list[str]:
    """One string per token: its slice of the text, or a special token's name.

    Where several tokens share a character, the first has it and the others are empty.
    """
    words = [special_names.get(token_id, "") for token_id in tokens.ids]
    for source, text in enumerate(texts):
        positions = _positions(tokens, source)
        next_starts = [*(tokens.offsets[position][0] for position in positions), len(text)][1:]
        shown = 0
        for position, next_start in zip(positions, next_starts, strict=True):
            start, end = tokens.offsets[position]
            # An uncased tokenizer drops accents, which would leave "cafe" of a decomposed "café".
            if start < end < next_start and (marks := _MARKS.match(text, end, next_start)):
                end = marks.end()
            word = text[max(start, shown) : end]
            words[position] = word.strip() or word
            shown = max(shown, end)
    return words


def word_spans(
    tokens: Tokens, texts: Sequence[str], fields: Sequence[str], importances: Sequence[float]
) -> list[dict[str, Any]]:
    """Whole words in reading order, each with the sum of its tokens' importances."""
    return [
        {
            "field": fields[word.source],
            "start": word.start,
            "end": word.end,
            "importance": sum(importances[at] for at in word.positions),
            "text": texts[word.source][word.start : word.end],
        }
        for word in whole_words(tokens, texts)
    ]


def whole_words(tokens: Tokens, texts: Sequence[str]) -> list[Word]:
    """In reading order. Every token that is not special belongs to exactly one."""
    return [word for source, text in enumerate(texts) for word in _words_of(tokens, source, text)]


def whole_graphemes(text: str, start: int, end: int) -> tuple[int, int]:
    """The stretch, widened so that it parts no letter from its accent, and splits no emoji."""
    if text[max(start - 1, 0) : end + 1].isascii():
        return start, end
    near = max(start - _LONGEST_GRAPHEME, 0)
    cuts = [near, *(each.end() for each in _GRAPHEME.finditer(text, near, end + _LONGEST_GRAPHEME))]
    return cuts[bisect_right(cuts, start) - 1], cuts[bisect_left(cuts, end)]


def _positions(tokens: Tokens, source: int) -> list[int]:
    return [position for position, own in enumerate(tokens.sources) if own == source]


def _words_of(tokens: Tokens, source: int, text: str) -> list[Word]:
    if not (positions := _positions(tokens, source)):
        return []
    cuts = _word_boundaries(text, up_to=max(tokens.offsets[at][1] for at in positions))
    words: list[Word] = []
    # A token of whitespace alone is no word. It joins the next one, as a leading space does in BPE.
    carried: list[int] = []
    for position in positions:
        carried.append(position)
        first, last = tokens.offsets[position]
        covered = text[first:last]
        if not covered.strip():
            continue
        start = cuts[bisect_right(cuts, last - len(covered.lstrip())) - 1]
        end = cuts[bisect_left(cuts, first + len(covered.rstrip()))]
        if words and start < words[-1].end:
            words[-1].end = max(words[-1].end, end)
            words[-1].positions += carried
        else:
            words.append(Word(source, start, end, carried))
        carried = []
    if not words:
        return [Word(source, 0, cuts[-1], carried)]
    words[-1].positions += carried
    return words


def _word_boundaries(text: str, up_to: int) -> list[int]:
    """Where the text may be cut, through the first such place at or after `up_to`."""
    cuts = [0]
    for piece in _PIECE.finditer(text):
        cuts.append(piece.end())
        if piece.end() >= up_to:
            break
    return cuts
