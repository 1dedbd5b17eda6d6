"""Finding a text's words, and among them the mentions, with a token classifier."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import regex

from ...errors import BuildError
from ...models.insights.words import GRAPHEME
from ...models.tokenizer import Pieces, Tokenizer
from ...models.tokens import Floats
from ..tags import OUTSIDE, kinds_of, runs_of

_OTHER_MARK = regex.compile("^[^BSUEL]-")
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
    if OUTSIDE not in tags or len(tags) < 2:
        raise BuildError(
            "'model_name' must be a token classifier that tags names, with labels such as O, B-PER and I-PER; "
            f"this one has {tags}"
        )


def split(tokenizer: Tokenizer, text: str) -> Pieces:
    """A cased model misses names in headlines and datelines, so capitals too long for initials are lowered."""
    return tokenizer.split([_SHOUTED.sub(lambda word: word[0].capitalize(), text)])[0]


def tag_words(words: Sequence[Span], offsets: Sequence[Span], logits: Floats, tags: Sequence[str]) -> list[str]:
    """Each word takes the tag of its first token, the only one that such models are trained on."""
    ends = [end for _, end in offsets]
    firsts = [bisect_right(ends, start) for start, _ in words]
    best = logits.argmax(axis=-1)
    return [
        tags[best[first]] if first < len(offsets) and offsets[first][0] < end else OUTSIDE
        for first, (_, end) in zip(firsts, words, strict=True)
    ]


def find_mentions(text: str, words: Sequence[Span], tags: Sequence[str]) -> list[Mention]:
    """Runs of words of one kind. None crosses a blank line, or starts or ends in punctuation."""
    paragraphs = {at for at in range(1, len(words)) if text.count("\n", words[at - 1][1], words[at][0]) > 1}
    mentions = []
    for kind, positions in runs_of(_with_usual_marks(tags), paragraphs):
        if kind != OUTSIDE and (run := [at for at in positions if any(map(str.isalnum, text[slice(*words[at])]))]):
            start, end = words[run[0]][0], words[run[-1]][1]
            mentions.append(Mention(run[0], run[-1] + 1, start, end, text[start:end], kind))
    return mentions


def kinds_in(tags: Sequence[str]) -> list[str]:
    return kinds_of(_with_usual_marks(tags))


def _with_usual_marks(tags: Sequence[str]) -> list[str]:
    """Any other mark continues a name, as the M of BMES does."""
    return [_OTHER_MARK.sub("I-", tag) for tag in tags]
