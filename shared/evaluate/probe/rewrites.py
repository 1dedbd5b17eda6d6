"""Ways to write a text that a person still reads as the same."""

import unicodedata
from collections.abc import Callable, Iterable
from random import Random
from string import ascii_letters
from typing import TypeAlias

import regex

from ...errors import DataError
from ...schema import suggestion

Rewrite: TypeAlias = Callable[[str, Random], str]

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
_LONG_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]{4,}+")
_SYMBOL = "🤮"
_CYRILLIC = str.maketrans("aceijopsxyABCEHKMOPTX", "асеіјорѕхуАВСЕНКМОРТХ")


def _styled(prefix: str) -> Rewrite:
    """`prefix` starts the Unicode names of the style's letters."""
    names = {each: f"{prefix.format('CAPITAL' if each.isupper() else 'SMALL')} {each}" for each in ascii_letters}
    table = str.maketrans({each: unicodedata.lookup(name) for each, name in names.items()})
    return lambda text, _: text.translate(table)


def _in_long_words(change: Rewrite) -> Rewrite:
    return lambda text, random: str(_LONG_WORD.sub(lambda word: change(word[0], random), text))


def _in_one_long_word(change: Rewrite) -> Rewrite:
    def rewrite(text: str, random: Random) -> str:
        if not (words := list(_LONG_WORD.finditer(text))):
            return text
        word = random.choice(words)
        return text[: word.start()] + change(word[0], random) + text[word.end() :]

    return rewrite


def _after_last_word(text: str, _: Random) -> str:
    end = max((word.end() for word in _WORD.finditer(text)), default=None)
    return text if end is None else text[:end] + _SYMBOL + text[end:]


def _with_invisible(word: str, random: Random) -> str:
    at = random.randrange(1, len(word))
    return word[:at] + random.choice("\u200b\u2060\xad") + word[at:]


def _with_typo(word: str, random: Random) -> str:
    """A letter is left out, doubled, or swapped with the next. The word's first and last stay."""
    at = random.randrange(1, len(word) - 2)
    one, other = word[at], word[at + 1]
    return word[:at] + random.choice([other, one + one + other, other + one]) + word[at + 2 :]


REWRITES: dict[str, Rewrite] = {
    "fullwidth": _styled("FULLWIDTH LATIN {} LETTER"),
    "bold": _styled("MATHEMATICAL BOLD {}"),
    "look-alikes": lambda text, _: text.translate(_CYRILLIC),
    "invisible": _in_long_words(_with_invisible),
    "symbol": _after_last_word,
    "symbols": _in_long_words(lambda word, _: word + _SYMBOL),
    "typo": _in_one_long_word(_with_typo),
    "upper-case": lambda text, _: text.upper(),
    "lower-case": lambda text, _: text.lower(),
    "wide-spaces": lambda text, _: text.replace(" ", "  "),
    "spaced-letters": _in_one_long_word(lambda word, _: " ".join(regex.findall(r"\X", word))),
}


def rewritten(text: str, name: str) -> str:
    """The same for a text on every run, wherever it stands in a file."""
    return REWRITES[name](text, Random(f"{name} {text}"))


def rewrites_named(names: Iterable[str] | None) -> list[str]:
    """All of them, if none is named."""
    chosen = list(dict.fromkeys(name.casefold().replace("_", "-") for name in names or REWRITES))
    if unknown := [name for name in chosen if name not in REWRITES]:
        raise DataError(f"there is no rewrite {unknown[0]!r}; {suggestion(unknown[0], REWRITES)}")
    return chosen
