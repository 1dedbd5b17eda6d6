"""What a round measures about itself. Each host passes the samples on in its own way."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, TypeAlias

from ..archive.record import Record
from ..pipelines.base import Job, Reply


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "histogram", "gauge"]
    description: str
    labels: tuple[str, ...] = ("task", "round")


def _by(label: str) -> tuple[str, ...]:
    return ("task", "round", label)


REQUESTS = Metric("roundserve_requests_total", "counter", "Requests answered, by HTTP status", _by("status"))
LATENCY = Metric("roundserve_latency_seconds", "histogram", "Time in the worker for one prediction")
BATCH_SIZE = Metric("roundserve_batch_size", "histogram", "Requests that ran together")
LABELS = Metric("roundserve_labels_total", "counter", "Predictions, by label", _by("label"))
PASSED = Metric("roundserve_passed_labels_total", "counter", "Labels that reached their thresholds", _by("label"))
# A counter, because TorchServe gives every histogram the same buckets, which are meant for seconds.
SCORES = Metric("roundserve_scores_total", "counter", "Answers, by the bin that their score is in", _by("bin"))
TRUNCATIONS = Metric("roundserve_truncations_total", "counter", "Texts cut to the model's length")
UNKNOWN = Metric("roundserve_unknown_total", "counter", "Texts that the tokenizer read in part as unknown")
INSIGHT_TIME = Metric("roundserve_insight_seconds", "histogram", "Time for one insight, waiting included")
INSIGHTS = Metric("roundserve_insights_total", "counter", "Insights, by convergence", _by("converged"))
METRICS: tuple[Metric, ...] = (REQUESTS, LATENCY, BATCH_SIZE, LABELS, TRUNCATIONS, UNKNOWN, INSIGHT_TIME, INSIGHTS)

RECORDED = Metric("roundserve_recorded_total", "counter", "Exchanges written to the store of examples")
NOT_RECORDED = Metric("roundserve_recording_dropped_total", "counter", "Exchanges that were not", _by("reason"))
SHADOWED = Metric("roundserve_shadow_requests_total", "counter", "Requests that a shadow answered", _by("status"))
NOT_SHADOWED = Metric("roundserve_shadow_dropped_total", "counter", "Requests that a shadow missed", _by("reason"))
OF_SHADOWS = {
    each.name: replace(each, name=each.name.replace("roundserve_", "roundserve_shadow_"))
    for each in (LABELS, PASSED, SCORES)
}
"""A shadow's samples go by these names, and its others are left out, so that it is in no sum of live traffic."""
METRICS += (PASSED, SCORES, RECORDED, NOT_RECORDED, SHADOWED, NOT_SHADOWED, *OF_SHADOWS.values())

# What is loaded. A frontend reads these when it is scraped.
ROUND_INFO = Metric("roundserve_round_info", "gauge", "1 for each loaded build", (*_by("role"), "digest"))
WORKERS = Metric("roundserve_workers", "gauge", "Workers that are ready", _by("role"))
QUEUED = Metric("roundserve_queued_requests", "gauge", "Requests that wait or run", _by("role"))
QUEUE_SIZE = Metric("roundserve_queue_size", "gauge", "How many may wait or run", _by("role"))
MEMORY = Metric("roundserve_memory_bytes", "gauge", "Resident memory of the workers", _by("role"))
FRONT_MEMORY = Metric("roundserve_frontend_memory_bytes", "gauge", "Resident memory of the frontend", ())
REFUSED_TOKENS = Metric("roundserve_refused_tokens_total", "counter", "Requests without a valid token", ("port",))
# On TorchServe each worker speaks for itself, and a series outlives it. So one of them says when it last spoke.
WORKER_SEEN = Metric("roundserve_worker_seen_seconds", "gauge", "When it last reported", (*_by("worker"), "digest"))
WORKER_QUEUED, WORKER_MEMORY = (replace(each, labels=_by("worker")) for each in (QUEUED, MEMORY))

_EDGES = (-10, -5, -2, -1, 0, 0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1, 2, 3, 4, 5, 10)
"""Those outside 0 to 1 are for raw scores. A bin includes its upper edge."""
_BINS = (f"up to {_EDGES[0]}", *(f"{low} to {high}" for low, high in pairwise(_EDGES)), f"over {_EDGES[-1]}")

Sink: TypeAlias = Callable[[Metric, float, Mapping[str, str]], None]
"""Takes a sample and its labels. It is called from several threads."""


class Meter:
    def __init__(self, record: Record, sink: Sink | None) -> None:
        self._round = {"task": record.task, "round": f"r{record.round_id}"}
        self._sink = sink

    def add(self, metric: Metric, value: float = 1, **labels: str) -> None:
        if self._sink:
            self._sink(metric, value, {**self._round, **labels})

    def answered(self, job: Job, reply: Reply, seconds: float) -> None:
        if truncated := job.truncated:
            self.add(TRUNCATIONS, truncated)
        if unknown := job.with_unknown:
            self.add(UNKNOWN, unknown)
        if job.insight:
            self.add(INSIGHT_TIME, seconds)
            self.add(INSIGHTS, converged="true" if isinstance(reply, dict) and reply.get("converged") else "false")
            return
        self.add(LATENCY, seconds)
        for label, count in Counter(job.predicted).items():
            self.add(LABELS, count, label=label)
        for label, count in Counter(job.passed).items():
            self.add(PASSED, count, label=label)
        for at, count in Counter(bisect_left(_EDGES, score) for score in job.scores).items():
            self.add(SCORES, count, bin=_BINS[at])
