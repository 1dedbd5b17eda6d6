"""Trials: a candidate that meets a task's live traffic before it is promoted.

They are kept beside the archives, so a project and a store are alike, and a copy of the folder has them too.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .. import schema
from ..errors import ConfigError
from ..files import read_json_object, write_json

TRIALS_FILE = "trials.json"
TRIALS_FORMAT = 1
UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}
RETENTION = 7 * UNITS["day"]
LONGEST_RETENTION = 3_650 * UNITS["day"]
OTHER_BACKENDS = "`roundserve serve --backend fastapi` can, and so can `--backend ray`"


@dataclass(frozen=True)
class Trial:
    task: str
    baseline: str
    """The version that is current, such as ``r1``."""
    candidate: str
    digest: str
    """Of the candidate's build that was proved. No other build takes its place unasked."""
    share: float | None = None
    """Of the traffic, which the candidate answers. None for a shadow, which runs all and answers none."""
    retention: int = schema.bounded(RETENTION, least=1, most=LONGEST_RETENTION)
    """For how many seconds a shadow's pairs are stored."""

    @property
    def name(self) -> str:
        return f"{self.task}/{self.candidate}"

    @property
    def role(self) -> str:
        return "shadow" if self.share is None else f"{100 * self.share:g}%"

    def __str__(self) -> str:
        if self.share is None:
            return f"{self.name} shadows {self.task}/{self.baseline}"
        return f"{self.name} answers {self.role} of the requests to {self.task}"


@dataclass(frozen=True)
class _File:
    format: int = TRIALS_FORMAT
    trials: list[Trial] = field(default_factory=list)


def read_trials(archives: Path) -> dict[str, Trial]:
    """By task."""
    if not (path := archives / TRIALS_FILE).exists():
        return {}
    try:
        trials = schema.read_stored(_File, read_json_object(path), TRIALS_FORMAT).trials
        if not all(each.share is None or 0 < each.share <= 1 for each in trials):
            raise ConfigError("a 'share' must be above 0, and at most 1")
    except ConfigError as error:
        raise ConfigError(f"the trials in {path} cannot be read: {error}. Deleting the file ends them all.") from None
    return {each.task: each for each in trials}


def save_trial(archives: Path, trial: Trial) -> None:
    _write(archives, (read_trials(archives) | {trial.task: trial}).values())


def end_trial(archives: Path, task: str) -> None:
    trials = read_trials(archives)
    if trials.pop(task, None):
        _write(archives, trials.values())


def _write(archives: Path, trials: Iterable[Trial]) -> None:
    try:
        if kept := list(trials):
            write_json(archives / TRIALS_FILE, asdict(_File(trials=kept)))
        else:
            (archives / TRIALS_FILE).unlink()
    except OSError as error:
        raise ConfigError(
            f"the choice cannot last past a restart: {archives} cannot record it ({error.strerror})"
        ) from None


def in_words(seconds: int) -> str:
    unit, size = next((unit, size) for unit, size in UNITS.items() if seconds % size == 0)
    return f"{seconds // size} {unit}{'s' * (seconds != size)}"
