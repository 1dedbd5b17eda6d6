"""The frontend's own `Status`, for the management port and as metrics."""

import os
from collections import Counter
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.metrics_core import Metric as Family

from ...service.metrics import FRONT_MEMORY, MEMORY, QUEUE_SIZE, QUEUED, REFUSED_TOKENS, ROUND_INFO, WORKERS
from ..status import Loaded, Status, Worker, memory_of
from .catalog import Catalog, ServedRound
from .trials import Trials

PORTS = ("inference", "management", "metrics")


class Watch:
    def __init__(self, backend: str, catalog: Catalog, trials: Trials) -> None:
        self._backend, self._catalog, self._trials = backend, catalog, trials
        self._refused: Counter[str] = Counter()

    def count_refusal(self, port: str) -> None:
        self._refused[port] += 1

    async def status(self) -> Status:
        return Status(
            backend=self._backend,
            rounds=[await self._loaded(each) for each in (*self._catalog, *self._catalog.unlisted)],
            trials=list(self._trials),
            memory_bytes=memory_of(os.getpid()),
            refused_tokens=self._refused.total(),
        )

    async def families(self) -> list[Family]:
        """Read at each scrape, so that a round's series go when it does."""
        status = await self.status()
        kinds = (ROUND_INFO, WORKERS, QUEUED, QUEUE_SIZE, MEMORY, FRONT_MEMORY)
        gauges = {each: GaugeMetricFamily(each.name, each.description, labels=each.labels) for each in kinds}
        for each, name in _apart(status.rounds):
            gauges[ROUND_INFO].add_metric([*name, each.digest or ""], 1)
            gauges[WORKERS].add_metric(name, sum(worker.ready for worker in each.workers))
            gauges[QUEUED].add_metric(name, each.queued or 0)
            gauges[QUEUE_SIZE].add_metric(name, each.queue_size or 0)
            if known := [worker.memory_bytes for worker in each.workers if worker.memory_bytes]:
                gauges[MEMORY].add_metric(name, sum(known))
        gauges[FRONT_MEMORY].add_metric([], status.memory_bytes or 0)
        refused = CounterMetricFamily(REFUSED_TOKENS.name, REFUSED_TOKENS.description, labels=REFUSED_TOKENS.labels)
        for port in PORTS[:2]:
            refused.add_metric([port], self._refused[port])
        return [*gauges.values(), refused]

    async def _loaded(self, served: ServedRound) -> Loaded:
        return Loaded(
            round=served.record.name,
            digest=served.record.digest,
            role=self._role(served),
            queued=served.open,
            queue_size=served.capacity,
            workers=[Worker(ready, pid, memory_of(pid)) for ready, pid in await served.processes()],
        )

    def _role(self, served: ServedRound) -> str:
        trial = next((each for each in self._trials if each.name == served.record.name), None)
        if served in self._catalog.unlisted:
            return "shadow" if served.is_shadow and trial else "standby"
        if served in self._catalog.defaults():
            return "default"
        return "share" if trial and trial.share else "loaded"


def _apart(rounds: list[Loaded]) -> Iterator[tuple[Loaded, list[str]]]:
    """With their labels. Two builds of a round may stand by for a moment, and Prometheus refuses a repeated series."""
    for each in {(each.round, each.role): each for each in rounds}.values():
        yield each, [*each.round.split("/"), each.role]
