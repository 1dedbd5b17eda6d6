"""A person's own attempts in the store. Only what this process got from the model itself is ever saved."""

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import regex

from ..errors import Forbidden, InvalidField, RoundserveError
from ..examples import labels
from ..examples.errors import StoreError
from ..examples.records import ATTEMPTS, Example, Exchange, Filter
from ..fields import quoted
from ..project.store import Round
from .calls import Call, as_error
from .rounds import Served

if TYPE_CHECKING:
    from ..examples.store import ExampleStore

PAGE = 50
_FIELDS = {
    "sequence_classification": ("hypothesis",),
    "nli": ("context", "hypothesis"),
    labels.QUESTIONS: ("context", "hypothesis", "answer"),
}
_SEEN = regex.compile(r"[^\p{White_Space}\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\u2800]")
"""As in ``static/text.js``."""


class Attempts:
    def __init__(self, store: "ExampleStore", served: Served) -> None:
        self._store, self._served = store, served

    def run(self, call: Call) -> dict[str, Any]:
        """Ask the round, and its rival if one is named. The reply has `attempt` only once that is committed."""
        round = self._served.named(call.text("round"))
        mode = round.config().mode
        request = _request_in(call, mode)
        label = labels.checked(mode, request, call.fields.get("label"))
        rival = self._rival(call, round)
        with ThreadPoolExecutor(1) as thread:
            compared = thread.submit(self._ask_rival, rival, request) if rival else None
            answers = [self._served.predict(round, request), *([compared.result()] if compared else [])]
        own, other = answers[0], answers[1] if rival and "reply" in answers[1] else {}
        exchange = Exchange(
            task=round.task,
            round=round.number,
            mode=mode,
            source="playground",
            request=request,
            reply=own["reply"],
            verified=_verified(own),
            author=call.person,
            label=label,
            other_round=rival.number if rival and other else None,
            other_reply=other.get("reply"),
            other_verified=_verified(other),
        )
        try:
            return {"answers": answers, "attempt": _shown(self._store.save(exchange))}
        except StoreError as error:
            return {"answers": answers, "unsaved": str(error)}

    def page(self, call: Call) -> dict[str, Any]:
        own = Filter(task=call.text("task"), author=call.person, sources=ATTEMPTS)
        found = self._store.page(own, after=call.number("after", 0) or None, limit=PAGE + 1)
        page = {"attempts": [_shown(each) for each in found[:PAGE]], "next": found[-2].id if found[PAGE:] else None}
        if "after" in call.fields:
            return page
        rounds = self._store.summary(own)
        return page | {"tally": {name: sum(getattr(each, name) for each in rounds) for name in ("judged", "fooled")}}

    def one(self, call: Call) -> dict[str, Any]:
        return _shown(self._own(call))

    def relabel(self, call: Call) -> dict[str, Any]:
        return _shown(self._store.relabel(self._own(call).id, call.fields.get("label"), by=call.person))

    def delete(self, call: Call) -> dict[str, Any]:
        self._store.delete(self._own(call).id, by=call.person)
        return {}

    def _own(self, call: Call) -> Example:
        example = self._store.get(call.number("id"))
        if example.author != call.person:
            raise Forbidden("only its author can open, correct or delete an attempt")
        return example

    def _rival(self, call: Call, round: Round) -> Round | None:
        if call.fields.get("rival") is None:
            return None
        rival = self._served.named(call.text("rival"))
        if rival.task != round.task or rival.number == round.number or rival.config().mode != round.config().mode:
            raise InvalidField('"rival" must be another round of the same task and mode')
        return rival

    def _ask_rival(self, rival: Round, request: Any) -> dict[str, Any]:
        """Its failure loses only the comparison."""
        try:
            return self._served.predict(rival, request)
        except RoundserveError as error:
            return {"error": as_error(error)}


def _request_in(call: Call, mode: str) -> dict[str, str]:
    """Any other field could change what the model is asked, where no reviewer sees it."""
    request, names = call.fields.get("request"), _FIELDS.get(mode)
    if names is None:
        raise InvalidField("only classifiers and question answering keep attempts")
    if not (isinstance(request, dict) and request.keys() <= set(names)):
        raise InvalidField(f'"request" must be an object with no field but {", ".join(map(quoted, names))}')
    for name in set(names) - {"answer"}:
        if not (isinstance(request.get(name), str) and _SEEN.search(request[name])):
            raise InvalidField(f"{quoted(name)} is empty; send some text")
    return request


def _verified(answer: dict[str, Any]) -> bool | None:
    return answer["signature"]["verified"] if answer.get("signature") else None


def _shown(example: Example) -> dict[str, Any]:
    answers = [_answer(example.round_name, example.reply, example.verified)]
    if example.other_round is not None:
        answers.append(_answer(f"{example.task}/r{example.other_round}", example.other_reply, example.other_verified))
    shown = {"id": example.id, "request": example.request, "answers": answers}
    shown |= {"status": example.status, "reviews": len(example.reviews)}
    return shown | shown_label(example)


def shown_label(example: Example) -> dict[str, Any]:
    """The page knows an answer by its text alone."""
    label = example.label
    return {} if label is None else {"label": labels.answer_text(label) if isinstance(label, dict) else label}


def _answer(round_name: str, reply: Any, verified: bool | None) -> dict[str, Any]:
    detail = f"Signed by {round_name}" if verified else "its signature failed when it was last checked"
    signature = None if verified is None else {"verified": verified, "detail": detail}
    return {"round": round_name, "reply": reply, "signature": signature}
