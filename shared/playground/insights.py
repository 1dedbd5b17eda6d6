"""Asking a server of any age for an insight, and saying how one was found. The page and `explain` share this."""

from collections.abc import Mapping
from typing import Any

from ..client import Refused
from ..errors import ServerError
from ..models.insights.attribution import OCCLUSION
from ..pipelines.metrics import counted
from ..project.address import Address

_NO_GRADIENTS = '"insight" needs '
"""In the refusal of a round that lacks PyTorch's weights or libraries, in every release."""


def ask_insight(server: Address, round_name: str, body: Any) -> Any:
    """With no method named, a round that has no gradients is asked for occlusion."""
    method = body.get("method") if isinstance(body, dict) else None
    try:
        reply = server.ask("explanations", round_name, body)
    except Refused as error:
        if not (isinstance(body, dict) and _NO_GRADIENTS in str(error)) or method not in (None, OCCLUSION):
            raise
        if method is None:
            return ask_insight(server, round_name, body | {"method": OCCLUSION})
        raise _too_old(round_name, "has no gradients, and no occlusion") from None
    if method == OCCLUSION and not (isinstance(reply, dict) and reply.get("method") == OCCLUSION):
        raise _too_old(round_name, "did not answer by occlusion")
    return reply


def _too_old(round_name: str, what: str) -> ServerError:
    return ServerError(
        f"{round_name} {what}: its archive is from before that method, or its own handler passes over it. "
        f"Run `roundserve build {round_name} --repack`, and serve it again."
    )


def subject(reply: Mapping[str, Any]) -> str:
    """What the words of an insight speak for or against."""
    if "labels" in reply:
        return str(reply["labels"][reply["target"]])
    if "explained" in reply:
        return f"{reply['explained']['label']} on {reply['explained']['text']}"
    return f"document {reply['target']}" if "results" in reply else "the answer's start"


def text_of(request: Mapping[str, Any], field: str) -> str:
    """A span's field may be an item of a list: ``documents[2]``."""
    name, _, index = field.removesuffix("]").partition("[")
    text: str = request[name][int(index)] if index else request[name]
    return text


def unknown_texts(request: str | Mapping[str, Any], reply: Mapping[str, Any]) -> list[str]:
    """What the tokenizer read as unknown. A zero-shot round may have supplied the labels itself."""
    labels, found = {"candidate_labels": reply.get("labels")}, []
    for each in reply.get("unknown", ()):
        sent = labels if each["field"].startswith("candidate_labels") else request
        found.append((sent if isinstance(sent, str) else text_of(sent, each["field"]))[each["start"] : each["end"]])
    return found


def marked(spans: list[dict[str, Any]], reply: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The words of an insight, each with whether any of it `is_unknown` to the tokenizer."""

    def overlap(word: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
        return bool(word["field"] == other["field"] and word["start"] < other["end"] and other["start"] < word["end"])

    return [word | {"is_unknown": any(overlap(word, each) for each in reply.get("unknown", ()))} for word in spans]


def effort(reply: Mapping[str, Any]) -> str:
    """As ``static/heat.js`` words it."""
    if reply.get("method") == OCCLUSION:
        return f"Occlusion, {counted(reply['steps'], 'shortened text')}"
    return f"{reply['steps']} steps, completeness error {reply['delta']:.1%}"
