"""The TorchServe handler that every round's ``handler.py`` extends."""

import copy
import logging
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Thread
from typing import Any

import psutil
import torch
from ts.metrics.metric_type_enum import MetricTypes
from ts.torch_handler.base_handler import BaseHandler

from ..archive.protocol import Route
from ..archive.record import MAIN_PART, Record
from ..config import CONFIG_FILE, RoundConfig
from ..errors import ArchiveError, NotFound
from ..models.engines import ENGINES
from ..pipelines.base import Job, Reply
from ..service import Service
from ..service.metrics import WORKER_MEMORY, WORKER_QUEUED, WORKER_SEEN, Meter, Metric, Sink
from ..service.recording import Tap
from .torchserve_batching import ContinuousBatcher

_REPORT_SECONDS = 5
_STEPS = ("preprocess", "inference", "postprocess")
_ROUTES_OF_OWN_STEPS = ("", "v1/embeddings")
"""On any other, a step would miss the fields that it edits, and the reply would not be the round's."""


def handler_initialize(ctx: Any) -> tuple[str, str, torch.device, RoundConfig]:
    """Return ``(model_dir, model_path, device, setup_config)`` for the archive that `ctx` loads."""
    directory = Path(ctx.system_properties["model_dir"])
    package = Path(__file__).resolve().parents[1]
    if package.parent != directory.resolve():
        raise ArchiveError(
            f"this worker imported roundserve from {package}, not from its archive. "
            "Take that folder's parent off PYTHONPATH, and run one archive per process."
        )
    spec = Record.load(directory).models.get(MAIN_PART)
    model_path = directory / ENGINES[spec.engine].file if spec else directory
    gpu = ctx.system_properties.get("gpu_id")
    device = torch.device(f"cuda:{gpu}" if gpu is not None and torch.cuda.is_available() else "cpu")
    return str(directory), str(model_path), device, RoundConfig.load(directory / CONFIG_FILE)


class RoundHandler(BaseHandler):  # type: ignore[misc]
    """Override `preprocess`, `inference` or `postprocess` for behaviour of a round's own.

    The reply is signed after `postprocess`, over the request as the client sent it. For insights
    and large requests, `inference` and `postprocess` run on a background thread.
    """

    def initialize(self, context: Any) -> None:
        model_dir, _, self.device, config = handler_initialize(context)
        self.context, self.manifest = context, context.manifest
        sink = _TorchServeMetrics(context.metrics).add
        self.service = Service(
            Path(model_dir),
            device=str(self.device),
            workers=config.workers,
            steps=_HandlerSteps(self),
            sink=sink,
        )
        self._batcher = ContinuousBatcher(self.service, Tap.from_environment(self.service.record, sink))
        # TorchServe's worker would log two lines for every step. Our metrics travel as log lines, and stay on.
        metric_lines = logging.getLogger("ts.metrics.caching_metric")
        metric_lines.setLevel(logging.INFO)
        metric_lines.addFilter(lambda line: not line.getMessage().startswith("[METRICS]PredictionTime"))
        logging.getLogger().setLevel(logging.WARNING)
        Thread(target=_report, args=(self.service.record, self._batcher, sink), name="report", daemon=True).start()
        self.initialized = True

    def handle(self, data: list[dict[str, Any]], context: Any) -> list[bytes]:
        return self._batcher.step(data, context)

    def preprocess(self, data: list[dict[str, Any]]) -> list[Job]:
        """Each row has the parsed request under ``"body"``. A RequestError fails that request alone."""
        return [self.service.parse(row["body"], row["route"]) for row in data]

    def inference(self, data: Sequence[Job]) -> list[Reply]:
        return self.service.run(data)

    def postprocess(self, data: list[Reply]) -> list[Reply]:
        return data


def _report(record: Record, batcher: ContinuousBatcher, sink: Sink) -> None:
    meter, process = Meter(record, sink), psutil.Process()
    worker = str(process.pid)
    while True:
        meter.add(WORKER_SEEN, int(time.time()), worker=worker, digest=record.digest)
        meter.add(WORKER_MEMORY, process.memory_info().rss, worker=worker)
        meter.add(WORKER_QUEUED, len(batcher), worker=worker)
        time.sleep(_REPORT_SECONDS)


class _HandlerSteps:
    def __init__(self, handler: RoundHandler) -> None:
        self._handler = handler
        self._own = [name for name in _STEPS if getattr(type(handler), name) is not getattr(RoundHandler, name)]

    def parse(self, body: Any, route: Route) -> Job:
        if self._own and route.path not in _ROUTES_OF_OWN_STEPS:
            raise NotFound(
                f"{self._handler.service.record.name} has a {self._own[0]} of its own in handler.py, which does not "
                f"know the shapes of /{route.path}; ask at the round's own URL"
            )
        own = copy.deepcopy(body) if "preprocess" in self._own else body
        (job,) = self._handler.preprocess([{"body": own, "route": route}])
        return job

    def run(self, jobs: Sequence[Job]) -> list[Reply]:
        return self._handler.postprocess(self._handler.inference(jobs))


class _TorchServeMetrics:
    def __init__(self, cache: Any) -> None:
        self._cache = cache
        self._known: dict[Metric, Any] = {}

    def add(self, metric: Metric, value: float, labels: Mapping[str, str]) -> None:
        if metric not in self._known:
            self._known[metric] = self._cache.add_metric_to_cache(
                metric.name, "count", list(metric.labels), MetricTypes(metric.kind)
            )
        # Samples reach the JVM as log lines, whose parser knows no exponents and no escapes.
        sample = round(value, 4)
        self._known[metric].add_or_update(sample, [re.sub(r"[^\w .-]", "_", labels[key]) for key in metric.labels])
