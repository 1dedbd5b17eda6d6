"""Finding documents by what they are called."""

import hashlib
import unicodedata
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np
import regex

from .documents import Document

_FILE = "names.npz"
_LONGEST_PART = 3
_QUALIFIER = regex.compile(r"\s*(?:\(|,\s).*", regex.DOTALL)


class Match(IntEnum):
    """How a mention agrees with a document's names, from the weakest way to the strongest."""

    NONE = 0
    PART = 1
    """The first or last words of its title: "Lakers"."""
    ALIAS = 2
    SHORT_TITLE = 3
    """Its title without the qualifier: "Memphis" for "Memphis, Tennessee"."""
    TITLE = 4


def plain_words(name: str) -> tuple[str, ...]:
    """A name without case, accents, punctuation or a leading "the"."""
    letters = regex.sub(r"[\p{Mn}.'’]", "", unicodedata.normalize("NFKD", name).casefold())
    words = tuple(regex.findall(r"\w+|[&+#]", letters))
    return words[1:] if len(words) > 1 and words[0] == "the" else words


def _key(words: Iterable[str]) -> int:
    """Spaces do not count, so that "W. Va." is "W.Va."."""
    return int.from_bytes(hashlib.blake2b("".join(words).encode(), digest_size=8).digest(), signed=True)


def _names_of(document: Document) -> Iterator[tuple[tuple[str, ...], Match]]:
    """From the weakest to the strongest."""
    short = plain_words(_QUALIFIER.sub("", document.text))
    for length in range(1, min(len(short), _LONGEST_PART + 1)):
        yield short[:length], Match.PART
        yield short[-length:], Match.PART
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
        """By the document's row."""
        key = _key(plain_words(name))
        found = slice(self._keys.searchsorted(key), self._keys.searchsorted(key, side="right"))
        return dict(zip(self._rows[found].tolist(), map(Match, self._matches[found].tolist()), strict=True))
