"""A text's words: the reply's ``tokens``, and the units that mentions are made of."""

from typing import TypeAlias

import regex

from ...models.insights.words import GRAPHEME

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


def find_words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text)]
