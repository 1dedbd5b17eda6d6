"""Others' examples, for a reviewer. Nothing that leaves here depends on what the model said of one that is open."""

from typing import TYPE_CHECKING, Any

from ..errors import Conflict, InvalidField
from ..examples import labels
from ..examples.records import STATUSES, VERDICTS, Example, Filter
from .attempts import shown_label
from .calls import Call
from .rounds import Served

if TYPE_CHECKING:
    from ..examples.store import ExampleStore

_SUMMARISED = ("round", "total", *STATUSES, "judged", "validated_fooled", "validated_error_rate")
"""Not `fooled`: among a few examples, that count tells what the model said."""


class Reviews:
    def __init__(self, store: "ExampleStore", served: Served) -> None:
        self._store, self._served = store, served

    def next(self, call: Call) -> dict[str, Any]:
        """The oldest example that waits for this person, and how many do."""
        task, after = Filter(task=call.text("task")), call.number("after", 0)
        example = next(map(self._shown, self._store.to_review(call.person, task, after=after, limit=1)), None)
        return {"example": example, "waiting": self._store.count_to_review(call.person, task)}

    def give(self, call: Call) -> dict[str, Any]:
        """With a `verdict`, `label` is the one that was shown. Without, it is for an example that has none."""
        id, label = call.number("id"), call.fields.get("label")
        if "verdict" not in call.fields and label is not None:
            self._store.propose(id, call.person, label)
            return {}
        verdict = next((each for each in VERDICTS if each == call.fields.get("verdict")), None)
        if verdict is None or (label is None and verdict != "flag"):
            raise InvalidField(f'"verdict" must be one of {", ".join(VERDICTS)}, and come with the "label" shown')
        example = self._store.get(id)
        if example.author != call.person and label != shown_label(example).get("label"):
            raise Conflict("its label has changed meanwhile")
        self._store.review(id, call.person, verdict, label=example.label)
        return {}

    def summary(self, call: Call) -> dict[str, Any]:
        found = self._store.summary(Filter(task=call.text("task")))
        rounds = [{name: getattr(each, name) for name in _SUMMARISED} for each in found]
        return {"rounds": rounds, "rule": str(self._store.rule)}

    def _shown(self, example: Example) -> dict[str, Any]:
        text, context = labels.texts_of(example.mode, example.request) or ("", None)
        shown = {"id": example.id, "mode": example.mode, "text": text, "context": context}
        return shown | shown_label(example) | self._choices(example)

    def _choices(self, example: Example) -> dict[str, Any]:
        """From the round and the request, since a handler of its own may list the best label first."""
        alike = [each for each in self._served.rounds() if each.task == example.task]
        round = next((each for each in alike if each.number == example.round), alike[-1] if alike else None)
        described = self._served.describe(round) if round else {}
        choices = {"labels": described.get("labels", []), "scoring": described.get("scoring")}
        if example.mode != "zero_shot":
            return choices
        request = example.request if isinstance(example.request, dict) else {}
        names = request.get("candidate_labels") or choices["labels"]
        names = [each.strip() for each in names.split(",") if each.strip()] if isinstance(names, str) else names
        is_multi_label = isinstance(example.reply, dict) and "passed" in example.reply
        return {"labels": names, "scoring": "sigmoid" if is_multi_label else "softmax"}
