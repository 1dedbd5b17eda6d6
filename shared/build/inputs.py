"""A round's own inputs as they are now. Nothing here needs the network."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..archive.record import digest_of
from ..config import CONFIG_FILE, DEPLOYMENT_KEYS
from ..files import read_json_object, sha256_of
from ..project.lock import Lock, Pin
from ..project.project import RoundFolder
from .sources.fetch import model_files

STAMP = "input "
"""Starts the key of a local input's stamp, in an archive's record."""
_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".onnx")
_REPORTS = (".md", ".log", ".csv", ".tsv", ".jsonl", ".html", ".png", "_results.json")
_ROUNDED_BY_THE_CPU = ("probes.npz", "vectors.npy")
"""Outputs of the archive's own models on its own texts. They would give it another digest on each machine."""


def decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in DEPLOYMENT_KEYS}


def round_digest(hashes: Mapping[str, str], settings: Mapping[str, Any], left_out: Iterable[str]) -> str:
    """From the hashes of an archive's files before the serving code joins them, and its `decisive` settings."""
    names = {*_ROUNDED_BY_THE_CPU, *left_out}
    covered = {name: value for name, value in hashes.items() if Path(name).name not in names}
    return digest_of({**covered, CONFIG_FILE: settings})


def round_code(round: RoundFolder) -> dict[str, Path]:
    """``handler.py`` and the modules beside it."""
    return {path.name: path for path in sorted(round.directory.glob("[!.]*.py"))}


def files_of(round: RoundFolder, name: str) -> dict[str, Path]:
    """The files of a local input that a build may read. Empty if it is gone, or a checkpoint's weights are."""
    path = round.locate(name)
    if path is None or path.is_file():
        return {path.name: path} if path and not path.samefile(round.directory / CONFIG_FILE) else {}
    files = {key: file for key, file in model_files(path).items() if not key.endswith(_REPORTS)}
    if path.samefile(round.directory):
        files = {key: file for key, file in files.items() if key != CONFIG_FILE and file.suffix != ".py"}
    has_weights = any(file.suffix in _WEIGHT_SUFFIXES for file in (*files.values(), *path.glob("onnx/*")))
    return files if has_weights else {}


def hashes_of(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: sha256_of(path) for name, path in files.items()}


def stamp_of(files: Mapping[str, Path]) -> str:
    """While sizes and times are the same, the files need not be read again."""
    return digest_of({name: (path.stat().st_size, path.stat().st_mtime_ns) for name, path in files.items()})


def observe(round: RoundFolder, lock: Lock, stamps: Mapping[str, str]) -> Lock:
    """`lock` with what the round's files hold today. A file that is gone, or has the same stamp, is as it was."""
    inputs = dict(lock.inputs)
    for name, pin in lock.inputs.items():
        path, files = round.locate(name), {} if pin.commit else files_of(round, name)
        if path and files and stamp_of(files) != stamps.get(STAMP + name):
            if pin.files is not None:
                inputs[name] = Pin(files=pin.files | hashes_of(files))
            elif pin.sha256 and pin.sha256 != digest_of(hashes_of(model_files(path))):  # that covers reports too
                inputs[name] = Pin(files=hashes_of(files))
    settings = decisive(read_json_object(round.directory / CONFIG_FILE))
    return replace(lock, settings=settings, code=hashes_of(round_code(round)), inputs=inputs)
