"""Which requests a candidate's share of the traffic holds."""

import codecs
import hashlib
import random
from contextlib import suppress
from typing import Any

import orjson


def field_of(body: bytes, name: str) -> Any:
    """None unless the body is a JSON object that has it. The round says what is wrong with any other."""
    with suppress(ValueError, AttributeError):
        return orjson.loads(body.removeprefix(codecs.BOM_UTF8)).get(name)
    return None


def place_of(candidate: str, uid: Any) -> float:
    """From 0 up to 1. A share holds the places below it, so as it grows, nobody goes back.

    Each candidate has an order of its own, or the same users would meet every new round first.
    """
    if uid is None or uid == "":
        return random.random()
    text = uid.encode() if isinstance(uid, str) else orjson.dumps(uid, option=orjson.OPT_SORT_KEYS)
    return int.from_bytes(hashlib.sha256(b"%s:%s" % (candidate.encode(), text)).digest()[:6]) / 2**48
