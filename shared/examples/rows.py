"""An exchange as a row of the table."""

import hashlib
import json
from typing import Any

from ..errors import InvalidField
from . import labels
from .queries import MOST_ROUND, is_name
from .records import ATTEMPTS, SOURCES, Exchange, Label


def check_name(name: object, what: str) -> None:
    if not is_name(name):
        raise InvalidField(f"the {what} must be from 1 to 200 printable characters")


def row_of(exchange: Exchange) -> dict[str, Any]:
    """Raises `InvalidField` for what cannot be stored."""
    is_attempt = exchange.source in ATTEMPTS
    if exchange.source not in SOURCES:
        raise InvalidField(f"the source must be one of {', '.join(SOURCES)}")
    for name in ("task", "mode", *["author"] * (is_attempt or exchange.author is not None)):
        check_name(getattr(exchange, name), name)
    if not all(0 <= number <= MOST_ROUND for number in (exchange.round, exchange.other_round or 0)):
        raise InvalidField("a round of that number cannot exist")
    if exchange.request is None or exchange.reply is None:
        raise InvalidField("an example needs a request and a reply")
    row = {name: getattr(exchange, name) for name in Exchange.__dataclass_fields__}
    row["attempt_key"] = attempt_key(exchange) if is_attempt else None
    row["for_review"] = exchange.source == "shadow" and bool(exchange.differs) and takes_label(exchange)
    return row | labelled(exchange, exchange.label, exchange.author)


def takes_label(exchange: Exchange) -> bool:
    return labels.texts_of(exchange.mode, exchange.request) is not None


def labelled(exchange: Exchange, label: Label | None, labeller: str | None) -> dict[str, Any]:
    """The columns that follow from a label."""
    label = labels.checked(exchange.mode, exchange.request, label)
    columns = {
        "label": label,
        "labeller": None if label is None else labeller,
        "fooled": labels.fooled(exchange.mode, exchange.reply, label),
    }
    is_attempt = exchange.source in ATTEMPTS
    return columns | ({"for_review": label is not None} if is_attempt or label is not None else {})


def attempt_key(exchange: Exchange) -> str:
    return request_key(exchange, exchange.author)


def request_key(exchange: Exchange, author: str | None = None) -> str:
    request = exchange.request
    if exchange.mode == labels.QUESTIONS and isinstance(request, dict):  # its answer is the label, which may change
        request = {name: value for name, value in request.items() if name != "answer"}
    parts = [author, exchange.task, request]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
