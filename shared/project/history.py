"""The history of changes: files of JSON lines, which are only ever appended to.

An event is written before its change is made, and its outcome on a line of its own afterwards. So a change that cannot
be recorded is not made, and one that a crash cut short shows as unfinished.
"""

import getpass
import heapq
import json
import os
import secrets
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from .. import schema
from ..errors import ConfigError, RoundserveError
from ..files import in_words, writing
from ..terminal import printable, say
from .contract import Contract
from .project import Project
from .store import Home, Store

HISTORY_FORMAT = 1
HISTORY_FILE = "history.jsonl"

Line: TypeAlias = dict[str, Any]
Outcome: TypeAlias = Literal["done", "failed", "unfinished"]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _who() -> str:
    try:
        user = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = f"uid {os.getuid()}"
    return os.environ.get("ROUNDSERVE_USER") or f"{user}@{socket.gethostname()}"


@dataclass(frozen=True, kw_only=True)
class Event:
    id: str = field(default_factory=partial(secrets.token_hex, 8))
    at: str = field(default_factory=now)
    who: str = field(default_factory=_who)
    token: str | None = None
    """The name of the token with which a server was told of it."""
    action: str
    """promote, rollback, shadow, share or end-trial; key-add, key-rotate or key-retire; token-add or token-revoke."""
    subject: str
    """The round, the key's id, or the token's name."""
    digest: str | None = None
    reason: str | None = None
    detail: str | None = None
    contract: Contract | None = None
    replaced: Contract | None = None
    breaks: list[str] = field(default_factory=list)
    gates: Literal["passed", "skipped", "none"] | None = None
    gate_results: list[Any] = field(default_factory=list)
    undoes: str | None = None
    """The id of the promotion that a rollback undoes."""
    outcome: Outcome = "unfinished"

    @property
    def is_switch(self) -> bool:
        return self.action in ("promote", "rollback")

    @property
    def task(self) -> str | None:
        return self.subject.partition("/")[0] if "/" in self.subject else None


@dataclass(frozen=True)
class _End:
    id: str
    outcome: Outcome


@contextmanager
def recorded(event: Event, write: Callable[[Line], object]) -> Iterator[None]:
    """Around the change. It is not made unless `write` takes the event."""
    try:
        write(as_line(event))
    except (OSError, RoundserveError) as error:
        raise ConfigError(f"the history cannot be written, so nothing has changed: {in_words(error)}") from None
    outcome: Outcome = "unfinished"
    try:
        yield
        outcome = "done"
    except Exception:
        outcome = "failed"
        raise
    finally:
        try:
            write(as_line(_End(event.id, outcome)))
        except (OSError, RoundserveError) as error:
            say(f"Warning: the history will show this change as unfinished: {error}")


def append(path: Path, line: Line, mode: int = 0o666) -> None:
    """In one write, so that the lines of two commands never mix."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path), open(path, "a+b", buffering=0, opener=partial(os.open, mode=mode)) as file:
        size = file.tell()
        is_torn = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
        content = b"\n" * is_torn + json.dumps(line).encode() + b"\n"
        while content:  # after a short write, the next one raises the cause
            content = content[file.write(content) :]
        os.fsync(file.fileno())


def as_line(part: Event | _End) -> Line:
    return {"format": HISTORY_FORMAT, **asdict(part)}


def read_line(line: Any) -> Event | _End:
    """Keys that a later release adds within this format are passed over."""
    if not isinstance(line, dict):
        raise ConfigError("it is not an object")
    schema.check_format(line, HISTORY_FORMAT)
    kind: type[Event | _End] = Event if "action" in line else _End
    return schema.read(kind, {key: line[key] for key in schema.keys_of(kind) if key in line})


def read_events(path: Path) -> list[Event]:
    events: dict[str, Event] = {}
    for number, text in enumerate(path.read_bytes().splitlines() if os.path.exists(path) else (), 1):  # noqa: PTH110
        try:
            found = read_line(json.loads(text)) if text.strip() else None
        except (ValueError, RecursionError, ConfigError) as error:
            if "upgrade roundserve" in str(error):
                raise ConfigError(f"{path}, line {number}: {error}") from None
            say(printable(f"Skipping line {number} of {path}, which is cut short or is no event"))
            continue
        if isinstance(found, Event):
            events.setdefault(found.id, found)
        elif found and found.id in events:
            events[found.id] = replace(events[found.id], outcome=found.outcome)
    return list(events.values())


def merged(histories: Iterable[Iterable[Event]]) -> list[Event]:
    """Oldest first. Each keeps its own order, whatever the clocks said."""
    return list(heapq.merge(*histories, key=lambda event: event.at))


def files_of(home: Home) -> list[Path]:
    """A project's lies among its tasks, to be committed. The last is for when the usual folder is read-only."""
    own = [home.root / "tasks" / HISTORY_FILE] if isinstance(home, Project) else []
    return [*own, home.archives / HISTORY_FILE, Store(home.archives).state / HISTORY_FILE]


def events_of(home: Home) -> list[Event]:
    return merged(map(read_events, files_of(home)))


def append_to(home: Home, line: Line) -> None:
    first, *_, last = files_of(home)
    append(first if os.access(first.parent, os.W_OK) else last, line)


def file_beside(path: Path) -> Path:
    """The history of a file of keys or tokens."""
    return path.resolve().with_suffix(".history.jsonl")


def recorded_beside(path: Path, event: Event) -> AbstractContextManager[None]:
    return recorded(event, partial(append, file_beside(path), mode=0o600))
