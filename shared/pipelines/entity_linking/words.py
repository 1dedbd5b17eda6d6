"""A text's words: the reply's ``tokens``, and the units that mentions are made of."""

from typing import TypeAlias

import regex

Span: TypeAlias = tuple[int, int]

_LETTER = r"[\w--[\p{Han}\p{Hiragana}]]"  # these scripts put no space between words
_WORD = regex.compile(
    rf"""(?:\p{{L}}\.){{2,}}(?!\w)                         # U.S.
       | \p{{Lu}}\p{{Ll}}{{1,4}}\.(?=,|\ [-–—\p{{Ll}}])   # Calif. or Inc., where the sentence plainly goes on
       | {_LETTER}+ (?:['’](?![sS]\b){_LETTER}+)*          # O'Neal, but not the possessive
       | ['’][sS]\b
       | (?=\S)\X""",
    regex.VERBOSE | regex.VERSION1,
)


def find_words(text: str) -> list[Span]:
    return [match.span() for match in _WORD.finditer(text)]
