"""Word attributions: their speed and accuracy, their memory, and what they do to predictions."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

import numpy as np

from .. import names
from ..arena import Arena
from ..client import Reply
from ..contenders.base import ServedRound
from ..contenders.libraries import captum_importances, reference_importances
from ..data import chunks, deal, spread
from ..errors import BenchmarkError
from ..results import InsightQuality, InsightSpeed, Memory, Mixed
from ..stats import Array, cosines, latency_ms
from ..workloads import Classification

_CAPTUM_DEFAULT_STEPS = 50
_MOST_PREDICTIONS_A_PASS = 5000


def speed_and_quality(arena: Arena) -> None:
    workload = arena.workload
    assert isinstance(workload, Classification)
    for ours in arena.servers([names.FP32]):
        texts = spread(workload.texts, arena.size(40, quick=2))
        targets = {text: int(workload.expected([text]).argmax()) for text in texts}
        references = {text: reference_importances(workload, text, targets[text]) for text in texts}
        # Plain Captum is slow, so it runs on a part of the texts, and speed is compared on those alone.
        paired = spread(texts, arena.size(12, quick=2)) if names.CAPTUM in arena.chosen else []
        _explain(arena, ours, texts[:1])
        captum_importances(workload, texts[0], 0, steps=4)

        replies: dict[str, Reply] = {}
        plain: dict[str, Array] = {}
        plain_seconds = []
        for text in dict.fromkeys(texts):
            with arena.turn(ours):
                [replies[text]] = _explain(arena, ours, [text])
            if text in paired:
                with arena.turn(None):
                    started = time.perf_counter()
                    plain[text] = captum_importances(workload, text, targets[text], _CAPTUM_DEFAULT_STEPS)
                    plain_seconds.append(time.perf_counter() - started)

        found = {text: np.array(reply.body["importances"]) for text, reply in replies.items()}
        steps = fmean(reply.body["steps"] for reply in replies.values())
        arena.results.insight_qualities.append(_quality(ours.name, steps, found, references))
        if plain:
            quality = _quality(names.CAPTUM, _CAPTUM_DEFAULT_STEPS, plain, references)
            arena.results.insight_qualities.append(quality)
            our_ms = _mean_ms([replies[text] for text in plain])
            arena.results.insight_speeds.append(InsightSpeed(len(plain), our_ms, 1000 * fmean(plain_seconds)))


def beside_predictions(arena: Arena) -> None:
    """One client predicts and one asks for insights, neither pausing: first each alone, then together."""
    passes = arena.size(3, quick=1)
    predictions = deal(arena.workload.texts, passes, arena.size(48, quick=16))
    insights = deal(arena.workload.texts, passes, arena.size(3, quick=2))
    for ours in arena.servers([names.FP32]):
        _explain(arena, ours, arena.workload.texts[:1])
        idle, busy, idle_insights, busy_insights = [], [], [], []
        for to_predict, to_explain in zip(predictions, insights, strict=True):
            requests = chunks(to_predict, 1)
            idle.append(arena.timed(ours, requests))
            with arena.turn(ours):
                idle_insights += _explain(arena, ours, to_explain)
            endless = requests * (_MOST_PREDICTIONS_A_PASS // len(requests))
            stop = threading.Event()
            with arena.turn(ours), ThreadPoolExecutor(1) as pool:
                predicting = pool.submit(ours.run, endless, 1, stop)
                try:
                    busy_insights += _explain(arena, ours, to_explain)
                finally:
                    stop.set()
            busy.append(predicting.result())
            arena.workload.check(busy[-1], ours.precision)
        row = Mixed(
            predictions=sum(len(turn.texts) for turn in busy),
            idle_p50_ms=latency_ms(idle, 50),
            busy_p50_ms=latency_ms(busy, 50),
            busy_p99_ms=latency_ms(busy, 99),
            idle_insight_ms=_mean_ms(idle_insights),
            busy_insight_ms=_mean_ms(busy_insights),
        )
        arena.results.mixed.append(row)


def memory(arena: Arena) -> None:
    """Must come before any other insight, so that the first reading is of a worker that only predicted."""
    tokens = arena.size(512, quick=64)
    long_text = arena.workload.long_text(tokens)
    for ours in arena.servers([names.FP32]):
        [texts] = deal(arena.workload.texts, 1, arena.size(96, quick=32))
        arena.timed(ours, chunks(texts, 1), clients=32)
        ours.run([[long_text]])
        rss, peak = ours.server.worker_megabytes()
        [reply] = ours.post([{"hypothesis": long_text, "insight": True}])
        _check_insight(reply, tokens)
        arena.results.memory.append(Memory(rss, peak, tokens, reply.seconds, ours.server.worker_megabytes()[1]))


def _explain(arena: Arena, ours: ServedRound, texts: Sequence[str]) -> list[Reply]:
    targets = arena.workload.expected(texts).argmax(axis=1).tolist()
    replies = ours.post(
        [{"hypothesis": text, "insight": True, "target": n} for text, n in zip(texts, targets, strict=True)]
    )
    for text, reply in zip(texts, replies, strict=True):
        _check_insight(reply, arena.workload.tokens[text])
    return replies


def _check_insight(reply: Reply, tokens: int) -> None:
    """A chunked reply's status is sent before the work is done, so 200 alone proves nothing."""
    if not isinstance(reply.body, dict) or len(reply.body.get("importances", ())) != tokens:
        raise BenchmarkError(f"an insight lacks its {tokens} importances: {str(reply.body)[:200]}")


def _quality(name: str, steps: float, found: dict[str, Array], references: dict[str, Array]) -> InsightQuality:
    values = [float(cosines(importances, references[text])) for text, importances in found.items()]
    return InsightQuality(name, len(values), steps, fmean(value >= 0.99 for value in values), min(values))


def _mean_ms(replies: Sequence[Reply]) -> float:
    return 1000 * fmean(reply.seconds for reply in replies)
