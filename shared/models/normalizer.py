"""What ``normalize_text`` does: it undoes the disguises that leave a text legible to people and not to a tokenizer."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np
import regex
from numpy.typing import NDArray

from .. import schema
from ..files import read_json_object, write_json

LOOK_ALIKES_FILE = "look_alikes.json"
LOOK_ALIKES_FORMAT = 1

Places: TypeAlias = NDArray[np.intp]

_NOT_PLAIN = re.compile(r"[^\t-\r -~]")
_BLANK = regex.compile(r"[\u115f\u1160\u3164\uffa0\u2800\x1c-\x1f\x85]")
"""Hangul's fillers, the empty Braille cell, and the controls that part words."""
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Cf}\p{Cc}--\s--\p{PCM}]", regex.V1)
_USUAL_SPELLING = regex.compile(r"[\p{Hangul}\p{Thai}\p{Lao}\p{scx=Katakana}…]")
"""These have a compatibility form, but are how people write and what models were trained on."""
_LONGEST_FORM = 4
"""A few Arabic ligatures stand for a whole phrase, and would make a text 18 times as long."""
_EAST_ASIAN = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}"
_EMOJI = r"[\p{Extended_Pictographic}--[ℹⓂ]]"
_NEEDED = regex.compile(
    rf"(?<=[\p{{Lo}}--[{_EAST_ASIAN}\p{{Thai}}]]\p{{M}}{{0,3}})[\u200c\u200d]"  # shapes Persian and Indic letters
    rf"|(?<={_EMOJI})\ufe0f|(?<={_EMOJI}[\ufe0f\p{{Emoji_Modifier}}]?)\u200d(?={_EMOJI})"  # parts of one emoji
    r"|(?<=[#*0-9])\ufe0f(?=\u20e3)"  # a keycap
    r"|(?<=[0-9])\p{No}++"  # 10² is not 102, nor 1½ eleven halves
    r"|(?<=[\p{Khmer}\p{Myanmar}])\u200b"  # parts their words, as a space does others
    r"|(?<=🏴)[\U000e0020-\U000e007f]{1,8}"  # a region's flag
    rf"|(?<=[{_EAST_ASIAN}。」』])[\p{{P}}&&\uff01-\uff65]++|[\p{{P}}&&\uff01-\uff65](?=[{_EAST_ASIAN}])",
    regex.V1,
)
_SIGN = r"[[\p{Sc}\p{Sm}]--\p{ASCII}]"
_PICTURE = r"[[\p{So}\p{Sk}\p{Co}\p{Cn}\p{Extended_Pictographic}]--[\p{ASCII}°´]]"
_SYMBOLS = regex.compile(
    rf"(?P<after_word>(?<=\p{{L}}\p{{M}}{{0,3}})|(?<=\p{{N}})(?={_PICTURE}))?"
    rf"(?:[{_SIGN}{_PICTURE}][\p{{M}}\p{{Cf}}]*+)++"
    rf"(?P<before_word>(?=\p{{L}})|(?<!{_SIGN})(?=\p{{N}}))?",
    regex.V1,
)
"""A run of them, and whether it touches a word. A sign belongs with a number, as in "€5"."""
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*+")
_LATIN = regex.compile(r"\p{Latin}")
_FOREIGN = regex.compile(r"[\p{LC}--\p{Latin}]", regex.V1)
"""A letter of another alphabet with capitals. A script without them has no look-alikes, and may adjoin any word."""
_RUSSIAN_OR_GREEK = regex.compile(r"[а-яё]+|\p{Greek}+", regex.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Normalized:
    text: str
    starts: Places | None = None
    """With `ends`, the stretch of the original that each character stands for. None if the text is unchanged."""
    ends: Places | None = None
    left_out: Sequence[tuple[int, int]] = ()
    """The symbols of the original that the tokenizer could not have read."""

    def after(self, prompt: str) -> "Normalized":
        if not prompt or self.starts is None or self.ends is None:
            return replace(self, text=prompt + self.text)
        own, shift = np.arange(len(prompt)), len(prompt)
        starts, ends = np.append(own, self.starts + shift), np.append(own + 1, self.ends + shift)
        return Normalized(prompt + self.text, starts, ends, [(a + shift, b + shift) for a, b in self.left_out])

    def in_original(self, offsets: list[tuple[int, int]]) -> list[tuple[int, int]]:
        if self.starts is None or self.ends is None or not offsets:
            return offsets
        found = np.array(offsets)
        starts = np.append(self.starts, self.ends[-1])[found[:, 0]]
        ends = np.maximum(np.append(0, self.ends)[found[:, 1]], starts)
        return list(zip(starts.tolist(), ends.tolist(), strict=True))


class Normalizer:
    def __init__(self, look_alikes: Mapping[str, str]) -> None:
        """`look_alikes` gives the ASCII letter that each other letter can pass for."""
        self._look_alikes = dict(look_alikes)
        self._to_ascii = str.maketrans(self._look_alikes)

    @classmethod
    def load(cls, directory: Path) -> Self:
        values = read_json_object(directory / LOOK_ALIKES_FILE)
        schema.check_format(values, LOOK_ALIKES_FORMAT)
        return cls(values["letters"])

    def save(self, directory: Path) -> None:
        write_json(directory / LOOK_ALIKES_FILE, {"format": LOOK_ALIKES_FORMAT, "letters": self._look_alikes})

    def normalize(self, text: str, is_unknown: Callable[[str], bool]) -> Normalized:
        """`is_unknown` says whether the tokenizer cannot spell a run of symbols."""
        if not _NOT_PLAIN.search(text):
            return Normalized(text)
        forms = list(map(_plain_form, text))
        if (plain := "".join(forms)) != text:
            for needed in _NEEDED.finditer(text):
                forms[slice(*needed.span())] = needed[0]
            plain = "".join(forms)
        starts = np.repeat(np.arange(len(text)), np.fromiter(map(len, forms), np.intp, len(forms)))
        if plain.isascii():
            return Normalized(plain, starts, starts + 1)
        return _with_words_freed(self._without_look_alikes(plain), starts, cache(is_unknown))

    def _without_look_alikes(self, text: str) -> str:
        """A word that mixes Latin letters with look-alikes is disguised. One of look-alikes alone may be honest."""
        if (folded := text.translate(self._to_ascii)) == text:
            return text
        words = [(self._kind_of(word[0]), *word.span()) for word in _WORD.finditer(text)]
        is_latin_text = _is_latin_text([(kind, text[start:end]) for kind, start, end in words])
        letters = list(text)
        for kind, start, end in words:
            if kind == "disguised" or (is_latin_text and kind in ("doubtful", "lone")):
                letters[start:end] = folded[start:end]
        return "".join(letters)

    def _kind_of(self, word: str) -> str:
        if word.isascii():
            return "latin"
        if _FOREIGN.search(folded := word.translate(self._to_ascii)):
            return "foreign"
        if folded == word:
            return "latin" if _LATIN.search(word) else "other"
        # A lone letter may be a Russian preposition or a Greek variable, so it is no sign of a disguise.
        return "disguised" if _LATIN.search(word) else "doubtful" if len(word) > 1 else "lone"


def _is_latin_text(words: Sequence[tuple[str, str]]) -> bool:
    """Whether words of look-alikes alone stand for Latin ones. Each word comes after its kind."""
    count = Counter(kind for kind, _ in words)
    if count["foreign"] or count["disguised"] or not count["doubtful"]:
        return count["disguised"] > count["foreign"]
    if count["latin"] == count["doubtful"]:  # "Ура, Google" is honest, and "you аѕѕ" has no Russian spelling
        return not all(_RUSSIAN_OR_GREEK.fullmatch(word) for kind, word in words if kind == "doubtful")
    return count["latin"] > count["doubtful"]


def _with_words_freed(text: str, places: Places, is_unknown: Callable[[str], bool]) -> Normalized:
    """Set each symbol apart from the word that it touches, or leave it out if it is unknown.

    An unknown token means nothing to a model, and one after every long word still changes one label in twenty.
    """
    letters, spaced, left_out = list(text), [], []
    for run in _SYMBOLS.finditer(text):
        start, end = run.span()
        joints = [at for at, side in ((start, "after_word"), (end, "before_word")) if run[side] is not None]
        if joints and is_unknown(run[0]):
            letters[start:end] = [""] * (end - start)
            left_out.append((int(places[start]), int(places[end - 1]) + 1))
            joints = joints[1:]  # between two words, a space stays
        spaced += joints
    for at in spaced:
        letters[at] = " " + letters[at]
    lengths = np.fromiter(map(len, letters), np.intp, len(letters))
    starts = np.repeat(places, lengths)
    ends = starts + 1
    # A space that is put in stands for nothing, so neither neighbour's token takes in the other.
    ends[(lengths.cumsum() - lengths)[spaced]] -= 1
    return Normalized("".join(letters), starts, ends, left_out)


@lru_cache(maxsize=2**14)
def _plain_form(character: str) -> str:
    if _BLANK.match(character):
        return " "
    if _INVISIBLE.match(character):
        return ""
    if not unicodedata.decomposition(character).startswith("<") or _USUAL_SPELLING.match(character):
        return character
    form = unicodedata.normalize("NFKC", character)
    # As letters, "™" would become part of the word before it.
    most = 1 if unicodedata.category(character).startswith("S") else _LONGEST_FORM
    return form if len(form) <= most else character
