"""Undoing a task's last promotion: back to the very build that it replaced, past any gate."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..archive.record import Record
from ..errors import ConfigError, RoundserveError
from ..project.address import Address
from ..project.contract import Contract
from ..project.history import Event
from ..project.project import RoundFolder
from ..project.store import Home
from .baselines import default_on
from .journal import Intent, Place, events_of
from .offers import one_at_a_time
from .promotion import promote_remotely, promote_while_locked


@dataclass(frozen=True)
class Outcome:
    undone: Event
    servers: list[Address]
    is_recorded: bool


def roll_back(place: Place, task: str, reason: str | None) -> Outcome:
    if isinstance(place, Address):
        event, wanted = _to_undo(place, task)
        return Outcome(event, [place], promote_remotely(place, wanted.name, intent=_intent(event, reason)))
    with one_at_a_time(place):  # or two at once would undo the same promotion
        event, wanted = _to_undo(place, task)
        done = promote_while_locked(place, wanted.name, intent=_intent(event, reason), **_how_to_find(place, wanted))
    return Outcome(event, *done)


def _intent(event: Event, reason: str | None) -> Intent:
    return Intent(reason=reason, allows_breaking=True, skips_gates=True, undoes=event)


def _how_to_find(home: Home, wanted: Contract) -> dict[str, Any]:
    """A build that a project no longer keeps may come out the same if it is built again."""
    round = home.round(wanted.name)
    kept = [round.archive, *round.replaced_builds()] if isinstance(round, RoundFolder) else []
    is_kept = any(_digest_of(each) == wanted.digest for each in kept)
    return {"digest": wanted.digest} if is_kept else {"as_built": wanted.digest is None}


def _digest_of(archive: Path) -> str:
    with suppress(RoundserveError):
        return Record.load(archive).digest
    return ""


def _to_undo(place: Place, task: str) -> tuple[Event, Contract]:
    """The last promotion that changed the build and that no rollback has undone, with what it replaced."""
    events = [each for each in events_of(place) if each.task == task and each.is_switch]
    undone = {each.undoes for each in events if each.outcome == "done"}
    for event in reversed(events):
        if event.action != "promote" or event.id in undone or not event.contract:
            continue
        if event.outcome != "done" and not _took_effect(place, event):
            continue
        if event.replaced is None:
            raise ConfigError(
                f"there is nothing to undo: no round of {task} was served or promoted before {event.contract}. "
                f"To make another round current: roundserve promote {task}/rN"
            )
        if not event.contract.is_same_build(event.replaced):
            return event, event.replaced
    state = "has been rolled back" if undone - {None} else "kept the build that was current"
    cause = f"each promotion of {task} {state}" if events else f"the history has no promotion of {task}"
    raise ConfigError(f"there is nothing to undo: {cause}. To make a round current: roundserve promote {task}/rN")


def _took_effect(place: Place, event: Event) -> bool:
    """One that failed or was killed half way may have."""
    task = event.subject.partition("/")[0]
    if isinstance(place, Address):
        current = default_on(place, task)
        return bool(current and event.contract and current.is_same_build(event.contract))
    round = place.promoted(task)
    return bool(round and (round.name, _digest_of(round.archive)) == (event.subject, event.digest))
