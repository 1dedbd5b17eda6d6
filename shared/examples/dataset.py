"""An example as a row of a data set, in the columns that `datasets`, `score` and `compare` all know."""

import re
import unicodedata
from typing import Any

from ..errors import DataError
from . import labels
from .records import Example

_STRINGS = {"list": "string"}
_TYPES: dict[str, dict[str, Any]] = {
    "id": {"dtype": "int64"},
    "fooled": {"dtype": "bool"},
    "candidate_labels": _STRINGS,
    "answers": {"struct": [{"name": "text", **_STRINGS}, {"name": "answer_start", "list": "int64"}]},
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Unusable(Exception):
    """The example cannot be a row. The message completes "left out because"."""


def folded(text: str) -> str:
    """Texts that are equal in this form are duplicates."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


class Columns:
    """The first example sets them, and the spelling of each label is the first that it has."""

    def __init__(self, first: Example) -> None:
        self._first, self._spellings = first, dict[str, str]()

    def row(self, example: Example) -> dict[str, Any]:
        first, texts = self._first, labels.texts_of(example.mode, example.request)
        if (example.mode, isinstance(example.label, list)) != (first.mode, isinstance(first.label, list)):
            raise DataError(
                f"examples {first.id} of {first.round_name} and {example.id} of {example.round_name} have "
                "different modes or kinds of label, so no one file holds both; name one round, or delete one of them"
            )
        if texts is None or example.label is None:
            raise Unusable("the request has no text")
        text, context = texts
        if _SURROGATE.search(f"{text}{context}{''.join(example.label)}"):
            raise Unusable("a text has a lone surrogate, which UTF-8 cannot hold")
        row: dict[str, Any] = {"id": example.id}
        if example.mode == labels.QUESTIONS:
            row |= {"context": context, "question": text, "answers": _answers(context or "", example.label)}
        else:
            row |= {"text": text} if context is None else {"premise": context, "hypothesis": text}
            if example.mode == "zero_shot":
                row["candidate_labels"] = example.reply.get("labels", [])
            label = example.label
            row["label"] = list(map(self._spelt, label)) if isinstance(label, list) else self._spelt(str(label))
        return row | {"round": example.round_name, "fooled": example.fooled, "author": example.author or ""}

    def _spelt(self, name: str) -> str:
        return self._spellings.setdefault(name.casefold(), name)


def _answers(passage: str, label: Any) -> dict[str, list[Any]]:
    """As in SQuAD 2. An answer that was typed is its first mention, as whole words and in its own case if possible."""
    if isinstance(label, dict):
        return {"text": [label["text"]], "answer_start": [label["start"]]}
    if not label:
        return {"text": [], "answer_start": []}
    anywhere = r"\s+".join(map(re.escape, label.split()))
    for pattern in (rf"(?<!\w){anywhere}(?!\w)", rf"(?i)(?<!\w){anywhere}(?!\w)", f"(?i){anywhere}"):
        if found := re.search(pattern, passage):
            return {"text": [found[0]], "answer_start": [found.start()]}
    raise Unusable("the answer is not in the passage")


def question_of(row: dict[str, Any]) -> list[str]:
    """What two rows share if they are duplicates."""
    texts = [row[name] for name in ("text", "premise", "hypothesis", "context", "question") if name in row]
    return [*map(folded, texts), *sorted(map(folded, row.get("candidate_labels", ())))]


def answer_of(row: dict[str, Any]) -> list[str]:
    label = row["answers"]["text"] if "answers" in row else row["label"]
    return sorted(map(folded, label if isinstance(label, list) else [label]))


def passage_of(row: dict[str, Any]) -> str | None:
    passage = row.get("context", row.get("premise"))
    return None if passage is None else folded(passage)


def features_of(row: dict[str, Any], *, flat: bool) -> list[dict[str, Any]]:
    """For the data set's card. Without them, a split whose lists are all empty would load as another type."""

    def type_of(name: str) -> dict[str, Any]:
        if flat and isinstance(row[name], list | dict):
            return {"dtype": "string"}
        return _TYPES.get(name, _STRINGS if isinstance(row[name], list) else {"dtype": "string"})

    return [{"name": name, **type_of(name)} for name in row]
