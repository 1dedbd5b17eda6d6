"""A model store: a folder of archives, which needs no project. It answers the questions that a `Project` does."""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeAlias

from ..archive.record import Record
from ..config import CONFIG_FILE, RoundConfig
from ..errors import ArchiveError, ConfigError
from ..files import read_member
from ..terminal import printable, say
from .project import TASK_NAME, Project, RoundFolder, RoundName, of_task, with_version
from .properties import PROPERTIES_FILE, set_load_order, store_properties, write_store_properties
from .trials import end_trial

_FILE_NAME = re.compile(rf"({TASK_NAME.pattern})-r(0|[1-9][0-9]*)\.mar")
_say_once = cache(say)


@dataclass(frozen=True, order=True)
class StoredRound(RoundName):
    archive: Path

    @classmethod
    def of(cls, archive: Path) -> Self:
        record = Record.load(archive)
        return cls(record.task, record.round_id, archive)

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
    def state(self) -> Path:
        """For logs and the addresses of running servers. It is outside the store, which may be read-only."""
        return state_root() / f"store-{hashlib.sha256(bytes(self.archives.resolve())).hexdigest()[:12]}"

    def rounds(self, task: str | None = None) -> list[StoredRound]:
        found: dict[str, StoredRound] = {}
        for each in filter(None, map(_round_in, sorted(self.archives.glob("[!.]*.mar")))):
            if (other := found.setdefault(each.name, each)) != each:
                raise ConfigError(f"{other.archive} and {each.archive.name} both hold {each.name}; move one away")
        if not found:
            raise ConfigError(f"{self.archives} holds no archive; copy .mar files from a project's archives/ there")
        return of_task(found.values(), task, self.archives)

    def current(self, task: str) -> StoredRound:
        """A round that ``load_models`` has first is never passed over because its file is lost."""
        first = self.in_load_order(self.rounds(task))[0]
        for file in takewhile(lambda file: file not in (first.file, first.usual_file), self._listed()):
            if re.match(rf"{task}-r[0-9]+\b", file) and not any(file == each.file for each in self.rounds()):
                raise ConfigError(
                    f"{self.archives / file} is missing or damaged, and load_models makes it current; "
                    f"copy it there, or promote another round of {task}"
                )
        return first

    def promoted(self, task: str) -> StoredRound | None:
        """The current round, if ``load_models`` says so, and not only its being the newest."""
        current = self.current(task)
        return current if {current.file, current.usual_file} & set(self._listed()) else None

    def set_current(self, round: StoredRound) -> None:
        rounds = sorted(self.in_load_order(self.rounds()), key=lambda each: (each.task, each.name != round.name))
        set_load_order(self.archives / PROPERTIES_FILE, [each.file for each in rounds])

    def round(self, name: str) -> StoredRound:
        """``task/rN``, or ``task`` for its current round."""
        task, _, version = name.rstrip("/").partition("/")
        return with_version(self.rounds(task), version) if version else self.current(task)

    def select(self, names: Sequence[str], *, everything: bool = False) -> list[StoredRound]:
        """The rounds named, or all, or else the current round of each task."""
        rounds = self.rounds()
        named = {self.round(name) for name in names or {each.task for each in rounds}}
        return self.in_load_order(rounds if everything else list(named))

    def in_load_order(self, rounds: Sequence[StoredRound]) -> list[StoredRound]:
        """The first of each task is its default: as ``load_models`` has them, and then the newest."""
        places = {file: at for at, file in enumerate(dict.fromkeys(self._listed()))}

        def place(each: StoredRound) -> int:
            return places.get(each.file, places.get(each.usual_file, len(places)))

        return sorted(rounds, key=lambda each: (each.task, place(each), -each.number))

    def describe(self) -> list[dict[str, Any]]:
        """The rows of ``roundserve list``."""
        rows = []
        for each in self.rounds():
            row = {"round": each.name, "current": False, "file": each.archive.name, "state": "faulty"}
            with suppress(ArchiveError, ConfigError):
                row |= describe_archive(each.archive) | {"state": "built"}
            with suppress(ConfigError):
                row["current"] = each == self.current(each.task)
            rows.append(row)
        return rows

    def _listed(self) -> list[str]:
        return [name.strip() for name in store_properties(self.archives).get("load_models", "").split(",")]


Home: TypeAlias = Project | Store
"""What a server takes its archives from."""
Round: TypeAlias = RoundFolder | StoredRound


def make_current(home: Home, name: str) -> None:
    """Record the choice, for the next start. It ends the task's trial."""
    end_trial(home.archives, name.partition("/")[0])
    try:
        if isinstance(home, Store):
            if os.access(home.archives, os.W_OK) or home.current(name.partition("/")[0]).name != name:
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


def describe_archive(archive: Path) -> dict[str, Any]:
    return describe_config(StoredRound.of(archive).config()) | {"digest": Record.load(archive).digest}


def describe_config(config: RoundConfig) -> dict[str, Any]:
    return {"engine": config.save_mode, "precision": config.precision, "model": config.model_name}


def state_root() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "roundserve").absolute()  # noqa: PTH111


def _round_in(archive: Path) -> StoredRound | None:
    try:
        return StoredRound.of(archive)
    except ArchiveError as error:
        # A damaged round stays known by its file's name, so that no other is served in its place unasked.
        if named := _FILE_NAME.fullmatch(archive.name):
            return StoredRound(named[1], int(named[2]), archive)
        _say_once(printable(f"Skipping: {error}"))
        return None
