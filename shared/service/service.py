"""The path of a request: decode, parse, predict or explain, sign, encode."""

import logging
import os
import time
import traceback
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

from ..archive.protocol import (
    PRECISION_HEADER,
    ROUND_HEADER,
    TRUNCATED_HEADER,
    UNKNOWN_HEADER,
    Pending,
    Request,
    Response,
    Route,
)
from ..archive.record import Record
from ..config import CONFIG_FILE, RoundConfig
from ..errors import ConfigError, InternalError, InvalidField, NotFound, Overloaded, RequestError
from ..fields import flag, quoted
from ..models.cancellation import Cancelled
from ..models.cpus import threads_per_worker
from ..models.priority import note_quick_work, take_short_turns_until
from ..models.spec import Hardware
from ..pipelines import mode_named
from ..pipelines.base import Job, Reply, Round
from . import metrics, wire
from .apis import APIS, Translated, as_response
from .queues import BackgroundQueue
from .receipts import Signer, asks_for_receipt, check_signable, refuse_receipt

_QUICK_REQUESTS_AT_ONCE = 16
"""Of the largest that count as quick. More go to the background, which bounds the time of one `submit`."""
_QUICK_BYTES = 2**16
"""Signing takes time for every field of a body, read by the model or not."""
_QUICK_RECEIPT_INPUTS = 4
"""And for every number of a reply, of which an embedding has hundreds however short its text is."""
_READ_AT_ONCE_BYTES = 2**13
"""A larger body takes longer to tokenize than a small request does to answer, so another thread reads it."""
_MOST_READ_ASIDE = 4
"""Of bodies up to `_QUICK_BYTES`. TorchServe sends each again at every step, so one more is read at once."""
PRELOAD = "ROUNDSERVE_PRELOAD_INSIGHTS"

logger = logging.getLogger("roundserve")


class Steps(Protocol):
    """Where a TorchServe handler's own ``preprocess``, ``inference`` and ``postprocess`` come in."""

    def parse(self, body: Any, route: Route) -> Job: ...

    def run(self, jobs: Sequence[Job]) -> list[Reply]: ...


@dataclass(frozen=True)
class _Accepted:
    body: Any
    route: Route
    job: Job
    since: float
    receipt: bool
    """Whether the client asked to have a reply signed that otherwise is not."""


class Service:
    """An `archive.protocol.RoundService`, which says what each method does."""

    def __init__(
        self,
        directory: Path,
        *,
        device: str = "cpu",
        workers: int = 1,
        steps: Steps | None = None,
        sink: metrics.Sink | None = None,
    ) -> None:
        """Open an unpacked archive. `workers` is how many processes share this machine's CPUs."""
        self.record = record = Record.load(directory)
        if record.handler != "standard" and steps is None:
            raise ConfigError(f"{record.name} has code of its own in handler.py, which only TorchServe runs")
        record.check_files(directory)
        self.config = RoundConfig.load(directory / CONFIG_FILE)
        self._round = round = Round(directory, self.config, record, Hardware(threads_per_worker(workers), device))
        pipeline_type = mode_named(self.config.mode).pipeline
        self._signer = Signer(round)
        if pipeline_type.signs:
            self._signer.require_key()  # without one, fail the load and not the first request
        self.pipeline = pipeline_type(round)
        self.headers = {ROUND_HEADER: record.name}
        for model in round.opened:
            if substitute := model.engine.substitute:
                self.headers[PRECISION_HEADER] = substitute
                logger.warning("This CPU has no %s, so %s runs in %s", model.spec.precision, record.name, substitute)
        self._steps: Steps = steps or self
        self._meter = metrics.Meter(record, sink)
        self._explaining = Lock()
        self._insights = BackgroundQueue("insight", self.config.limits.queued_insights)
        self._bulk = BackgroundQueue("bulk", self.config.limits.queued_bulk)
        self._reading = BackgroundQueue("reading", _MOST_READ_ASIDE, gives_way=False)
        self._reading_bulk = BackgroundQueue("bulk", self.config.limits.queued_bulk, gives_way=False)
        self._to_preload = pipeline_type.explains() and self.config.insights and os.environ.get(PRELOAD) != "0"

    def parse(self, body: Any, route: Route) -> Job:
        insight = (isinstance(body, dict) and flag(body, "insight")) or route.explain
        if insight and not self.pipeline.explains():
            raise InvalidField(f'"insight" explains a label or an answer, and {self.record.mode} has no insights')
        if insight and not self.config.insights:
            raise InvalidField(f'{self.record.name} was built with "insights": false; leave "insight" out')
        if route.path:
            if insight:
                raise InvalidField(f"/{route.path} has no insights; ask at the round's own URL")
            return APIS[route.path].translators[self.record.mode].translate(body, self.pipeline)
        job: Job = self.pipeline.parse(body, insight)
        job.signed, job.insight = job.signed and not insight, insight
        return job

    def run(self, jobs: Sequence[Job]) -> list[Reply]:
        parts = [part for job in jobs for part in (job.parts if isinstance(job, Translated) else [job])]
        for job in parts:
            job.forget_answers()
        to_predict = [job for job in parts if not job.insight]
        predictions = iter(self.pipeline.predict(to_predict) if to_predict else ())
        replies = iter([self._explain(job) if job.insight else next(predictions) for job in parts])
        return [
            job.finish(replies) if isinstance(job, Translated) else _with_unknown(job, next(replies)) for job in jobs
        ]

    def _explain(self, job: Job) -> Reply:
        with self._explaining:  # Captum's hooks alter the model while it runs
            return self.pipeline.explain(job)

    def answer(self, requests: Sequence[Request]) -> list[Response]:
        checked = [self._accept(request) for request in requests]
        responses = iter(self._finish([each for each in checked if isinstance(each, _Accepted)]))
        return [each if isinstance(each, Response) else next(responses) for each in checked]

    def submit(self, requests: Sequence[Request]) -> list[Pending]:
        pending: dict[int, Pending] = {}
        quick: dict[int, _Accepted] = {}
        room = self.config.limits.quick_tokens * _QUICK_REQUESTS_AT_ONCE
        for index, request in enumerate(requests):
            if waiting := self._read_aside(request):
                pending[index] = waiting
            elif isinstance(checked := self._accept(request), Response):
                pending[index] = Pending.ready(checked)
            elif self._is_quick(checked, request) and checked.job.size <= room:
                quick[index] = checked
                room -= checked.job.size
            else:
                self._defer(checked, pending.setdefault(index, Pending(Future())))
        if quick:
            pending.update(zip(quick, map(Pending.ready, self._finish(list(quick.values()))), strict=True))
            note_quick_work()
        if self._to_preload:  # only a server submits, and its first request shows that it has started
            self._to_preload = False
            self._insights.thread.submit(self._preload)
        return [pending[index] for index in range(len(requests))]

    def _preload(self) -> None:
        """If this fails, so will an insight, which tells its client why."""
        with self._explaining, suppress(Exception):
            for model in self._round.opened:
                model.require_explainer()
                _ = model.explainer

    def _is_quick(self, accepted: _Accepted, request: Request) -> bool:
        is_small = accepted.job.size <= self.config.limits.quick_tokens and len(request.body) <= _QUICK_BYTES
        is_slow_to_sign = accepted.receipt and len(accepted.job.inputs) > _QUICK_RECEIPT_INPUTS
        return is_small and not (accepted.job.insight or is_slow_to_sign)

    def _read_aside(self, request: Request) -> Pending | None:
        """None if it is to be read at once. A round's own `preprocess` may count on one request at a time."""
        if len(request.body) <= _READ_AT_ONCE_BYTES or self.record.handler != "standard":
            return None
        pending = Pending(Future())

        def read() -> Response | None:
            checked = self._accept(request)
            if isinstance(checked, Response):
                return checked
            if self._is_quick(checked, request):  # such as one long text, cut to the model's length
                note_quick_work()
                return self._finish_one(checked)
            self._defer(checked, pending)
            return None

        # Reading a large body can take seconds. So it is never read at once, and no smaller one waits behind it.
        is_large = len(request.body) > _QUICK_BYTES
        try:
            (self._reading_bulk if is_large else self._reading).submit(pending, read)
        except Overloaded as error:
            return Pending.ready(self._refuse(error, request.route)) if is_large else None
        if is_large:
            take_short_turns_until(pending.future)
        return pending

    def _accept(self, request: Request) -> _Accepted | Response:
        since = time.perf_counter()
        try:
            if request.route.path not in self.record.interface.schemas:
                raise NotFound(f"{self.record.name} has no route {quoted(request.route.path)}")
            api, limits = APIS.get(request.route.path), self.config.limits
            takes_text = self.pipeline.takes_plain_text and (api is None or api.takes_plain_text)
            body = {} if api and api.method == "GET" else wire.decode(request, limits, takes_plain_text=takes_text)
            if api:
                refuse_receipt(body, request.route.path)
            job = self._steps.parse(body, request.route)
            # Beside a reply that is signed anyway, the field is the client's own, as any unknown one is.
            if receipt := not job.signed and asks_for_receipt(body):
                self._signer.check_offered()
            if job.signed or receipt:
                check_signable(body)
        except Exception as error:
            return self._refuse(error, request.route)
        return _Accepted(body, request.route, job, since, receipt)

    def _defer(self, accepted: _Accepted, pending: Pending) -> None:
        queue = self._insights if accepted.job.insight else self._bulk
        try:
            pending.headers.update(self._headers_for(accepted.job))
            queue.submit(pending, partial(self._finish_one, accepted))
            pending.accepted.set()
        except Overloaded as error:
            pending.future.set_result(self._refuse(error, accepted.route))

    def _finish_one(self, accepted: _Accepted) -> Response:
        return self._finish([accepted])[0]

    def _finish(self, batch: list[_Accepted]) -> list[Response]:
        if not batch:
            return []
        try:
            replies = self._steps.run([each.job for each in batch])
            bodies = [self._seal(each, reply) for each, reply in zip(batch, replies, strict=True)]
        except Cancelled:
            raise
        except Exception as error:
            if len(batch) > 1:  # find the request at fault, and spare the others
                return [self._finish_one(each) for each in batch]
            return [self._refuse(error, batch[0].route)]
        self._meter.add(metrics.BATCH_SIZE, len(batch))
        self._meter.add(metrics.REQUESTS, len(batch), status="200")
        for each, reply in zip(batch, replies, strict=True):
            self._meter.answered(each.job, reply, time.perf_counter() - each.since)
        return [Response(200, body, self._headers_for(each.job)) for each, body in zip(batch, bodies, strict=True)]

    def _headers_for(self, job: Job) -> dict[str, str]:
        counts = {TRUNCATED_HEADER: job.truncated, UNKNOWN_HEADER: job.with_unknown}
        return self.headers | {name: str(count) for name, count in counts.items() if count}

    def _seal(self, accepted: _Accepted, reply: Reply) -> bytes:
        if accepted.job.signed:
            reply = self._signer.sign(accepted.body, reply)
        elif accepted.receipt:
            reply = self._signer.sign_any(accepted.body, reply)
        return wire.encode(reply)

    def _refuse(self, error: Exception, route: Route) -> Response:
        response = as_response(as_request_error(error), route.path, self.headers)
        self._meter.add(metrics.REQUESTS, status=str(response.status))
        return response


def _with_unknown(job: Job, reply: Reply) -> Reply:
    return reply | {"unknown": unknown} if isinstance(reply, dict) and (unknown := job.unknown()) else reply


def as_request_error(error: Exception) -> RequestError:
    """What the client is told. A fault of ours is logged without its message, which may quote the request."""
    if isinstance(error, RequestError):
        return error
    cause = f"{type(error).__name__}: {error}" if isinstance(error, ConfigError) else type(error).__name__
    logger.error("A request failed with %s\n%s", cause, "".join(traceback.format_tb(error.__traceback__)))
    return InternalError(f"the server failed with {type(error).__name__}; its log has the place")
