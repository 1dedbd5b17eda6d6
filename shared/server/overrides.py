"""Workers, limits and threads, as a deployment sets them.

They are written into a private, unpacked copy of an archive. So they need nothing of its code, and change no digest.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import TypeAlias

from ..archive.record import Record, amend_record, digest_of
from ..config import CONFIG_FILE, Limits, RoundConfig
from ..errors import ConfigError
from ..files import read_json_object, sha256_of, write_json
from ..project.store import Round
from ..schema import suggestion, whole_number
from ..terminal import printable, say

Overrides: TypeAlias = dict[str, int]
"""By the name of the variable. A flag counts as the variable that names no task."""
Changes: TypeAlias = dict[str, int]
"""For one round: ``workers``, and limits by their names."""

THREADS = "ROUNDSERVE_THREADS"
_WORKERS, _LIMIT = "ROUNDSERVE_WORKERS", "ROUNDSERVE_LIMIT_"
_LIMITS = {each.name: _LIMIT + each.name.upper() for each in fields(Limits)}
_VARIABLES = {"workers": _WORKERS, **_LIMITS}
_RANGES = {THREADS: (1, 1024)} | {
    _VARIABLES[each.name]: each.metadata["range"]
    for each in (*fields(RoundConfig), *fields(Limits))
    if each.name in _VARIABLES
}


def read_overrides(workers: str | None, threads: str | None, limits: Sequence[str]) -> Overrides:
    """From the environment and the flags, whose values are given."""
    names = [name for name in os.environ if name.startswith((_WORKERS, _LIMIT)) or name == THREADS]
    given = {name: (name, os.environ[name]) for name in names if os.environ[name].strip()}
    for name, flag, value in ((_WORKERS, "--workers", workers), (THREADS, "--threads", threads)):
        if value is not None:
            given[name] = (flag, value)
    for key, _, value in (each.partition("=") for each in limits):
        if key not in _LIMITS:
            raise ConfigError(f"--limit takes NAME=N, and there is no limit {key!r}; {suggestion(key, _LIMITS)}")
        given[_LIMITS[key]] = (f"--limit {key}", value)
    return {name: _number(name, source, value.strip()) for name, (source, value) in given.items()}


def _number(name: str, source: str, value: str) -> int:
    setting = next((each for each in _RANGES if f"{name}_".startswith(f"{each}_")), None)
    if setting is None:
        raise ConfigError(f"{printable(source)} names no setting; choose from: {', '.join(_RANGES)}")
    return whole_number(value, printable(source), *_RANGES[setting])


def _suffixes(task: str, number: int) -> list[str]:
    """The most specific is last."""
    name = task.upper().replace("-", "_")
    return ["", f"_{name}", f"_{name}_R{number}"]


def remark_on_strays(overrides: Overrides, rounds: Sequence[Round]) -> None:
    known = {name + end for name in _RANGES for each in rounds for end in _suffixes(each.task, each.number)}
    for name in sorted(overrides.keys() - known):
        say(f"{printable(name)} is set, and names no task or round that is here")


def changes_for(overrides: Mapping[str, int], record: Record) -> Changes:
    ends = _suffixes(record.task, record.round_id)
    return {key: overrides[name + end] for key, name in _VARIABLES.items() for end in ends if name + end in overrides}


def changed(config: RoundConfig, changes: Changes) -> RoundConfig:
    limits = replace(config.limits, **{key: changes[key] for key in changes.keys() & _LIMITS})
    return replace(config, workers=changes.get("workers", config.workers), limits=limits)


def apply(changes: Changes, directory: Path) -> None:
    """Write the changes into an unpacked archive whose files have been checked."""
    if not changes:
        return
    record, values = Record.load(directory), read_json_object(directory / CONFIG_FILE)
    values["limits"] = values.get("limits", {}) | {key: changes[key] for key in changes.keys() & _LIMITS}
    write_json(directory / CONFIG_FILE, values | {key: changes[key] for key in changes.keys() - _LIMITS})
    amend_record(directory, files=record.files | {CONFIG_FILE: sha256_of(directory / CONFIG_FILE)})


def build_id(record: Record, config: RoundConfig) -> str:
    """Tells apart what a digest does not: the code around the weights, and workers and limits as they are served."""
    return digest_of(record.files | {CONFIG_FILE: digest_of(asdict(config))})
