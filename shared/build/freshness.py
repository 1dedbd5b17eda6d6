"""Whether an archive still reflects its round. Only the round's own inputs count: an upgrade changes nothing."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from zipfile import is_zipfile

from ..archive.record import Record
from ..config import CONFIG_FILE
from ..errors import ArchiveError, ConfigError
from ..files import read_member
from ..project.lock import LOCK_FILE, Lock
from ..project.project import RoundFolder
from . import format1
from .inputs import hashes_of, observe
from .pack import runtime_files


@dataclass(frozen=True)
class Built:
    """An archive of a round, and what it was built from."""

    archive: Path
    record: Record
    lock: Lock

    @classmethod
    def read(cls, round: RoundFolder, archive: Path) -> Self:
        record = Record.load(archive)
        if LOCK_FILE in record.files:
            return cls(archive, record, Lock.from_json(json.loads(read_member(archive, LOCK_FILE))))
        lock = Lock.find(round.directory)
        if lock is None or lock.digest != record.digest:
            lock = format1.lock_of(round, archive, record)
        return cls(archive, record, replace(lock, held=False))

    @classmethod
    def find(cls, round: RoundFolder, archive: Path | None = None) -> Self | None:
        """None if the file, by default the round's own archive, is missing or unreadable."""
        with suppress(ArchiveError, ValueError):
            return cls.read(round, archive or round.archive)
        return None

    @property
    def settings(self) -> dict[str, Any]:
        return dict(json.loads(read_member(self.archive, CONFIG_FILE)))

    def changes(self, round: RoundFolder, lock: Lock | None) -> dict[str, str]:
        """The inputs that are no longer these. The round's `lock` says which commits of the hub are wanted."""
        if lock and lock.held and lock.digest == self.record.digest:
            return {}
        now = observe(round, self.lock, self.record.built_from)
        commits = {name: pin for name, pin in lock.inputs.items() if pin.commit} if lock else {}
        return replace(now, inputs=now.inputs | commits).changes_since(self.lock)


def has_older_code(record: Record) -> bool:
    packed = {name: value for name, value in record.files.items() if name.startswith("shared/")}
    return packed != hashes_of(runtime_files(record.handler))


def locked_build(round: RoundFolder, lock: Lock | None) -> Built | None:
    """The replaced archive that the lock names, if the round is back to what that was built from."""
    earlier = Built.find(round, round.replaced(lock.digest)) if lock else None
    return earlier if earlier and not earlier.changes(round, lock) else None


def why_stale(round: RoundFolder) -> str | None:
    """None if the archive is up to date. Raises where a build would destroy a whole archive, or undo a rollback."""
    lock, force = Lock.find(round.directory), f"`roundserve build {round.name} --force`"
    try:
        built = Built.read(round, round.archive) if is_zipfile(round.archive) else None
    except (ArchiveError, ValueError) as error:
        raise ConfigError(f"{error}. To build over it, run {force}") from None
    if built and not (changes := built.changes(round, lock)):
        is_replaced = lock and lock.digest != built.record.digest and locked_build(round, lock)
        return f"{LOCK_FILE} changed" if is_replaced else None
    if lock and lock.held and not locked_build(round, lock) and observe(round, lock, {}).changes_since(lock):
        raise ConfigError(f"{round.name} is held at {lock.digest[:12]}; copy that to {round.archive}, or run {force}")
    lacking = f"{round.archive.name} is unreadable" if round.archive.is_file() else "not built"
    return f"{next(iter(changes))} changed" if built else lacking
