"""Which requests a candidate's share of the traffic holds."""

import codecs
import hashlib
import json
import random
from contextlib import suppress
from typing import Any

import orjson

from ...web.bodies import SMALL_BYTES


def field_of(body: bytes, name: str) -> Any:
    """None unless the body is a JSON object that has it. The round says what is wrong with any other."""
    with suppress(ValueError, AttributeError, RecursionError):
        if len(body) <= SMALL_BYTES:
            return orjson.loads(body.removeprefix(codecs.BOM_UTF8)).get(name)
        if f'"{name}"'.encode() in body:
            # Hooks written in Python let the event loop run meanwhile. A parser in C alone would hold the GIL.
            return json.loads(body, parse_float=lambda each: float(each), parse_int=lambda each: int(each)).get(name)
    return None


def place_of(candidate: str, uid: Any) -> float:
    """From 0 up to 1. A share holds the places below it, so as it grows, nobody goes back.

    Each candidate has an order of its own, or the same users would meet every new round first.
    """
    if uid is None or uid == "":
        return random.random()
    text = uid.encode() if isinstance(uid, str) else orjson.dumps(uid, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(hashlib.sha256(b"%s:%s" % (candidate.encode(), text)).digest()[:6]) / 2**48
