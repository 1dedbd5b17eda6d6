"""A project: a folder with ``tasks/<task>/r<N>/``, ``settings.py`` and ``config.properties``."""

import os
import re
import runpy
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

from ..archive.unpacking import scratch_directory
from ..config import CONFIG_FILE, RoundConfig
from ..errors import ConfigError
from ..files import read_json_object, write_atomically, writing
from ..schema import suggestion
from .lock import LOCK_FILE

PACKAGE = Path(__file__).resolve().parents[1]
TASK_NAME = re.compile(r"[a-z0-9][a-z0-9_-]*")
CURRENT_FILE = "current"
"""In a task's folder, holds the name of the promoted round, such as ``r2``."""
GATES_FILE = "gates.json"
"""In a round's folder, names the files that the round must pass to be promoted. It is no input of a build."""

_NO_DEFAULTS = "DEFAULT_TASKS: list[str] = []  # every task"
_ROUND_NAME = re.compile(r"r(0|[1-9][0-9]*)")
_IGNORED_BY_GIT = ("/archives/", "/.roundserve/", "/.examples/", "/logs/", "/key_file.json", "__pycache__/")


def gate_files(directory: Path) -> set[Path]:
    """``gates.json`` and what it names. They may lie beside weights, and are no part of them."""
    names = [GATES_FILE]
    with suppress(ConfigError, LookupError, TypeError):  # `promote` reports a faulty one, and a build need not
        names += [str(gate["file"]) for gate in read_json_object(directory / GATES_FILE)["gates"]]
    return {directory / name for name in names}


@dataclass(frozen=True, order=True)
class RoundName:
    task: str
    number: int

    @property
    def version(self) -> str:
        return f"r{self.number}"

    @property
    def name(self) -> str:
        return f"{self.task}/{self.version}"

    @property
    def usual_file(self) -> str:
        return f"{self.task}-{self.version}.mar"


RoundT = TypeVar("RoundT", bound=RoundName)


def of_task(rounds: Iterable[RoundT], task: str | None, where: Path) -> list[RoundT]:
    """Every round, or every round of a task that must exist; oldest first."""
    found = sorted(rounds)
    if task is not None and task not in (tasks := {each.task for each in found}):
        raise ConfigError(f"there is no task {task!r} in {where}; {suggestion(task, tasks)}")
    return [each for each in found if task in (None, each.task)]


def with_version(rounds: Sequence[RoundT], version: str) -> RoundT:
    versions = {each.version: each for each in rounds}
    if version not in versions:
        raise ConfigError(f"{rounds[0].task} has no round {version!r}; it has {', '.join(versions)}")
    return versions[version]


@dataclass(frozen=True, order=True)
class RoundFolder(RoundName):
    root: Path

    @property
    def directory(self) -> Path:
        return self.root / "tasks" / self.task / self.version

    @property
    def archive(self) -> Path:
        return self.root / "archives" / self.usual_file

    @property
    def has_gates(self) -> bool:
        """A link that leads nowhere counts, so that it is an error and never a pass."""
        return os.path.lexists(self.directory / GATES_FILE)

    def replaced(self, digest: str) -> Path:
        """Where an archive is kept once another build has taken its place."""
        return self.archive.parent / "replaced" / f"{self.archive.stem}.{digest[:12]}.mar"

    def replaced_builds(self) -> list[Path]:
        """Newest first."""
        pattern = self.replaced("*")
        return sorted(pattern.parent.glob(pattern.name), key=lambda path: -path.stat().st_mtime)

    def config(self) -> RoundConfig:
        config = RoundConfig.load(self.directory / CONFIG_FILE)
        if config.my_round_id != self.number:
            raise ConfigError(
                f"{self.directory / CONFIG_FILE} has 'my_round_id' {config.my_round_id} but lies in {self.version}; "
                "change one to match the other"
            )
        return config

    def locate(self, name: str) -> Path | None:
        """An existing path that the configuration names, relative to the round's folder or the project's."""
        try:
            paths = (base / Path(name).expanduser() for base in (self.directory, self.root))
            return next((path for path in paths if path.exists()), None)
        except (OSError, RuntimeError) as error:  # a name that is too long, a closed folder, or the home of no user
            raise ConfigError(f"cannot look for {name[:200]!r}: {getattr(error, 'strerror', error)}") from None


@dataclass(frozen=True)
class Project:
    root: Path

    @classmethod
    def find(cls) -> Self:
        """The project that the working directory lies in."""
        for folder in (Path.cwd(), *Path.cwd().parents):
            if cls(folder).exists:
                return cls(folder)
        raise ConfigError("this folder is not in a roundserve project; go to one, or make one with `roundserve init`")

    @classmethod
    def create(cls, root: Path, *, empty: bool = False) -> Self:
        """Copy the starter files out. A file that exists is left as it is."""
        if (root / "settings.py").exists() and b"DEFAULT_TASKS" not in (root / "settings.py").read_bytes():
            raise ConfigError(
                f"{root} has another program's settings.py, which would be packed into every archive; "
                "name a folder of its own, as in `roundserve init models`"
            )
        installed = PACKAGE / "starter"
        starter = installed if (installed / "settings.py").is_file() else PACKAGE.parent
        round_files = [path for path in starter.glob("tasks/*/r*/*") if path.is_file() and path.name != LOCK_FILE]
        for source in [starter / "settings.py", starter / "config.properties", *([] if empty else round_files)]:
            target = root / source.relative_to(starter)
            if not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                with writing(target), scratch_directory(target.parent) as scratch:  # half a file would be kept too
                    draft = Path(shutil.copyfile(source, Path(scratch, target.name)))
                    if empty and source.name == "settings.py":
                        draft.write_text(re.sub(r"(?m)^DEFAULT_TASKS = .*", _NO_DEFAULTS, source.read_text()))
                    draft.replace(target)
        if empty and not (root / "tasks").exists():
            (root / "tasks").mkdir()
            (root / "tasks" / ".gitkeep").touch()  # or a clone would not be a project
        (root / "archives").mkdir(exist_ok=True)
        with (root / ".gitignore").open("a+", errors="replace") as ignored:
            ignored.seek(0)
            before = ignored.read()
            if lines := [line for line in _IGNORED_BY_GIT if line.rstrip("/") not in before]:
                print("\n" * bool(before), "\n".join(lines), sep="", file=ignored)
        return cls(root.resolve())

    @property
    def exists(self) -> bool:
        return (self.root / "tasks").is_dir() and (self.root / "config.properties").is_file()

    @property
    def archives(self) -> Path:
        return self.root / "archives"

    @property
    def state(self) -> Path:
        """Logs and the addresses of running servers. Ignored by git."""
        return self.root / ".roundserve"

    def rounds(self, task: str | None = None) -> list[RoundFolder]:
        found = (
            RoundFolder(folder.parent.name, int(folder.name[1:]), self.root)
            for folder in self.root.glob("tasks/*/r*")
            if folder.is_dir() and TASK_NAME.fullmatch(folder.parent.name) and _ROUND_NAME.fullmatch(folder.name)
        )
        return of_task(found, task, self.root / "tasks")

    def current(self, task: str) -> RoundFolder:
        """The promoted round, or else the newest."""
        return self.promoted(task) or self.rounds(task)[-1]

    def promoted(self, task: str) -> RoundFolder | None:
        rounds = self.rounds(task)
        marker = self.root / "tasks" / task / CURRENT_FILE
        if not marker.is_file():
            return None
        promoted = marker.read_text(encoding="utf-8-sig", errors="replace").strip()
        for each in rounds:
            if each.version == promoted:
                return each
        raise ConfigError(
            f"{marker} names {promoted!r}, which is not a round of {task}; promote one, or delete the file"
        )

    def last_gated(self, round: RoundFolder) -> RoundFolder | None:
        """The newest round with gates that promoting `round` would replace, or pass over."""
        gated = max((each for each in self.rounds(round.task) if each < round and each.has_gates), default=None)
        return gated if gated and gated >= (self.promoted(round.task) or gated) else None

    def set_current(self, round: RoundFolder) -> None:
        write_atomically(round.directory.with_name(CURRENT_FILE), f"{round.version}\n")

    def round(self, name: str) -> RoundFolder:
        """``task/rN``, or ``task`` for its current round."""
        task, _, version = name.rstrip("/").removeprefix("tasks/").partition("/")
        return with_version(self.rounds(task), version) if version else self.current(task)

    def select(self, names: Sequence[str], *, everything: bool = False) -> list[RoundFolder]:
        """The rounds named, or all, or else the current round of each default task."""
        named = [self.round(name) for name in names]
        if not self.rounds():
            raise ConfigError("this project has no round yet; make one with `roundserve new-round TASK --model NAME`")
        if everything:
            return self.rounds()
        if named:
            return list(dict.fromkeys(named))
        present = {each.task for each in self.rounds()}
        if defaults := [self.current(task) for task in self._default_tasks() or sorted(present) if task in present]:
            return defaults
        raise ConfigError("none of DEFAULT_TASKS in settings.py has a round; name a task, or pass --all")

    def in_load_order(self, rounds: Sequence[RoundFolder]) -> list[RoundFolder]:
        """The first of each task is its default: the current round if it is there, else the newest."""
        return sorted(rounds, key=lambda each: (each.task, each != self.current(each.task), -each.number))

    def _default_tasks(self) -> list[str]:
        path = self.root / "settings.py"
        try:
            tasks = runpy.run_path(str(path)).get("DEFAULT_TASKS")
        except Exception as error:
            raise ConfigError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from None
        if not isinstance(tasks, list | tuple):
            raise ConfigError(f"{path} must set DEFAULT_TASKS to a list of task names")
        return list(tasks)
