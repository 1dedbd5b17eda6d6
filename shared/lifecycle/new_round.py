"""Writing a new round's folder. What it does not carry over as it was, it says."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import schema
from ..archive.unpacking import scratch_directory
from ..build.assemble import check_signature
from ..build.fitted import keeps_scores
from ..build.inputs import round_code
from ..build.trial import handler_kind
from ..config import CONFIG_FILE, CONFIG_FORMAT, RoundConfig
from ..errors import ConfigError
from ..files import read_json_object, write_atomically, write_json, writing
from ..models.engines import engines_with
from ..models.families import token_limit
from ..pipelines import MODES, mode_named
from ..project.address import Address
from ..project.lock import LOCK_FILE
from ..project.project import GATES_FILE, TASK_NAME, Project, RoundFolder
from ..terminal import printable, say
from .labels import carry_labels, checkpoint_labels, with_labels
from .refitting import carry_calibration
from .saved_model import SavedModel, portable_name

_DOCUMENTS_FILE = "documents.jsonl"
_HANDLER = '''\
from shared import RoundHandler


class Handler(RoundHandler):
    """Override `preprocess`, `inference` or `postprocess` for behaviour of this round's own."""
'''
_AS_GIVEN = ("workers", "revision", "signature", "normalize_text")
_OF_ONE_CHECKPOINT = ("revision", "do_lower_case", "num_labels")


@dataclass(frozen=True, kw_only=True)
class Changes:
    """How the new round differs from the one that it starts from."""

    model: str | None = None
    mode: str | None = None
    labels: list[str] | None = None
    engine: str | None = None
    precision: str | None = None
    workers: int | None = None
    revision: str | None = None
    documents: Path | None = None
    signature: str | None = None
    normalize_text: bool | None = None
    rename: dict[str, str] | None = None


def start_round(project: Project, task: str, changes: Changes, base: str | None = None) -> tuple[RoundFolder, str]:
    """`new_round`, and what to tell the user of which round is current now."""
    before = project.current(task) if any(each.task == task for each in project.rounds()) else None
    round = new_round(project, task, changes, base)
    return round, settle_current(project, before, round)


def new_round(project: Project, task: str, changes: Changes, base: str | None = None) -> RoundFolder:
    """Start from the round `base`, such as ``r1``, or else the last. The folder appears whole or not at all."""
    if not TASK_NAME.fullmatch(task):
        raise ConfigError(f"name a task, with lower-case letters, digits, - and _, as in sentiment; not {task!r}")
    earlier = [each for each in project.rounds() if each.task == task]
    last = project.round(f"{task}/{base.removeprefix(f'{task}/')}") if base else max(earlier, default=None)
    round = RoundFolder(task, earlier[-1].number + 1 if earlier else 1, project.root)
    values: dict[str, Any] = {"format": CONFIG_FORMAT, "my_task_id": _free_task_id(project), "my_round_id": 0}
    if last:
        last.config()  # names the file at fault
        values = read_json_object(last.directory / CONFIG_FILE)
        values = carry_calibration(values, last, _what_changes_scores(last.config(), changes), changes.revision)
    values["my_round_id"] = round.number

    if changes.model:
        model = SavedModel.find(changes.model, round)
        values = _with_model(values, model, changes, last)
        round = RoundFolder(task, int(values["my_round_id"]), project.root)
        for other in earlier:
            _warn_if_shared(other, model)
    elif not last:
        raise ConfigError(f"there is no task {task!r} yet; to start it, name its checkpoint with --model")
    elif changes.mode or (changes.labels and not _tries_labels(values["mode"])):
        raise ConfigError(
            "--mode and --labels describe a checkpoint; name it with --model. Labels get other names with --rename."
        )
    elif changes.rename:
        values = with_labels(values, checkpoint_labels(last), None, changes.rename)
    if changes.labels and _tries_labels(values["mode"]):
        values["candidate_labels"] = changes.labels
    values = _with_engine(values, changes)
    values |= {key: value for key in _AS_GIVEN if (value := getattr(changes, key)) is not None}
    mode = mode_named(values["mode"])
    if changes.documents and not mode.read_documents:
        raise ConfigError(f"--documents is for entity linking, and {task} has the mode {values['mode']}")
    if mode.read_documents and not (changes.documents or last):
        raise ConfigError("entity linking needs the entities to link to; name their file with --documents")
    if changes.documents and mode.read_documents:
        mode.read_documents(changes.documents)  # a round that cannot be built could be the next that is served
        values["documents"] = _DOCUMENTS_FILE
    (config := RoundConfig.from_json(values)).read_mode_keys(mode.pipeline.settings_type)
    if changes.signature:
        check_signature(config, handler_kind(last) if last and round_code(last).get("handler.py") else "standard")
    with drafted(round, values, last) as draft:
        if changes.documents:
            with writing(round.directory / _DOCUMENTS_FILE):
                shutil.copyfile(changes.documents, draft / _DOCUMENTS_FILE)
    if changes.rename and round.has_gates:
        pairs = json.dumps(changes.rename, ensure_ascii=False)
        advice = f'Where a gate or its file has the old names, give it "label_map": {pairs}'
        say(printable(f"{GATES_FILE} is copied as it was. {advice}"))
    return round


def _what_changes_scores(old: RoundConfig, changes: Changes) -> str | None:
    if changes.model:
        return "another checkpoint"
    if changes.normalize_text not in (None, old.normalize_text):
        return "texts that are read otherwise"
    is_kept = keeps_scores(old, changes.engine or old.save_mode, changes.precision or old.precision)
    return None if is_kept else "weights that are rounded otherwise"


def settle_current(project: Project, before: RoundFolder | None, round: RoundFolder) -> str:
    """Until a round is promoted the newest is current, which must not put an untried one into service."""
    if before is None:
        return f"Next: roundserve serve {round.task}"
    if project.current(round.task) != before:
        if not (Address.running(project) or round.has_gates):
            return (
                f"No round of {round.task} was promoted, so the newest is current: the next start serves {round.name}."
                f"\nTo stay on {before.version} while you try it: roundserve promote {before.name}"
            )
        project.set_current(before)
    return f"{before.name} stays current, also after a restart, until: roundserve promote {round.name}"


def _free_task_id(project: Project) -> int:
    taken = [0]
    for round in project.rounds():
        with suppress(ConfigError):
            taken.append(round.config().my_task_id)
    return max(taken) + 1


def _with_model(old: dict[str, Any], model: SavedModel, changes: Changes, last: RoundFolder | None) -> dict[str, Any]:
    own = _own_settings(model, old | ({"signature": changes.signature} if changes.signature else {}), last)
    mode = changes.mode or own.get("mode") or _mode_for(model, old.get("mode"), changes)
    values = {key: value for key, value in old.items() if key not in _OF_ONE_CHECKPOINT}
    known = [*schema.keys_of(RoundConfig), *schema.keys_of(mode_named(mode).pipeline.settings_type)]
    if mode != old.get("mode"):
        values = {key: value for key, value in values.items() if key in known}
    length = int(values.get("max_length") or 0)
    if length and (not mode_named(mode).keeps_max_length or length > (token_limit(model.config) or length)):
        del values["max_length"]
        say("Leaving 'max_length' to the checkpoint")
    values |= own | {"model_name": model.name, "mode": mode}
    if "labels" in known and not own.get("labels"):
        values = carry_labels(values, model.labels, last, are_given=bool(changes.labels))
    return with_labels(values, model.labels, None if _tries_labels(mode) else changes.labels, changes.rename)


def _own_settings(model: SavedModel, old: dict[str, Any], last: RoundFolder | None) -> dict[str, Any]:
    """A ``setup_config.json`` beside the weights, as Dynabench keeps one, less the ids that would clash here."""
    path = model.directory / CONFIG_FILE
    if not path.is_file():
        return {}
    config, own = RoundConfig.load(path), read_json_object(path)
    say(f"Taking the settings in {path}, with 'model_name' set to that checkpoint")
    if last and config.my_task_id != int(old["my_task_id"]):
        say(f"Keeping the task's id {old['my_task_id']}, not that file's {config.my_task_id}")
        del own["my_task_id"]
    if last and RoundFolder(last.task, config.my_round_id, last.root).directory.exists():
        say(f"{last.task}/r{config.my_round_id} exists, so this round is r{old['my_round_id']}")
        del own["my_round_id"]
    if "signature" not in own | old:
        say('To sign for a deployed Dynabench, add "signature": "dynabench-sha1"')
    return own


def _tries_labels(mode: str) -> bool:
    return "candidate_labels" in mode_named(mode).request_fields


def _mode_for(model: SavedModel, old: str | None, changes: Changes) -> str:
    if old and (old in model.modes or not model.modes):
        return old
    described = printable(f"{model.name} is a {model.architecture}")
    if old:
        raise ConfigError(f"{described} and this task's mode is {old}; start another task, or pass --mode")
    if not model.modes:
        with_flag = [f"--mode {each}" for each in MODES if model.architecture.endswith(mode_named(each).architecture)]
        raise ConfigError(
            f"{described}, which fits no mode. Fine-tune it first, or pass {' or '.join(with_flag) or '--mode'}."
        )
    mode = next((each for each in model.modes if changes.documents or not mode_named(each).read_documents), None)
    mode = mode or model.modes[0]
    if others := [each for each in model.modes if each != mode]:
        named = [f"{each} (with --documents)" if mode_named(each).read_documents else each for each in others]
        say(f"Taking the mode {mode}. The checkpoint also fits {' and '.join(named)}; --mode picks another.")
    return mode


def _warn_if_shared(other: RoundFolder, model: SavedModel) -> None:
    with suppress(ConfigError):
        if (folder := other.locate(other.config().model_name)) and folder.samefile(model.directory):
            say(f"{other.name} reads the same folder, and changes with it. Keep a folder for each training run.")


def _with_engine(old: dict[str, Any], changes: Changes) -> dict[str, Any]:
    chosen = {"save_mode": changes.engine, "precision": changes.precision}
    values = old | {key: value for key, value in chosen.items() if value}
    engine, precision = values.get("save_mode", RoundConfig.save_mode), values.get("precision", RoundConfig.precision)
    if engine not in engines_with(precision):
        if changes.precision:
            raise ConfigError(f"{precision} needs --engine {' or '.join(engines_with(precision))}, not {engine}")
        say(f"The precision goes back to fp32, because {engine} has no {precision}")
        values["precision"] = "fp32"
    return values


@contextmanager
def drafted(round: RoundFolder, values: dict[str, Any], last: RoundFolder | None) -> Iterator[Path]:
    """A folder with `values` and the files of `last`, which becomes the round's when the block ends well."""
    # A hidden folder is no task, so a failure leaves none behind.
    with scratch_directory(round.root / "tasks") as scratch:
        draft = Path(scratch) / round.version
        draft.mkdir()
        if last:
            with writing(round.directory):
                shutil.copytree(
                    last.directory, draft, ignore=_not_copied, copy_function=shutil.copyfile, dirs_exist_ok=True
                )
            for key, value in values.items():
                if isinstance(value, str) and _is_checkpoint(last.directory / value) and not (draft / value).exists():
                    values[key] = portable_name(last.directory / value, round.root)
        if not (draft / "handler.py").exists():
            write_atomically(draft / "handler.py", _HANDLER)
        write_json(draft / CONFIG_FILE, values)
        yield draft
        round.directory.parent.mkdir(exist_ok=True)
        draft.rename(round.directory)


def _not_copied(directory: str, names: list[str]) -> list[str]:
    """A checkpoint inside a round's folder is pointed to, not doubled."""
    return [name for name in names if name in ("__pycache__", LOCK_FILE) or _is_checkpoint(Path(directory) / name)]


def _is_checkpoint(path: Path) -> bool:
    with suppress(OSError, ValueError):  # a setting, such as a prompt, need not be a possible path
        return (path / "config.json").is_file() or any(path.glob("*.onnx"))
    return False
