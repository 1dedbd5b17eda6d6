"""SQuAD's measures of an answer: exact match and word F1, ignoring case, punctuation and articles."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

_CORRECT_ABOVE = 0.4
"""Dynabench's bar on F1, below which a writer has fooled the model."""
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def evaluate(found: str, accepted: Sequence[str]) -> dict[str, float | bool]:
    """The reply's fields, against whichever accepted answer is nearest."""
    words, wanted = _words(found), [_words(answer) for answer in accepted]
    f1 = max(_f1(words, each) for each in wanted)
    return {"eval_f1": f1, "eval_exact": int(words in wanted), "model_is_correct": f1 > _CORRECT_ABOVE}


def _words(text: str) -> list[str]:
    return _ARTICLES.sub(" ", unicodedata.normalize("NFC", text).lower().translate(_NO_PUNCTUATION)).split()


def _f1(found: list[str], wanted: list[str]) -> float:
    if not found and not wanted:
        return 1.0
    return 2 * (Counter(found) & Counter(wanted)).total() / (len(found) + len(wanted))
