"""What ReLiK's clients expect of ``/api/relik``: options in the query, one model for the route, and its own reply."""

import json
import math
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

import orjson

from ...archive.protocol import CONTENT_TYPE, Request
from ...config import Limits
from ...errors import BadRequest, ConfigError, InvalidField, NotFound
from ...fields import quoted
from ...service import wire
from ...service.receipts import refuse_receipt
from ..traffic.shares import field_of
from .catalog import Catalog, ServedRound

PATH = "/api/relik"
OPTIONS = ("top_k", "annotation_type", "relation_threshold")
_VARIABLE = "RELIK_PRETRAINED"
_EXACT = "ROUNDSERVE_RELIK_EXACT"
_SWITCH = {"": False, "0": False, "false": False, "1": True, "true": True}
_KINDS = ("span", "triplet")


def links(served: ServedRound) -> bool:
    return served.record.mode == "entity_linking"


def linker(catalog: Catalog) -> ServedRound:
    if name := os.environ.get(_VARIABLE):
        task, _, version = name.partition("/")
        served = catalog.find(task, version)
        if not links(served):
            raise NotFound(f"{served.record.name} does not link entities")
        return served
    linkers = list(filter(links, catalog.defaults()))
    if len(linkers) > 1:
        raise NotFound(f"several tasks link entities; start the server with {_VARIABLE} set to one of them")
    if not linkers:
        raise NotFound("no round that links entities is served; start one with `roundserve serve entities`")
    return linkers[0]


def names_a_round() -> bool:
    return bool(os.environ.get(_VARIABLE, "").partition("/")[2])


def check_variable(catalog: Catalog) -> None:
    wants_exact_replies()
    if os.environ.get(_VARIABLE):
        try:
            linker(catalog)
        except NotFound as error:
            raise ConfigError(
                f"{_VARIABLE} must name a served task or round, such as entities/r1 "
                f"(ReLiK's own checkpoints do not load): {error}"
            ) from None


def with_query(request: Request, query: bytes, limits: Limits) -> Request:
    """Move the query's fields into the body, where the round reads and checks them."""
    try:
        given = parse_qs(query.decode(), keep_blank_values=True, errors="strict")
    except UnicodeDecodeError:
        raise BadRequest("the query is not UTF-8; percent-encode it as UTF-8") from None
    if not given and request.body:
        return request
    body = wire.decode(request, limits, takes_plain_text=True) if request.body else {}
    values = body if isinstance(body, dict) else {"text": body}
    for name, texts in given.items():
        if name in values or (len(texts) > 1 and name != "text"):
            raise InvalidField(f"{quoted(name)} is given twice; send it once")
        values[name] = texts if name == "text" else _typed(texts[0])
    return replace(request, body=json.dumps(values).encode(), content_type=CONTENT_TYPE)


def check_unsigned(request: Request) -> None:
    """The round may get another body than the client sent, and the client another reply than the round gave."""
    refuse_receipt({"receipt": field_of(request.body, "receipt")}, PATH.removeprefix("/"))


def wants_exact_replies() -> bool:
    value = os.environ.get(_EXACT, "")
    if (wanted := _SWITCH.get(value.strip().lower())) is None:
        raise ConfigError(f"{_EXACT} cannot be {value!r}; set it to 1 for ReLiK's own reply, or to 0")
    return wanted


def exactly(body: bytes) -> bytes:
    """As the server of ReLiK 1.0.7 writes it: always a list, with candidates by window. Each text is one window."""
    replies = orjson.loads(body)
    return orjson.dumps(list(map(_as_relik_does, replies if isinstance(replies, list) else [replies])))


def _as_relik_does(reply: dict[str, Any]) -> dict[str, Any]:
    found = reply["candidates"]
    candidates = {kind: [[found[kind]]] if kind in found else [] for kind in _KINDS}
    kept = {name: reply[name] for name in ("text", "tokens", "spans")}
    return kept | {"triplets": reply["triples"], "candidates": candidates}  # older archives have only "triples"


def exact_schema() -> dict[str, Any]:
    def list_of(items: dict[str, Any]) -> dict[str, Any]:
        return {"type": "array", "items": items}

    def object_of(**properties: Any) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties)}

    text, rows = {"type": "string"}, list_of({"type": "array"})
    by_window = list_of(list_of(list_of(object_of(text=text, id={}, metadata={}))))
    candidates = object_of(**dict.fromkeys(_KINDS, by_window))
    return list_of(object_of(text=text, tokens=list_of(text), spans=rows, triplets=rows, candidates=candidates))


def _typed(text: str) -> Any:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return number
    return {"true": True, "false": False}.get(text.lower(), text)
