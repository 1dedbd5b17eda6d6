"""Adds the code and the record to a folder of models, and packs it with torch-model-archiver."""

import ast
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import yaml

from ... import __version__
from ...archive import ARCHIVE_FORMAT, MAIN_PART, HandlerKind, Record, digest_of, hash_files
from ...config import CONFIG_FILE, RoundConfig
from ...errors import BuildError
from ...files import read_json_object
from ...model import PROBES_FILE
from ...spec import ENGINE_FILES, ModelSpec
from ..project import RoundFolder
from .freshness import round_code, runtime_files

_LIBRARIES = (
    "captum",
    "ctranslate2",
    "numpy",
    "onnx",
    "onnxruntime",
    "tokenizers",
    "torch",
    "torchserve",
    "transformers",
)
_ADAPTER_FILE = "handwritten_entry.py"
_ADAPTER = """\
from shared.hosts.handwritten import HandwrittenHandler


class Handler(HandwrittenHandler):
    pass
"""
_PLACES_FOR_QUICK_REQUESTS = 64


def handler_kind(round: RoundFolder) -> HandlerKind:
    """Read from the source, since importing a handler would run it."""
    path = round.directory / "handler.py"
    if not path.is_file():
        raise BuildError(f"{path} is missing; copy it from another round")
    try:
        statements = ast.parse(path.read_bytes()).body
    except SyntaxError as error:
        raise BuildError(f"{path} line {error.lineno}: {error.msg}") from None
    classes = [each for each in statements if isinstance(each, ast.ClassDef)]
    if not any(re.search(rb"\bRoundHandler\b", file.read_bytes()) for file in round.directory.glob("*.py")):
        return "hand-written"
    if len(classes) != 1:
        raise BuildError(f"{path} defines {len(classes)} classes and TorchServe takes one; move others to another file")
    is_direct = [ast.unparse(base) for base in classes[0].bases] == ["RoundHandler"]
    is_empty = all(isinstance(each, ast.Pass | ast.Expr) for each in classes[0].body)
    return "standard" if is_direct and is_empty and not classes[0].decorator_list else "overriding"


def pack(
    round: RoundFolder,
    config: RoundConfig,
    contents: Path,
    models: dict[str, ModelSpec],
    built_from: dict[str, str],
) -> Record:
    """Write the round's archive from `contents`, whose parent is scratch space beside the archive."""
    kind = handler_kind(round)
    model_hashes = hash_files(contents)
    code = {**runtime_files(), **round_code(round), CONFIG_FILE: round.directory / CONFIG_FILE}
    for name, source in code.items():
        (contents / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, contents / name)
    if kind == "hand-written":
        (contents / _ADAPTER_FILE).write_text(_ADAPTER)
    files = hash_files(contents, known=model_hashes)
    # Probes hold this CPU's rounding, which would give the same model another digest on each machine.
    decisive: dict[str, object] = {
        name: value for name, value in model_hashes.items() if Path(name).name != PROBES_FILE
    }
    decisive[CONFIG_FILE] = read_json_object(contents / CONFIG_FILE)
    if kind != "standard":
        decisive |= {name: files[name] for name in round_code(round)}
    record = Record(
        format=ARCHIVE_FORMAT,
        task=round.task,
        round_id=round.number,
        mode=config.mode,
        digest=digest_of(decisive),
        handler=kind,
        models=models,
        libraries=_library_versions(),
        built_from=built_from,
        files=files,
    )
    record.save(contents)
    _run_archiver(round, config, record, contents)
    return record


def _run_archiver(round: RoundFolder, config: RoundConfig, record: Record, contents: Path) -> None:
    scratch = contents.parent
    (scratch / "model-config.yaml").write_text(yaml.safe_dump(worker_settings(config, record.handler)))
    (scratch / "tmp").mkdir()  # the archiver deletes $TMPDIR/<model name>, so it gets a TMPDIR of its own
    handler = _ADAPTER_FILE if record.handler == "hand-written" else "handler.py"
    # Paths are relative because the archiver reads commas and brackets in them as syntax.
    command = [sys.executable, "-m", "model_archiver.model_packaging", "--export-path", "."]
    command += ["--model-name", round.task, "--version", round.version, "--config-file", "model-config.yaml"]
    command += ["--handler", f"{contents.name}/{handler}", "--extra-files", contents.name]
    command += ["--archive-format", "zip-store"]  # weights hardly compress, and trying takes half a minute
    if (main := record.models.get(MAIN_PART)) and (contents / ENGINE_FILES[main.engine]).is_file():
        command += ["--serialized-file", f"{contents.name}/{ENGINE_FILES[main.engine]}"]
    environment = {**os.environ, "TMPDIR": str(scratch / "tmp")}
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise BuildError(f"torch-model-archiver failed: {cause}")
    packed = scratch / f"{round.task}.mar"
    with packed.open("rb") as file:
        os.fsync(file.fileno())
    packed.replace(round.archive)


def worker_settings(config: RoundConfig, kind: HandlerKind) -> dict[str, int | bool]:
    settings = {
        "minWorkers": config.workers,
        "maxWorkers": config.workers,
        "responseTimeout": 300,
        "startupTimeout": 600,
    }
    if kind == "hand-written":
        return {**settings, "batchSize": 1}
    # A slow request holds a place in every batch until it is answered.
    places = config.limits.queued_insights + config.limits.queued_bulk + _PLACES_FOR_QUICK_REQUESTS
    # TorchServe reads a delay of 0 as 100 ms.
    return {**settings, "batchSize": places, "maxBatchDelay": 1, "continuousBatching": True}


def _library_versions() -> dict[str, str]:
    versions = {"roundserve": __version__, "python": sys.version.split()[0]}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
