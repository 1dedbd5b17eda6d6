"""Another round's archive from one that is built: the same weights under other settings. No checkpoint is needed."""

import shutil
from dataclasses import replace
from pathlib import Path

from ..archive.record import ARCHIVE_FORMAT, hash_files
from ..archive.unpacking import unpack
from ..config import CONFIG_FILE
from ..errors import BuildError
from ..files import read_json_object
from ..project.lock import LOCK_FILE, Lock
from ..project.project import RoundFolder
from .freshness import Built
from .inputs import STAMP, decisive, round_digest
from .interface import interface_of
from .pack import add_runtime, library_versions, pack

_BESIDE_THE_MODELS = ("settings.py", CONFIG_FILE, LOCK_FILE)


def derivable(round: RoundFolder) -> Built:
    """The round's archive, if a new round can start from both it and the round's folder. Its handler is standard."""
    built = Built.read(round, round.archive)
    if changes := built.changes(round, None):
        raise BuildError(
            f"{round.name} differs from its archive in {', '.join(changes)}; undo that, or build it with --force"
        )
    return built


def derive(built: Built, round_id: int, settings_file: Path, archive: Path) -> Lock:
    """Write `archive`, whose folder is scratch space, with the digest that `assemble` would give it.

    The settings must differ from those of `built` in no key that shapes a model's files.
    """
    contents, settings = archive.with_name("contents"), decisive(read_json_object(settings_file))
    record = unpack(built.archive, contents)
    for folder in ("MAR-INF", "shared"):
        shutil.rmtree(contents / folder)
    for name in ("model-config.yaml", LOCK_FILE):
        (contents / name).unlink(missing_ok=True)
    shutil.copyfile(settings_file, contents / CONFIG_FILE)
    hashes = hash_files(contents, known={name: sha for name, sha in record.files.items() if name != CONFIG_FILE})
    # The libraries stay those that wrote the weights, since they explain a build that gives another digest.
    lock = replace(
        built.lock,
        digest=round_digest(hashes, settings, (*_BESIDE_THE_MODELS, *built.lock.code)),
        settings=settings,
        inputs={_renamed(name, built.lock, settings): pin for name, pin in built.lock.inputs.items()},
    )
    lock.save(contents)
    add_runtime(contents, record.handler)
    stamps = {name.removeprefix(STAMP): stamp for name, stamp in record.built_from.items() if name.startswith(STAMP)}
    replace(
        record,
        format=ARCHIVE_FORMAT,
        round_id=round_id,
        digest=lock.digest,
        interface=interface_of(contents, record.models),
        libraries=library_versions(),
        built_from={STAMP + _renamed(name, built.lock, settings): stamp for name, stamp in stamps.items()},
        files=hash_files(contents, known=hashes),
    ).save(contents)
    pack(contents, archive)
    return lock


def _renamed(name: str, lock: Lock, settings: dict[str, object]) -> str:
    """A checkpoint inside the old round's folder has another name from the new one, and so have its files."""
    old, new = lock.settings["model_name"], str(settings["model_name"])
    if name == old:
        return new
    return str(new / Path(name).relative_to(old)) if old != new and Path(name).is_relative_to(old) else name
