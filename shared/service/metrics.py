"""What a round measures about itself. Each host passes the samples on in its own way."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ..archive.record import Record
from ..pipelines.base import Job, Reply


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Literal["counter", "histogram"]
    description: str
    labels: tuple[str, ...] = ("task", "round")


def _by(label: str) -> tuple[str, ...]:
    return ("task", "round", label)


REQUESTS = Metric("roundserve_requests_total", "counter", "Requests answered, by HTTP status", _by("status"))
LATENCY = Metric("roundserve_latency_seconds", "histogram", "Time in the worker for one prediction")
BATCH_SIZE = Metric("roundserve_batch_size", "histogram", "Requests that ran together")
LABELS = Metric("roundserve_labels_total", "counter", "Predictions, by label", _by("label"))
TRUNCATIONS = Metric("roundserve_truncations_total", "counter", "Texts cut to the model's length")
UNKNOWN = Metric("roundserve_unknown_total", "counter", "Texts that the tokenizer read in part as unknown")
INSIGHT_TIME = Metric("roundserve_insight_seconds", "histogram", "Time for one insight, waiting included")
INSIGHTS = Metric("roundserve_insights_total", "counter", "Insights, by convergence", _by("converged"))
METRICS = (REQUESTS, LATENCY, BATCH_SIZE, LABELS, TRUNCATIONS, UNKNOWN, INSIGHT_TIME, INSIGHTS)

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
