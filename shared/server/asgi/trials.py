"""What happens to traffic beside its being answered: a share is diverted, a shadow follows, the recorder keeps it."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass

from ...archive.protocol import Request, Response
from ...archive.record import Record
from ...errors import RoundserveError, ServerError
from ...examples import require_extra
from ...project.store import Home
from ...project.trials import Trial, read_trials
from ...service.recording import Outbox, exchange_of, is_traffic
from ...terminal import printable, say
from ...web.bodies import aside
from ..traffic.recorder import Recorder, what_is_stored
from ..traffic.shares import field_of, place_of
from .catalog import Catalog, Opener, ServedRound
from .metrics import Metrics
from .shadow import Shadow


@dataclass(frozen=True)
class _Running:
    trial: Trial
    candidate: ServedRound
    shadow: Shadow | None


class Trials:
    """Once the ports are open, only the event loop changes it."""

    def __init__(self, catalog: Catalog, metrics: Metrics, recorder: Recorder, outbox: Outbox) -> None:
        self._catalog, self._metrics, self._recorder, self._outbox = catalog, metrics, recorder, outbox
        self._running: dict[str, _Running] = {}

    def __iter__(self) -> Iterator[Trial]:
        return iter([each.trial for each in list(self._running.values())])

    async def choose(self, default: ServedRound, request: Request, uid: str | None) -> ServedRound:
        """The round for a request that named only the task. A `uid` in the body comes first."""
        running = self._running.get(default.task)
        if running is None or running.trial.share is None:
            return default
        if request.route.path not in running.candidate.record.interface.schemas:
            return default
        own = await aside(request.body, lambda: field_of(request.body, "uid"))
        is_in_share = place_of(running.trial.name, uid if own is None else own) < running.trial.share
        return running.candidate if is_in_share else default

    async def answered(
        self, served: ServedRound, request: Request, response: Response, uid: str | None, *, is_named: bool
    ) -> None:
        """Runs once the reply has been sent."""
        recording, running = self._recorder.recording, None if is_named else self._running.get(served.task)
        if not ((recording or running) and is_traffic(served.record, request, response)):
            return
        if recording and recording.draws():
            self._outbox.put(exchange_of(served.record, request, response, uid, recording.retention))
        if running and running.shadow and not await aside(request.body, lambda: _asks_for_insight(request)):
            running.shadow.follow(request, exchange_of(served.record, request, response, uid, running.trial.retention))

    async def begin(self, trial: Trial, candidate: ServedRound) -> None:
        await self._stop(self._replace(trial, candidate))

    async def end(self, task: str) -> None:
        """The candidate of a share stays, for the requests that name it."""
        await self._stop(self._running.pop(task, None))

    async def end_without(self, removed: ServedRound) -> None:
        running = self._running.get(removed.task)
        if running and (removed is running.candidate or removed.version == running.trial.baseline):
            await self.end(removed.task)

    def resume(self, home: Home, open_round: Opener) -> list[ServedRound]:
        """Take up the trials of the last run before any request comes. Returns the rounds that were opened for them."""
        opened = []
        for trial in read_trials(home.archives).values():
            if listed := {each.version: each for each in self._catalog.versions(trial.task)}:
                try:
                    candidate = self._candidate(home, trial, listed, open_round)
                except RoundserveError as error:
                    _say_left_out(trial, error)
                    continue
                self._replace(trial, candidate)
                opened += [candidate] * (candidate not in listed.values())
                say(f"{trial}. {what_is_stored(trial.retention)}" if trial.share is None else str(trial))
        return opened

    async def load(self, candidate: ServedRound) -> None:
        """One that `resume` opened. If it fails, the current round still serves."""
        try:
            await candidate.start(candidate.config.workers)
        except ServerError as error:
            _say_left_out(self._running[candidate.task].trial, error)
            await self.end(candidate.task)
            if not candidate.is_shadow:
                self._catalog.remove(candidate)
                await candidate.stop()

    async def stop(self) -> None:
        await asyncio.gather(*map(self.end, list(self._running)))

    def _candidate(self, home: Home, trial: Trial, listed: dict[str, ServedRound], open_round: Opener) -> ServedRound:
        if (default := self._catalog.find(trial.task)).version != trial.baseline:
            raise ServerError(f"it began beside {trial.task}/{trial.baseline}, not {default.record.name}")
        archive = home.round(trial.name).archive
        if Record.load(archive).digest != trial.digest:
            raise ServerError("it has been built anew since the trial began; promote it again")
        if trial.share is None:
            require_extra("Storing traffic")
            self._catalog.unlisted.add(candidate := open_round(archive, is_shadow=True))
        else:
            self._catalog.add(candidate := listed.get(trial.candidate) or open_round(archive))
        return candidate

    def _replace(self, trial: Trial, candidate: ServedRound) -> _Running | None:
        if candidate.is_shadow:
            self._recorder.start()
        shadow = Shadow(candidate, self._metrics, self._outbox) if candidate.is_shadow else None
        before, self._running[trial.task] = self._running.get(trial.task), _Running(trial, candidate, shadow)
        return before

    async def _stop(self, running: _Running | None) -> None:
        if running and running.shadow:
            await running.shadow.stop()
            self._catalog.unlisted.remove(running.candidate)


def _asks_for_insight(request: Request) -> bool:
    return b'"insight"' in request.body and bool(field_of(request.body, "insight"))


def _say_left_out(trial: Trial, error: Exception) -> None:
    say(printable(f"Serving without the trial of {trial.name}: {error}"))
