"""Each default limit from both sides, with the worker's memory capped."""

import json
import time

import psutil

from shared.config import Limits

from .rig import MARKER, workers

HEADROOM = 512 * 2**20


def _padded(size):
    body = json.dumps({"text": MARKER, "padding": ""}).encode()
    return body[:-2] + b"x" * (size - len(body)) + body[-2:]


def _nested(levels):
    return f'{{"text": "{MARKER}", "more": {"[" * (levels - 1)}{"]" * (levels - 1)}}}'.encode()


def _tokens(count):
    return {"inputs": ["the " * 498] * (count // 500 - 1) + ["the " * (498 + count % 500)]}


REQUEST_OF_SIZE = {
    "body_bytes": _padded,
    "nesting": _nested,
    "characters": lambda count: {"text": ("tea " * count)[:count]},
    "texts": lambda count: {"inputs": ["tea time"] * count},
    "tokens": _tokens,
}


def limits_from_both_sides(server):
    (worker,) = workers(server, "sentiment")
    uncapped, refusals = worker.rlimit(psutil.RLIMIT_DATA), []
    worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + HEADROOM, uncapped[1]))
    try:
        for name, request_of_size in REQUEST_OF_SIZE.items():
            limit = getattr(Limits(), name)
            answer = server.ask("/predictions/sentiment", request_of_size(limit))
            assert isinstance(answer, list) or "prob" in answer, answer
            too_large, started = request_of_size(limit + 1), time.monotonic()
            assert f"{limit:,}" in server.ask("/predictions/sentiment", too_large, 413)["message"]
            refusals.append(f"{name} {(time.monotonic() - started) * 1000:.0f} ms")
    finally:
        worker.rlimit(psutil.RLIMIT_DATA, uncapped)
    assert workers(server, "sentiment") == [worker]
    return f"answered at each limit and refused one past it: {', '.join(refusals)}"
