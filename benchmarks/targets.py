"""The project's speed targets, and how a run's results stand against them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .names import FASTAPI, FP32, INFINITY, INT8, PADDED
from .results import Results, Speed


@dataclass(frozen=True)
class Target:
    work: str
    measured: float | None
    bound: Literal["at least", "at most"]
    goal: float
    style: str = "{:.2f}×"

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        met = self.measured >= self.goal if self.bound == "at least" else self.measured <= self.goal
        return "met" if met else "missed"


def judge(results: Results) -> list[Target]:
    return [
        *_classification(results),
        *_embeddings(results),
        *_insights(results),
        *_mixed(results),
        *_growth(results),
        *_fastapi(results),
    ]


def _classification(results: Results) -> list[Target]:
    def times(ours: str, theirs: str) -> float | None:
        return _times_faster(results, "classification", 32, ours, theirs)

    def p50(contender: str) -> float | None:
        return min((row.p50_ms for row in _speeds(results, "classification", 1, contender)), default=None)

    same_label = _first(row.same_label for row in results.agreements if row.contender == INT8)
    return [
        Target("fp32, 32 clients: throughput to the padded handler's", times(FP32, PADDED), "at least", 20),
        Target("fp32, 32 clients: throughput to infinity's", times(FP32, INFINITY), "at least", 1.8),
        Target("fp32, 1 client: p50 to infinity's", _ratio(p50(FP32), p50(INFINITY)), "at most", 0.45),
        Target("int8, 32 clients: throughput to the padded handler's", times(INT8, PADDED), "at least", 40),
        Target("int8, 32 clients: throughput to infinity's", times(INT8, INFINITY), "at least", 3.3),
        Target("int8: the same label as fp32", same_label, "at least", 0.99, "{:.2%}"),
    ]


def _embeddings(results: Results) -> list[Target]:
    fp32, int8 = (_times_faster(results, "embeddings", 1, ours, INFINITY) for ours in (FP32, INT8))
    cosine = _first(row.mean_cosine for row in results.closenesses if row.contender == INT8)
    return [
        Target("fp32 embeddings, 64 a request: throughput to infinity's", fp32, "at least", 1.3),
        Target("int8 embeddings, 64 a request: throughput to infinity's", int8, "at least", 2.5),
        Target("int8 embeddings: mean cosine to fp32", cosine, "at least", 0.995, "{:.4f}"),
    ]


def _insights(results: Results) -> list[Target]:
    speed = _first(row.captum_ms / row.our_ms for row in results.insight_speeds)
    ours = [row for row in results.insight_qualities if row.contender == FP32]
    close, lowest = _first(row.close_share for row in ours), _first(row.lowest_cosine for row in ours)
    return [
        Target("insights: speed to plain Captum's at 50 steps", speed, "at least", 2),
        Target("insights: texts with a cosine of 0.99 to 200 steps", close, "at least", 0.95, "{:.1%}"),
        Target("insights: lowest cosine to 200 steps", lowest, "at least", 0.95, "{:.4f}"),
    ]


def _mixed(results: Results) -> list[Target]:
    p50 = _first(row.busy_p50_ms / row.idle_p50_ms for row in results.mixed)
    p99 = _first(row.busy_p99_ms / row.idle_p50_ms for row in results.mixed)
    insights = _first(row.busy_insight_ms / row.idle_insight_ms for row in results.mixed)
    return [
        Target("predictions beside insights: p50 to idle p50", p50, "at most", 3),
        Target("predictions beside insights: p99 to idle p50", p99, "at most", 10),
        Target("insights beside predictions: time to idle time", insights, "at most", 4),
    ]


def _growth(results: Results) -> list[Target]:
    predicting = _first(row.predicting_peak_mb for row in results.memory)
    insight = _first(row.insight_peak_mb for row in results.memory if row.insight_tokens == 512)
    scaling = max((row.large_ms / row.small_ms for row in results.scalings), default=None)
    return [
        Target("worker's peak memory, only predicting", predicting, "at most", 750, "{:,.0f} MB"),
        Target("worker's peak memory through a 512-token insight", insight, "at most", 2000, "{:,.0f} MB"),
        Target("ten times the texts in a request: time, on the worse workload", scaling, "at most", 11),
    ]


def _fastapi(results: Results) -> list[Target]:
    return [
        Target(
            f"FastAPI backend, {row.workload}, {row.clients} at once: throughput to TorchServe's",
            _times_faster(results, row.workload, row.clients, FASTAPI, FP32),
            "at least",
            0.95,
        )
        for row in results.speeds
        if row.contender == FASTAPI
    ]


def _speeds(results: Results, workload: str, clients: int, contender: str) -> list[Speed]:
    """A contender's rows. infinity may have one for each of several engines."""
    return [
        row
        for row in results.speeds
        if (row.workload, row.clients) == (workload, clients) and row.contender.startswith(contender)
    ]


def _times_faster(results: Results, workload: str, clients: int, ours: str, theirs: str) -> float | None:
    def best(name: str) -> float | None:
        return max((row.texts_per_second for row in _speeds(results, workload, clients, name)), default=None)

    return _ratio(best(ours), best(theirs))


def _ratio(above: float | None, below: float | None) -> float | None:
    return None if above is None or below is None else above / below


def _first(values: Iterable[float]) -> float | None:
    return next(iter(values), None)
