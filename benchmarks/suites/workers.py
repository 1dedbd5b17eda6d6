"""One worker: its memory, and what slow requests do to its quick ones."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from .. import names
from ..arena import Arena
from ..contenders.base import Served
from ..data import chunks, deal, sample
from ..errors import BenchmarkError
from ..results import Memory, Mixed
from ..stats import latency_ms
from ..targets import BESIDE_INSIGHTS, BESIDE_LARGE
from .insights import explain

# About a minute's worth. After them, slow work that was being starved gets to finish.
_MOST_PREDICTIONS = 6000


def memory(arena: Arena) -> None:
    """Comes before any other insight, so that the first readings are of a worker that has only predicted."""
    workload = arena.sentences
    [short] = deal(workload.texts, 1, arena.size(256, quick=32))
    long = [workload.joined(512, seed) for seed in range(arena.size(16, quick=2))]
    arena.findings.notes.append(
        f"{workload.checkpoint}. Predicting is {len(short)} short texts from 32 clients, the same in one request, "
        f"and {len(long)} texts of 512 tokens at once."
    )
    for ours in arena.servers(workload, arena.among([*map(names.ours, names.PRECISIONS)])):
        with arena.reporting(ours.name):
            _, before = ours.program.worker_megabytes()
            ours.program.forget_peak()
            ours.run(chunks(short, 1), clients=32)
            ours.run([short])
            ours.run(chunks(long, 1), clients=len(long))
            resident, predicting = ours.program.worker_megabytes()
            # A pass holds one copy of a long text, so more steps would take no more memory.
            explain(ours, long[:1], steps=3)
            _, explaining = ours.program.worker_megabytes()
            arena.findings.rows.append(Memory(ours.name, resident, predicting, max(before, predicting), explaining))


def beside_slow_requests(arena: Arena) -> None:
    """One client predicts and another sends slow requests, and neither pauses."""
    workload = arena.sentences
    to_explain = sample(workload.texts, arena.size(12, quick=2))
    large = [workload.joined(100, seed) for seed in range(arena.size(1000, quick=20))]
    arena.findings.notes.append(f"{workload}. One client predicts and another sends slow requests; neither pauses.")
    for ours in arena.servers(workload, arena.among(names.each_of_ours(["fp32"], [names.TORCHSERVE, names.FASTAPI]))):
        with arena.reporting(ours.name):
            explain(ours, to_explain[:2])
            with arena.turn(ours):
                idle = sum(reply.seconds for reply in explain(ours, to_explain))
            _beside(arena, ours, BESIDE_INSIGHTS, partial(explain, ours, to_explain), len(to_explain), idle)
            _beside(arena, ours, BESIDE_LARGE, partial(_classify, ours, large), 1, None)


def _classify(ours: Served, texts: Sequence[str]) -> None:
    if len(ours.run([texts]).answers) != len(texts):
        raise BenchmarkError("a large request got too few answers")


def _beside(arena: Arena, ours: Served, name: str, slow: Callable[[], object], count: int, idle: float | None) -> None:
    """`slow` sends `count` requests, which take `idle` seconds in all on an idle server."""
    workload = arena.sentences
    requests = chunks(deal(workload.texts, 1, arena.size(100, quick=10))[0], 1)
    alone = [arena.timed(workload, ours, requests)]
    stop = threading.Event()
    with arena.turn(ours), ThreadPoolExecutor(1) as pool:
        predicting = pool.submit(ours.run, requests * (_MOST_PREDICTIONS // len(requests)), 1, stop)
        started = time.perf_counter()
        try:
            slow()
        finally:
            stop.set()
        seconds = time.perf_counter() - started
    busy = [predicting.result()]
    workload.check(busy[0], names.arithmetic(ours.name))
    alone.append(arena.timed(workload, ours, requests))
    p50 = latency_ms(alone, 50)
    ratios = (latency_ms(busy, 50) / p50, latency_ms(busy, 99) / p50)
    row = Mixed(ours.name, name, p50, *ratios, latency_ms(busy, 100), seconds / count, idle and seconds / idle)
    arena.findings.rows.append(row)
