"""What a reply says about each of its texts, in whichever shape its route has, and how far two replies differ."""

import base64
import math
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

NONE = "(none)"
_MOST_CHANGE = {"number": 0.05, "vector": 0.01}
"""As when two rounds are compared on a file."""


@dataclass(frozen=True)
class Answer:
    kind: Literal["label", "choice", "number", "spans", "vector"]
    """A choice is a question's answer, or the best document."""
    shown: str
    scores: Mapping[Any, float] = field(default_factory=dict)
    """By label, document, span or dimension."""
    passed: frozenset[str] | None = None
    """The labels that reached their thresholds, where the reply tells."""


def disagree(first: Answer, second: Answer) -> bool:
    if first.passed is not None and second.passed is not None:
        if first.passed != second.passed:
            return True
        if first.kind == "number" or not math.isclose(sum(first.scores.values()), 1, abs_tol=1e-4):
            return False  # each label is decided by itself, so it does not matter which is best
    if first.kind in _MOST_CHANGE:
        return drift(first, second) > _MOST_CHANGE[first.kind]
    if first.kind == "spans":
        return first.scores.keys() != second.scores.keys()
    if first.kind == "label":
        return first.shown.casefold() != second.shown.casefold()
    return first.shown != second.shown


def drift(first: Answer, second: Answer) -> float:
    ours, theirs = first.scores, second.scores
    both = ours.keys() & theirs.keys()
    if first.kind == "spans":
        return 1 - len(both) / len(either) if (either := ours.keys() | theirs.keys()) else 0.0
    if first.kind == "vector":
        lengths = math.hypot(*ours.values()) * math.hypot(*theirs.values())
        return 0.0 if ours == theirs else max(0.0, 1 - sum(ours[at] * theirs[at] for at in both) / (lengths or 1))
    return max((abs(ours[name] - theirs[name]) for name in both), default=0.0)


def answers_in(mode: str, reply: Any) -> list[Answer]:
    """One for each text of the request. There are none in a reply that predicts nothing, such as a list of tokens."""
    match reply:
        case {"labels": labels, "prob": scores, "label": label}:
            return [_label(zip(labels, scores, strict=True), label, reply.get("passed"))]
        case {"label": label, "prob": dict()}:
            return [_label(reply["prob"].items(), label)]
        case {"labels": labels, "scores": scores}:
            return [_label(zip(labels, scores, strict=True))]
        case [{"label": _, "score": _}, *_]:
            label = next((each["label"] for each in reply if each.get("decided")), None)
            passed = [each["label"] for each in reply if each["passed"]] if "passed" in reply[0] else None
            return [_label(((each["label"], each["score"]) for each in reply), label, passed)]
        case {"categories": flags, "category_scores": scores}:
            return [_label(scores.items(), None, [name for name, is_flagged in flags.items() if is_flagged])]
        case {"attributeScores": found}:
            scores = {name: each["summaryScore"]["value"] for name, each in found.items()}
            return [Answer("number", ", ".join(f"{name} {score:.4f}" for name, score in scores.items()), scores)]
        case {"text": text, "prob": score} | {"answer": text, "conf": score} | {"answer": text, "score": score}:
            return [Answer("choice", text or NONE, {"answer": score})]
        case [{"index": best}, *_] if mode == "rerank":
            scores = {each["index"]: each.get("score", each.get("relevance_score")) for each in reply}
            return [Answer("choice", f"document {best}", scores)]
        case {"entities": found}:
            return [_spans((each["start"], each["end"], each["text"], each["label"]) for each in found)]
        case [] | [{"entity_group": _}, *_] if mode == "token_classification":
            return [_spans((each["start"], each["end"], each["word"], each["entity_group"]) for each in reply)]
        case {"spans": found, "triples": triplets}:
            links = [(start, end, _words(words), title) for start, end, title, words in found]
            related = [(a[0], b[0], f"{_words(a[3])}, {_words(b[3])}", relation) for a, relation, b, _ in triplets]
            return [_spans([*links, *related])]
        case [] | [{"index": _, "value": _}, *_] if mode == "sparse_embedding":
            return [Answer("vector", "", {each["index"]: each["value"] for each in reply})]
        case [float() | int(), *_]:
            return [Answer("vector", "", dict(enumerate(reply)))]
        case {"embedding": str(packed)}:
            return answers_in(mode, list(array("f", base64.b64decode(packed))))
        case {"embedding": inner} | {"data": inner} | {"results": inner}:
            return answers_in(mode, inner)
        case {"sentence_embeddings": inner} | {"sparse_embeddings": inner}:
            return answers_in(mode, inner)
        case list():
            return [answer for each in reply for answer in answers_in(mode, each)]
    return []


def _label(pairs: Iterable[tuple[Any, Any]], label: str | None = None, passed: Iterable[str] | None = None) -> Answer:
    given = dict(pairs)
    label = label or max(given, key=given.__getitem__, default=NONE)
    scores = {name.casefold(): score for name, score in given.items()}  # another round may spell and order them anew
    folded = None if passed is None else frozenset(map(str.casefold, passed))
    if len(given) == 1:
        return Answer("number", f"{label} {given[label]:.4f}", scores, folded)
    return Answer("label", label, scores, folded)


def _spans(found: Iterable[tuple[int, int, str, str]]) -> Answer:
    spans = dict.fromkeys(found, 1.0)
    return Answer("spans", "; ".join(f"{text} ({label})" for _, _, text, label in spans) or NONE, spans)


def _words(text: str | list[str]) -> str:
    return text if isinstance(text, str) else " ".join(text)
