"""From tokens back to the user's own text: a slice for each token, and a span for each word."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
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
_MARKS = regex.compile(r"\p{M}*")


@dataclass(slots=True)
class _Span:
    start: int
    end: int
    importance: float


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
    """Whole words in reading order, each with the sum of its tokens' importances.

    Every token that is not special counts towards exactly one span.
    """
    spans = []
    for source, (text, field) in enumerate(zip(texts, fields, strict=True)):
        own = [_Span(*tokens.offsets[at], importances[at]) for at in _positions(tokens, source)]
        for word in _group_into_words(text, own):
            spans.append({"field": field, **asdict(word), "text": text[word.start : word.end]})
    return spans


def _positions(tokens: Tokens, source: int) -> list[int]:
    return [position for position, own in enumerate(tokens.sources) if own == source]


def _group_into_words(text: str, tokens: list[_Span]) -> list[_Span]:
    if not tokens:
        return []
    cuts = _word_boundaries(text, up_to=max(token.end for token in tokens))
    words: list[_Span] = []
    # A token of whitespace alone is no word. It joins the next one, as a leading space does in BPE.
    carried = 0.0
    for token in tokens:
        carried += token.importance
        covered = text[token.start : token.end]
        if not covered.strip():
            continue
        start = cuts[bisect_right(cuts, token.end - len(covered.lstrip())) - 1]
        end = cuts[bisect_left(cuts, token.start + len(covered.rstrip()))]
        if words and start < words[-1].end:
            words[-1].end = max(words[-1].end, end)
            words[-1].importance += carried
        else:
            words.append(_Span(start, end, carried))
        carried = 0.0
    if not words:
        return [_Span(0, cuts[-1], carried)]
    words[-1].importance += carried
    return words


def _word_boundaries(text: str, up_to: int) -> list[int]:
    """Where the text may be cut, through the first such place at or after `up_to`."""
    cuts = [0]
    for piece in _PIECE.finditer(text):
        cuts.append(piece.end())
        if piece.end() >= up_to:
            break
    return cuts
