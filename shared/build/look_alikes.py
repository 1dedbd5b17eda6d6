"""The letters that pass for ASCII ones, by Unicode's table of confusables (UTS #39).

An archive keeps its own copy, so that its digest covers the table and a newer one changes no answer.
"""

import string
import unicodedata
from contextlib import suppress

from confusable_homoglyphs.confusables import confusables_data

_IN_REAL_WORDS = "ıƖɣɩʋǀ"
"""Latin letters that Turkish and several African languages spell with."""


def look_alikes() -> dict[str, str]:
    found = {}
    for letter in string.ascii_letters:
        for other in (each["c"] for each in confusables_data.get(letter, ())):
            if len(other) == 1 and _is_letter_of_its_own(other):
                # The table has one entry for all that look like "l" or "I".
                found[other] = "I" if letter == "l" and other.isupper() else letter
    for letter in string.ascii_lowercase:
        with suppress(KeyError):
            found[unicodedata.lookup(f"LATIN LETTER SMALL CAPITAL {letter}")] = letter
    return dict(sorted(found.items()))


def _is_letter_of_its_own(character: str) -> bool:
    """Arabic and Hebrew have letters that look like "l" and "o", but no capitals, and they run the other way."""
    is_compatibility_form = unicodedata.normalize("NFKC", character) != character
    is_cased = unicodedata.category(character) in ("Ll", "Lu")
    return is_cased and not (character.isascii() or is_compatibility_form or character in _IN_REAL_WORDS)
