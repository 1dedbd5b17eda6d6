"""A model store: a folder of archives, which needs no project. It answers the questions that a `Project` does."""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeAlias

from ..archive.record import Record
from ..config import CONFIG_FILE, RoundConfig
from ..errors import ArchiveError, ConfigError
from ..files import read_member
from ..schema import suggestion
from ..terminal import printable, say
from .project import TASK_NAME, Project, RoundFolder
from .properties import PROPERTIES_FILE, set_load_order, store_properties, write_store_properties

_FILE_NAME = re.compile(rf"({TASK_NAME.pattern})-r(0|[1-9][0-9]*)\.mar")
_say_once = cache(say)


@dataclass(frozen=True, order=True)
class StoredRound:
    task: str
    number: int
    archive: Path

    @classmethod
    def of(cls, archive: Path) -> Self:
        record = Record.load(archive)
        return cls(record.task, record.round_id, archive)

    @property
    def version(self) -> str:
        return f"r{self.number}"

    @property
    def name(self) -> str:
        return f"{self.task}/{self.version}"

    @property
    def usual_file(self) -> str:
        return f"{self.task}-{self.version}.mar"

    @property
    def file(self) -> str:
        """What ``load_models`` calls it. Other characters would be syntax there."""
        return self.archive.name if re.fullmatch(r"[\w.-]+", self.archive.name, re.ASCII) else self.usual_file

    def config(self) -> RoundConfig:
        return RoundConfig.from_json(json.loads(read_member(self.archive, CONFIG_FILE)))


@dataclass(frozen=True)
class Store:
    archives: Path

    @classmethod
    def at(cls, directory: Path) -> Self:
        if not directory.is_dir():
            raise ConfigError(f"the store {directory} is not a folder; name one that holds .mar files")
        return cls(directory.resolve())

    @property
    def states(self) -> list[Path]:
        """Where its servers may have left their addresses."""
        key = hashlib.sha256(bytes(self.archives.resolve())).hexdigest()[:12]
        return [root / f"store-{key}" for root in state_roots()]

    @property
    def state(self) -> Path:
        """For logs and the addresses of running servers. It is outside the store, which may be read-only."""
        if not any(map(_is_usable, self.states)):
            with suppress(OSError):
                _spare_root().mkdir(0o700)
        if found := next(filter(_is_usable, self.states), None):
            return found
        raise ConfigError("there is no folder for the server's log and address; set XDG_STATE_HOME to a writable one")

    def rounds(self, task: str | None = None) -> list[StoredRound]:
        """Every round, or every round of a task that must exist; oldest first."""
        found: dict[str, StoredRound] = {}
        for each in filter(None, map(_round_in, sorted(self.archives.glob("[!.]*.mar")))):
            other = found.setdefault(each.name, each)
            if each.archive.name == each.usual_file:
                found[each.name] = each
            elif other != each and not (self.archives / each.usual_file).exists():
                raise ConfigError(f"{other.archive} and {each.archive.name} both hold {each.name}; move one away")
        if not found:
            raise ConfigError(f"{self.archives} holds no archive; copy .mar files from a project's archives/ there")
        if task is not None and task not in (tasks := {each.task for each in found.values()}):
            raise ConfigError(f"there is no task {task!r} in {self.archives}; {suggestion(task, tasks)}")
        return sorted(each for each in found.values() if task in (None, each.task))

    def current(self, task: str) -> StoredRound:
        return self.in_load_order(self.rounds(task))[0]

    def set_current(self, round: StoredRound) -> None:
        rounds = sorted(self.in_load_order(self.rounds()), key=lambda each: (each.task, each.name != round.name))
        set_load_order(self.archives / PROPERTIES_FILE, [each.file for each in rounds])

    def round(self, name: str) -> StoredRound:
        """``task/rN``, or ``task`` for its current round."""
        task, _, version = name.rstrip("/").partition("/")
        if not version:
            return self.current(task)
        rounds = {each.version: each for each in self.rounds(task)}
        if version not in rounds:
            raise ConfigError(f"{task} has no round {version!r} in {self.archives}; it has {', '.join(rounds)}")
        return rounds[version]

    def select(self, names: Sequence[str], *, everything: bool = False) -> list[StoredRound]:
        """The rounds named, or all, or else the current round of each task."""
        rounds = self.rounds()
        named = {self.round(name) for name in names or {each.task for each in rounds}}
        return self.in_load_order(rounds if everything else list(named))

    def in_load_order(self, rounds: Sequence[StoredRound]) -> list[StoredRound]:
        """The first of each task is its default: as ``load_models`` has them, and then the newest."""
        listed = [name.strip() for name in store_properties(self.archives).get("load_models", "").split(",")]

        def place(each: StoredRound) -> int:
            return next((at for at, name in enumerate(listed) if name in (each.file, each.usual_file)), len(listed))

        return sorted(rounds, key=lambda each: (each.task, place(each), -each.number))

    def describe(self) -> list[dict[str, Any]]:
        """The rows of ``roundserve list``."""
        rows, current = [], self.select([])
        for each in self.rounds():
            row = {"round": each.name, "current": each in current, "file": each.archive.name, "state": "faulty"}
            with suppress(ArchiveError, ConfigError):
                config, digest = each.config(), Record.load(each.archive).digest
                row |= {"engine": config.save_mode, "precision": config.precision, "model": config.model_name}
                row |= {"digest": digest, "state": "built"}
            rows.append(row)
        return rows


Home: TypeAlias = Project | Store
"""What a server takes its archives from."""
Round: TypeAlias = RoundFolder | StoredRound


def make_current(home: Home, name: str) -> None:
    """Record the choice, for the next start."""
    try:
        if isinstance(home, Store):
            if home.current(name.partition("/")[0]).name != name or os.access(home.archives, os.W_OK):
                home.set_current(home.round(name))
            return
        home.set_current(home.round(name))
    except OSError as error:
        raise ConfigError(
            f"the choice cannot last past a restart: {home.archives} cannot record it ({error.strerror})"
        ) from None
    try:
        write_store_properties(home)
    except OSError as error:
        say(f"A plain torchserve, or a copy of {home.archives}, will not know of the choice: {error}")


def state_roots() -> list[Path]:
    """The user's own, then a stand-by in the temporary folder, unless someone else could have written that."""
    roots = []
    with suppress(RuntimeError):  # a container's user may have no home
        roots.append(Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "roundserve").absolute())
    with suppress(OSError):
        status = (spare := _spare_root()).lstat()
        if status.st_uid == os.geteuid() and status.st_mode == 0o40700:
            roots.append(spare)
    return roots


def _spare_root() -> Path:
    return Path(tempfile.gettempdir(), f"roundserve-{os.geteuid()}")


def _is_usable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return os.access(folder, os.W_OK)
    return False


def _round_in(archive: Path) -> StoredRound | None:
    try:
        return StoredRound.of(archive)
    except ArchiveError as error:
        # A damaged round stays known by its file's name, so that no other is served in its place unasked.
        if named := _FILE_NAME.fullmatch(archive.name):
            return StoredRound(named[1], int(named[2]), archive)
        _say_once(printable(f"Skipping: {error}"))
        return None
