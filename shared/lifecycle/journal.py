"""Which history a change to a task goes into, and what is said of it there."""

import hashlib
import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from ..client import message_of
from ..errors import ConfigError, ServerError
from ..project import history
from ..project.address import Address
from ..project.contract import Contract
from ..project.history import HISTORY_FILE, Event, Line
from ..project.store import Home, state_root
from ..terminal import printable, say

Place: TypeAlias = Home | Address
Gates: TypeAlias = Callable[[Path | str | None], list[dict[str, Any]]]
"""Gets the very archive, or on another machine its digest. Raises to refuse it, and else returns what may be kept."""


@dataclass(frozen=True, kw_only=True)
class Intent:
    """What the person asked for, beside the round."""

    reason: str | None = None
    allows_breaking: bool = False
    gates: Gates | None = None
    skips_gates: bool = False
    undoes: Event | None = None

    def event(self, action: str, contract: Contract, baselines: list[Contract]) -> Event:
        """Raises if the callers of a baseline would break. A shadow has none."""
        broken = {str(old): found for old in baselines if action != "shadow" and (found := contract.breaks(old))}
        listed = "".join(f"\n  {each}" for each in dict.fromkeys(each for found in broken.values() for each in found))
        if broken and not self.allows_breaking:
            raise ConfigError(
                printable(f"{contract} would break the callers of {' and '.join(broken)}:{listed}\n")
                + "Nothing has changed. When those callers are ready for it, pass --allow-breaking."
            )
        if broken:
            say(printable(f"Warning: for the callers of {' and '.join(broken)}:{listed}"))
        return Event(
            action="rollback" if self.undoes else action,
            subject=contract.name,
            digest=contract.digest,
            reason=self.reason,
            contract=contract,
            replaced=next(iter(baselines), None),
            breaks=listed.split("\n  ")[1:],
            gates="skipped" if self.skips_gates else "none",
            undoes=self.undoes.id if self.undoes else None,
        )

    def gated(self, event: Event, offer: Path | str | None) -> Event:
        return replace(event, gates="passed", gate_results=self.gates(offer)) if self.gates else event


def recorded(place: Place, event: Event) -> AbstractContextManager[None]:
    """Around the change, which is not made unless the history takes it."""
    write = partial(_send, place) if isinstance(place, Address) else partial(history.append_to, place)
    return history.recorded(replace(event, at=history.now()), write)


def events_of(place: Place) -> list[Event]:
    if not isinstance(place, Address):
        return history.events_of(place)
    told = [history.read_line(each) for each in place.described("history") or ()]
    return history.merged([[each for each in told if isinstance(each, Event)], history.read_events(_own_file(place))])


def _send(server: Address, line: Line) -> None:
    status, reply = server.manage("POST", "history", body=json.dumps(line).encode())
    if status in (404, 405):
        history.append(_own_file(server), line)
        if "action" in line:
            say(f"{server.url} keeps no history, so this change is recorded on this machine, in {_own_file(server)}")
    elif status != 200:
        raise ServerError(f"{server.url} answered {status}: {message_of(reply)}")


def _own_file(server: Address) -> Path:
    return state_root() / f"server-{hashlib.sha256(server.url.encode()).hexdigest()[:12]}" / HISTORY_FILE
