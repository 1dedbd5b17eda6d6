"""Finding a text's words, and among them the mentions, with a token classifier."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import regex

from ...errors import BuildError
from ...models.insights.words import GRAPHEME
from ...models.tokenizer import Pieces, Tokenizer
from ...models.tokens import Floats, Tokens
from ...models.windows import DEFAULT_OVERLAP

_OUTSIDE = "O"
_OPENS, _CLOSES = ("B", "S", "U"), ("E", "L", "S", "U")
_SHOUTED = regex.compile(r"\b[\p{Lu}--İ]{5,}\b", regex.VERSION1)  # a small İ is two characters, which moves offsets


Span: TypeAlias = tuple[int, int]

_LETTER = r"[\w--[\p{Han}\p{Hiragana}]]"  # these scripts put no space between words
_WORD = regex.compile(
    rf"""(?:\p{{L}}\.){{2,8}}(?!\w)                     # U.S.; bounded, or "a.a.a…" is reread from each letter
       | \p{{Lu}}\p{{Ll}}{{1,4}}\.(?=,|\ [-–—\p{{Ll}}])   # Calif. or Inc., where the sentence plainly goes on
       | {_LETTER}+ (?:['’](?![sS]\b){_LETTER}+)*          # O'Neal, but not the possessive
       | ['’][sS]\b
       | (?=\S){GRAPHEME}""",
    regex.VERBOSE | regex.VERSION1,
)


@dataclass(frozen=True)
class Mention:
    first: int
    last: int
    """Positions in the text's words, end exclusive."""
    start: int
    end: int
    text: str
    kind: str
    """The classifier's own name for it, such as ``PER``."""


def find_words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text)]


def check_tags(tags: list[str]) -> None:
    if _OUTSIDE not in tags or len(tags) < 2:
        raise BuildError(
            "'model_name' must be a token classifier that tags names, with labels such as O, B-PER and I-PER; "
            f"this one has {tags}"
        )


def kinds_in(tags: Sequence[str]) -> set[str]:
    return {_mark_and_kind(tag)[1] for tag in tags if tag != _OUTSIDE}


def _mark_and_kind(tag: str) -> tuple[str, str]:
    return (tag[0], tag[2:]) if tag[1:2] == "-" else ("I", tag)


def split(tokenizer: Tokenizer, text: str) -> Pieces:
    """A cased model misses names in headlines and datelines, so capitals too long for initials are lowered."""
    return tokenizer.split([_SHOUTED.sub(lambda word: word[0].capitalize(), text)])[0]


def join_windows(inputs: Sequence[Tokens], outputs: Sequence[Floats]) -> Floats:
    """One row per token of the text. Windows meet halfway through their overlap, so each token has context."""
    own = [
        output[[each is not None for each in tokens.sources]] for tokens, output in zip(inputs, outputs, strict=True)
    ]
    repeated = int(len(own[0]) * DEFAULT_OVERLAP)
    half = repeated // 2
    own[:-1] = [rows[: len(rows) - (repeated - half)] for rows in own[:-1]]
    return np.concatenate([own[0], *(rows[half:] for rows in own[1:])])


def tag_words(words: Sequence[Span], offsets: Sequence[Span], logits: Floats, tags: Sequence[str]) -> list[str]:
    """Each word takes the tag of its first token, the only one that such models are trained on."""
    ends = [end for _, end in offsets]
    firsts = [bisect_right(ends, start) for start, _ in words]
    best = logits.argmax(axis=-1)
    return [
        tags[best[first]] if first < len(offsets) and offsets[first][0] < end else _OUTSIDE
        for first, (_, end) in zip(firsts, words, strict=True)
    ]


def find_mentions(text: str, words: Sequence[Span], tags: Sequence[str]) -> list[Mention]:
    """Runs of words of one kind, in the IO, BIO, BIOES or BILOU scheme. None crosses a blank line."""
    runs: list[tuple[str, list[int]]] = []
    is_open = False
    for position, tag in enumerate(tags):
        if tag == _OUTSIDE:
            is_open = False
            continue
        mark, kind = _mark_and_kind(tag)
        gap = text[words[position - 1][1] : words[position][0]]
        if not is_open or mark in _OPENS or kind != runs[-1][0] or gap.count("\n") > 1:
            runs.append((kind, []))
        if any(map(str.isalnum, text[slice(*words[position])])):  # so that no mention starts or ends in punctuation
            runs[-1][1].append(position)
        is_open = mark not in _CLOSES
    mentions = []
    for kind, run in runs:
        if run:
            start, end = words[run[0]][0], words[run[-1]][1]
            mentions.append(Mention(run[0], run[-1] + 1, start, end, text[start:end], kind))
    return mentions
