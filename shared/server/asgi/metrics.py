"""The rounds' samples, in Prometheus's format."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from types import SimpleNamespace

from fastapi import FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.metrics_core import Metric as Family

from ...service.metrics import BATCH_SIZE, METRICS, OF_SHADOWS, Metric
from ...web.app import new_app
from .worker import Sample

_SIZES = (1, 2, 4, 8, 16, 32, 64)
_SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._known = {metric.name: (metric, self._register(metric)) for metric in METRICS}

    def add(self, metric: Metric, value: float, labels: Mapping[str, str]) -> None:
        self.record([(metric.name, value, labels)])

    def record(self, samples: Iterable[Sample], *, of_shadow: bool = False) -> None:
        if of_shadow:
            samples = [(OF_SHADOWS[name].name, value, labels) for name, value, labels in samples if name in OF_SHADOWS]
        for name, value, labels in samples:
            if name not in self._known:  # from an archive of another version
                continue
            metric, family = self._known[name]
            series = family.labels(*(labels.get(label, "") for label in metric.labels))
            if isinstance(series, Counter):
                series.inc(value)
            elif isinstance(series, Histogram):
                series.observe(value)

    def app(self, gauges: Callable[[], Awaitable[list[Family]]]) -> FastAPI:
        async def scrape(_: Request) -> Response:
            now = await gauges()
            everything = SimpleNamespace(collect=lambda: [*self._registry.collect(), *now])
            return Response(await asyncio.to_thread(generate_latest, everything), media_type=CONTENT_TYPE_LATEST)

        app = new_app()
        app.add_route("/metrics", scrape)
        return app

    def _register(self, metric: Metric) -> Counter | Histogram:
        if metric.kind == "counter":
            return Counter(metric.name, metric.description, metric.labels, registry=self._registry)
        buckets = _SIZES if metric is BATCH_SIZE else _SECONDS
        return Histogram(metric.name, metric.description, metric.labels, registry=self._registry, buckets=buckets)
