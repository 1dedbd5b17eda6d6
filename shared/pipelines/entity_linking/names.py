"""Finding documents by what they are called."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from enum import IntEnum
from pathlib import Path

import numpy as np
import regex

from .documents import Document

_FILE = "names.npz"
_LONGEST_PART = 3
_NEARLY = 0.88
_LEGAL_FORMS = ("inc", "corp", "co", "ltd", "plc", "llc", "gmbh")
_SUFFIXES = ("s", "n", "an", "ian", "i", "ese", "ish", "tish")
_ENDINGS = ("", "a", "e", "o", "y", "ey", "ia", "ain", "land")
"""That a suffix may have replaced."""
_QUALIFIER = regex.compile(r"\s*(?:\(|,\s).*", regex.DOTALL)


class Match(IntEnum):
    """How a mention agrees with a document's names."""

    NONE = 0
    SPELLING = 1
    """Nearly one of its names: "Albert Einstien"."""
    PART = 2
    """The first or last words of its title: "Lakers"."""
    ALIAS = 3
    SHORT_TITLE = 4
    """Its title without the qualifier: "Memphis" for "Memphis, Tennessee"."""
    SHORTENED = 5
    """Part or the initials of one of its names, which the same text gives in full."""
    TITLE = 6
    DERIVED = 7
    """An adjective or a plural of one of its names: "Kenyan". Archives store the other numbers, so it comes last."""

    @property
    def strength(self) -> float:
        return Match.PART + 0.5 if self is Match.DERIVED else self


def plain_words(name: str) -> tuple[str, ...]:
    """A name without case, accents, punctuation, a leading "the" or a company's legal form."""
    letters = regex.sub(r"[\p{Mn}.'’]", "", unicodedata.normalize("NFKD", name).casefold())
    words = tuple(regex.findall(r"\w+|[&+#]", letters))
    if len(words) > 1 and words[0] == "the":
        words = words[1:]
    return words[:-1] if len(words) > 1 and words[-1] in _LEGAL_FORMS else words


def parts_of(words: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """The first and the last few words, which a name is shortened to."""
    for length in range(1, min(len(words), _LONGEST_PART + 1)):
        yield words[:length]
        yield words[-length:]


def is_spelt_like(name: str, document: Document) -> bool:
    own = [" ".join(plain_words(each)) for each in document.names]
    return bool(get_close_matches(" ".join(plain_words(name)), own, n=1, cutoff=_NEARLY))


def _key(words: Iterable[str]) -> int:
    """Spaces do not count, so that "W. Va." is "W.Va."."""
    return int.from_bytes(hashlib.blake2b("".join(words).encode(), digest_size=8).digest(), signed=True)


def _names_of(document: Document) -> Iterator[tuple[tuple[str, ...], Match]]:
    """From the weakest to the strongest."""
    short = plain_words(_QUALIFIER.sub("", document.text))
    for part in parts_of(short):
        yield part, Match.PART
    for alias in document.aliases:
        yield plain_words(alias), Match.ALIAS
    yield short, Match.SHORT_TITLE
    yield plain_words(document.text), Match.TITLE


class Names:
    """A sorted table of hashes: it opens at once, and a name takes 13 bytes."""

    def __init__(self, directory: Path) -> None:
        with np.load(directory / _FILE) as table:
            self._keys, self._rows, self._matches = table["keys"], table["rows"], table["matches"]

    @staticmethod
    def save(directory: Path, documents: Iterable[Document]) -> None:
        entries = (
            (key, row, match)
            for row, document in enumerate(documents)
            for key, match in {_key(words): match for words, match in _names_of(document) if words}.items()
        )
        table = np.sort(np.fromiter(entries, [("keys", np.int64), ("rows", np.int32), ("matches", np.int8)]))
        np.savez(directory / _FILE, keys=table["keys"], rows=table["rows"], matches=table["matches"])

    def find(self, name: str) -> dict[int, Match]:
        """By the document's row. A name that no document bears is tried without its middle initials."""
        words = plain_words(name)
        shorter = [word for at, word in enumerate(words) if len(word) > 1 or at in (0, len(words) - 1)]
        return self._find(_key(words)) or self._find(_key(shorter))

    def is_whole(self, name: str) -> bool:
        """Whether it is all of some document's title or alias."""
        return any(match > Match.PART for match in self._find(_key(plain_words(name))).values())

    def find_origins(self, name: str) -> list[int]:
        """The rows of the documents whose whole name this one may be formed from, as English does."""
        whole = "".join(plain_words(name))
        stems = {form.removesuffix(suffix) for form in (whole, whole.removesuffix("s")) for suffix in _SUFFIXES}
        origins = {stem + ending for stem in stems - {whole} if len(stem) > 2 for ending in _ENDINGS} - {whole}
        return sorted({row for each in origins for row, how in self._find(_key([each])).items() if how > Match.PART})

    def _find(self, key: int) -> dict[int, Match]:
        found = slice(self._keys.searchsorted(key), self._keys.searchsorted(key, side="right"))
        return dict(zip(self._rows[found].tolist(), map(Match, self._matches[found].tolist()), strict=True))
