"""Trying a round on live traffic, as a shadow or with a share of it. It is proved as a promotion is."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from urllib.parse import urlencode

from ..archive.record import Record
from ..client import message_of
from ..errors import ConfigError, ServerError
from ..examples import require_extra
from ..project.address import Address
from ..project.contract import Contract
from ..project.history import Event
from ..project.project import Project
from ..project.store import Home
from ..project.trials import OTHER_BACKENDS, RETENTION, Trial, end_trial, read_trials, save_trial
from ..server.torchserve.rounds import change
from ..terminal import say, working
from .baselines import as_promoted, baselines_of, contract_of, contract_on, default_on
from .journal import Intent, recorded
from .offers import Offer, local_offer, one_at_a_time, remote_offer
from .proving import prepare, probe_in_process, record_choice, servers_for


@dataclass(frozen=True)
class Terms:
    share: float | None
    """None for a shadow."""
    retention: int = RETENTION

    def event(self, intent: Intent, contract: Contract, baselines: list[Contract]) -> Event:
        event = intent.event("shadow" if self.share is None else "share", contract, baselines)
        return event if self.share is None else replace(event, detail=f"{100 * self.share:g}%")


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    servers: list[Address]
    is_recorded: bool
    """Whether it holds for the next start."""


def begin(
    home: Home,
    name: str,
    terms: Terms,
    *,
    reload: bool = False,
    as_built: bool = False,
    digest: str | None = None,
    intent: Intent,
) -> Outcome:
    """It takes the place of the task's last trial. The options are those of `promotion.promote`."""
    round = home.round(name)
    with one_at_a_time(home):
        servers = [each for each in servers_for(home, round.task) if each.loaded(round.task)]
        baselines = {_baseline_on(server, name) for server in servers} or {home.current(round.task).version}
        if len(baselines) > 1:
            raise ServerError(f"the servers differ in which round of {round.task} is current; promote one first")
        baseline = home.round(f"{round.task}/{baselines.pop()}")
        _require_another(baseline.name, name)
        if (mode := round.config().mode) != baseline.config().mode:
            raise ConfigError(f"{name} does {mode} and {baseline.name} does not, so they cannot share requests")
        if terms.share is None:
            require_extra("Storing traffic")
        elif mode.endswith("embedding"):
            say(f"Warning: vectors of {name} and of {baseline.name} may not be comparable, and clients will get both")
        held_against = baselines_of(home, servers, name) or [as_promoted(home, baseline)]
        with local_offer(home, name, as_built=as_built, digest=digest) as (offer, install), ExitStack() as recording:
            assert offer.archive and offer.digest
            if Record.load(offer.archive).handler != "standard":
                raise ConfigError(
                    f"{name} has code of its own in handler.py, which only TorchServe runs, with no trials"
                )
            event = terms.event(intent, contract_of(offer.archive, held_against), held_against)
            event = intent.gated(event, offer.archive)
            trial = Trial(round.task, baseline.version, round.version, offer.digest, terms.share, terms.retention)
            with ExitStack() as undo:
                for server in servers:
                    _load(undo, server, offer, terms, reload=reload or bool(digest))
                if not servers:
                    probe_in_process(offer.archive)
                recording.enter_context(recorded(home, event))
                install()
                if isinstance(home, Project) and not home.promoted(round.task):
                    home.set_current(home.round(baseline.name))  # or the newest would be, from the next start
                is_recorded = record_choice(lambda: save_trial(home.archives, trial), servers)
                undo.pop_all()
            for server in servers:
                _start(server, name, terms)
    return Outcome(trial, servers, is_recorded)


def begin_remotely(
    server: Address,
    name: str,
    terms: Terms,
    *,
    reload: bool = False,
    digest: str | None = None,
    intent: Intent,
) -> Outcome:
    task = name.partition("/")[0]
    _require_another(f"{task}/{_baseline_on(server, name)}", name)
    offer = remote_offer(server, name, digest=digest)
    current = default_on(server, task)
    with ExitStack() as undo:
        _load(undo, server, offer, terms, reload=reload or bool(digest))
        event = terms.event(intent, contract_on(server, name, stand_in=True), [current] if current else [])
        with recorded(server, intent.gated(event, offer.digest)):
            _start(server, name, terms)
        undo.pop_all()
    return Outcome((server.trials() or {})[task], [server], _record_remotely(server, task))


def end(home: Home, name: str, reason: str | None = None) -> Outcome:
    """`name` is the task, or the candidate."""
    task = home.rounds(name.partition("/")[0])[0].task
    with one_at_a_time(home):
        running = [(each, (each.trials() or {}).get(task)) for each in servers_for(home, task)]
        trial = _named(name, next((each for _, each in running if each), read_trials(home.archives).get(task)))
        servers = [server for server, each in running if each]
        with recorded(home, _ending(trial, reason)):
            for server in servers:
                _stop(server, task)
            return Outcome(trial, servers, record_choice(lambda: end_trial(home.archives, task), servers))


def end_remotely(server: Address, name: str, reason: str | None = None) -> Outcome:
    trial = _named(name, (server.trials() or {}).get(name.partition("/")[0]))
    with recorded(server, _ending(trial, reason)):
        _stop(server, trial.task)
    return Outcome(trial, [server], _record_remotely(server, trial.task))


def _ending(trial: Trial, reason: str | None) -> Event:
    return Event(action="end-trial", subject=trial.name, digest=trial.digest, detail=trial.role, reason=reason)


def _named(name: str, trial: Trial | None) -> Trial:
    if trial is None or name not in (trial.task, trial.name):
        raise ConfigError(f"{name} has no trial to end" + (f"; {trial}" if trial else ""))
    return trial


def _baseline_on(server: Address, name: str) -> str:
    task = name.partition("/")[0]
    if server.trials() is None:
        raise ServerError(
            f"{server.url} is TorchServe, or was started by an older roundserve. TorchServe cannot shadow a round or "
            f"share traffic between two; {OTHER_BACKENDS}. Nothing has changed."
        )
    if not server.loaded(task):
        raise ServerError(f"{server.url} does not serve {task}, so it has no traffic to try {name} on")
    return server.default(task)


def _require_another(baseline: str, name: str) -> None:
    if baseline == name:
        raise ConfigError(f"{name} is current already; promote the round to hold it against, and then try it")


def _load(undo: ExitStack, server: Address, offer: Offer, terms: Terms, *, reload: bool) -> None:
    """Leaves a stand-in, unless the round that the server has will do."""
    if terms.share is not None:
        prepare(undo, server, offer, reload=reload)
        return
    with working(f"Loading {offer.name} as a shadow on {server.url}"):
        undo.callback(server.manage, "DELETE", "stand-in")
        change(server, offer.name, "POST", f"stand-in?{urlencode({'url': offer.file, 'shadow': 'true'})}")


def _start(server: Address, name: str, terms: Terms) -> None:
    task, version = name.split("/")
    query = {"version": version, "retention": terms.retention} | ({"share": terms.share} if terms.share else {})
    status, reply = server.manage("PUT", f"trials/{task}?{urlencode(query)}")
    if status != 200:
        raise ServerError(f"{name} was proved, but {server.url} did not begin the trial: {message_of(reply)}")


def _stop(server: Address, task: str) -> None:
    status, reply = server.manage("DELETE", f"trials/{task}")
    if status != 200:
        raise ServerError(f"{server.url} did not end the trial of {task}: {message_of(reply)}")


def _record_remotely(server: Address, task: str) -> bool:
    status, reply = server.manage("POST", f"trials/{task}/record")
    if status != 200:
        say(message_of(reply))
    return status == 200
