"""Saying what TorchServe will not do of what was asked."""

from collections.abc import Sequence

from ...archive.record import Record
from ...project.store import StoredRound
from ...project.trials import OTHER_BACKENDS, read_trials
from ...terminal import say
from ..launch import Launch


def remark_on_limits(launch: Launch, rounds: Sequence[StoredRound]) -> None:
    for task, trial in read_trials(launch.home.archives).items():
        if any(each.task == task for each in rounds):
            say(f"Serving without the trial of {trial.name}: TorchServe cannot run one; {OTHER_BACKENDS}")
    for each in rounds if launch.recording else ():
        remark_on_recording(Record.load(each.archive))


def remark_on_recording(record: Record) -> None:
    """Here it is the archive's own code that hands exchanges over."""
    if record.handler == "hand-written":
        say(f"{record.name} is not recorded, because it has a hand-written handler")
    elif "shared/service/recording.py" not in record.files:
        say(
            f"{record.name} is not recorded: its archive is too old for that on TorchServe. "
            f"Run `roundserve build {record.name} --repack`, or use --backend fastapi."
        )
