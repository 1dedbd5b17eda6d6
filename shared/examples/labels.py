"""The label meant: what it may be, and whether a reply is at odds with it."""

from collections.abc import Mapping
from typing import Any

from ..errors import InvalidField
from .records import Label

QUESTIONS = "question_answering"
CLASSIFIERS = ("sequence_classification", "nli", "zero_shot")
_TEXT_FIELDS = ("hypothesis", "text", "statement")
_CONTEXT_FIELDS = {"nli": ("context", "premise"), QUESTIONS: ("context",)}


def texts_of(mode: str, request: Any) -> tuple[str, str | None] | None:
    """The text, and its premise or passage. None unless the request is for one text, in a mode that has labels."""
    fields = {"text": request} if isinstance(request, str) else request
    if mode not in (*CLASSIFIERS, QUESTIONS) or not isinstance(fields, Mapping):
        return None
    names = ("question", "hypothesis") if mode == QUESTIONS else _TEXT_FIELDS
    text, context = (_first_text(fields, each) for each in (names, _CONTEXT_FIELDS.get(mode, ())))
    return None if text is None or (context is None and mode in _CONTEXT_FIELDS) else (text, context)


def _first_text(fields: Mapping[str, Any], names: tuple[str, ...]) -> str | None:
    return next((fields[name] for name in names if isinstance(fields.get(name), str)), None)


def checked(mode: str, request: Any, label: Any) -> Label | None:
    """`label`, in the form that is stored."""
    if label is None:
        return None
    if (texts := texts_of(mode, request)) is None:
        raise InvalidField("only one text, pair or question, for a classifier or question answering, can have a label")
    if mode != QUESTIONS:
        names = label if isinstance(label, list) else [label]
        if not all(isinstance(name, str) and name.strip() for name in names):
            raise InvalidField("the label must be a label's name, or a list of names")
        return sorted(set(names)) if isinstance(label, list) else names[0]
    match label:
        case str():
            return label.strip()
        case {"text": str(text), "start": int(start)} if text and start >= 0:
            if not (texts[1] or "").startswith(text, start):
                raise InvalidField(f"the passage does not have that answer at character {start}")
            return {"text": text, "start": start}
    raise InvalidField('the label must be the answer\'s text, {"text", "start"}, or "" for no answer')


def answer_text(label: Label) -> str:
    return str(label["text"] if isinstance(label, dict) else label)


def fooled(mode: str, reply: Any, label: Label | None) -> bool | None:
    """None where there is no telling: there is no label, or the reply has other labels or another shape."""
    if label is None or not isinstance(reply, Mapping):
        return None
    if mode == QUESTIONS:
        from ..pipelines.question_answering import squad  # slow to import

        said = reply.get("text")
        return not squad.evaluate(said, [answer_text(label)])["model_is_correct"] if isinstance(said, str) else None
    try:
        known = {name.casefold() for name in reply["labels"]}
        decided = {name.casefold() for name in (reply["passed"] if isinstance(label, list) else [reply["label"]])}
        if len(known) == 1 and isinstance(label, str):  # one output, which says yes or no
            no = {f"not {name}" for name in known}
            known, decided = known | no, decided if reply["passed"] else no
    except (KeyError, TypeError, AttributeError):
        return None
    meant = {name.casefold() for name in (label if isinstance(label, list) else [str(label)])}
    return meant != decided if meant <= known else None
