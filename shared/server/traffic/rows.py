"""Turning the bytes that a host hands over into what the store takes."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson

from ...archive.protocol import CONTENT_TYPE
from ...examples import records
from ...service.apis import perspective
from ...service.recording import Exchange
from .answers import answers_in, disagree


def to_be_stored(exchange: Exchange) -> records.Exchange | None:
    """None for what is not to be stored. Raises a ValueError for what cannot be."""
    request, answer = _decoded(exchange["body"], exchange["content_type"]), exchange["answer"]
    if _is_left_out(exchange["path"], request):
        return None
    details = {"path": exchange["path"], "digest": answer["digest"]}
    row = records.Exchange(
        task=exchange["task"],
        round=answer["round"],
        mode=exchange["mode"],
        source="traffic",
        request=request,
        reply=orjson.loads(answer["body"]),
        created_at=exchange["at"],
        expires_at=exchange["at"] + exchange["retention"],
        details=details | ({"uid": exchange["uid"]} if exchange["uid"] else {}),
    )
    if row.request is None or row.reply is None:
        raise ValueError("null is neither a request nor a reply")
    if "shadow" not in exchange:
        return row
    shadow = exchange["shadow"]
    reply = orjson.loads(shadow["body"])
    before, after = answers_in(row.mode, row.reply), answers_in(row.mode, reply) if shadow["status"] == 200 else []
    return replace(
        row,
        source="shadow",
        other_round=shadow["round"],
        other_reply=reply,
        differs=any(map(disagree, before, after)) if before and len(before) == len(after) else None,
        details={**(row.details or {}), "other_digest": shadow["digest"], "other_status": shadow["status"]},
    )


def _decoded(body: bytes, content_type: str) -> Any:
    """As the round read it, so that its receipt verifies: plain text is a string."""
    text, media_type = body.decode("utf-8-sig"), content_type.partition(";")[0].strip().lower()
    if media_type == CONTENT_TYPE or media_type.endswith("+json") or text.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _is_left_out(path: str, request: Any) -> bool:
    """An insight is no prediction, and a client of Perspective may forbid the storing of its comment."""
    names = ["insight", *["doNotStore", "do_not_store"] * (path == perspective.PATH)]
    return isinstance(request, dict) and any(map(request.get, names))
