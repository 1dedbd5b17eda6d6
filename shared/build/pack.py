"""Adds the code and the record to a folder of models, and packs it with torch-model-archiver."""

import os
import shutil
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from .. import __version__
from ..archive.record import MAIN_PART, HandlerKind, Record
from ..config import CONFIG_FILE, RoundConfig
from ..errors import BuildError
from ..models.engines import ENGINES
from ..project.project import PACKAGE
from ..project.properties import write_model_config

PACKED = (
    "__init__ archive config dynabench ed25519 errors fields files hosts keys models pipelines schema service signing"
)
"""The modules and rooms of every archive. The import contracts hold that they need no other."""
_FOR_OWN_CODE = "client local verification"
"""The rest of the public names, which a round's own handler may import."""
_LIBRARIES = "captum ctranslate2 numpy onnx onnxruntime tokenizers torch torchserve transformers"
_ADAPTER_FILE = "handwritten_entry.py"
_ADAPTER = """\
from shared.hosts.handwritten import HandwrittenHandler


class Handler(HandwrittenHandler):
    pass
"""


def runtime_files(kind: HandlerKind) -> dict[str, Path]:
    """The code that an archive gets a copy of, by its name there."""
    names = PACKED.split() + _FOR_OWN_CODE.split() * (kind != "standard")
    paths = [path for name in names for pattern in (f"{name}.py", f"{name}/**/*.py") for path in PACKAGE.glob(pattern)]
    return {f"shared/{path.relative_to(PACKAGE).as_posix()}": path for path in sorted(paths)}


def copy_files(files: Mapping[str, Path], directory: Path) -> None:
    for name, source in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, directory / name)


def add_runtime(contents: Path, kind: HandlerKind) -> None:
    """Put today's serving code in place of any other."""
    shutil.rmtree(contents / "shared", ignore_errors=True)
    copy_files(runtime_files(kind), contents)
    if kind == "hand-written":
        (contents / _ADAPTER_FILE).write_text(_ADAPTER)


def pack(contents: Path, archive: Path) -> None:
    """Write `archive` from `contents`, which has its record. Both lie in one scratch folder."""
    scratch, record, config = contents.parent, Record.load(contents), RoundConfig.load(contents / CONFIG_FILE)
    write_model_config(scratch, config, record.handler)
    (scratch / "tmp").mkdir()  # the archiver deletes $TMPDIR/<model name>, so it gets a TMPDIR of its own
    handler = _ADAPTER_FILE if record.handler == "hand-written" else "handler.py"
    # Paths are relative because the archiver reads commas and brackets in them as syntax.
    command = [sys.executable, "-m", "model_archiver.model_packaging", "--export-path", "."]
    command += ["--model-name", record.task, "--version", f"r{record.round_id}", "--config-file", "model-config.yaml"]
    command += ["--handler", f"{contents.name}/{handler}", "--extra-files", contents.name]
    command += ["--archive-format", "zip-store"]  # weights hardly compress, and trying takes half a minute
    if (main := record.models.get(MAIN_PART)) and (contents / ENGINES[main.engine].file).is_file():
        command += ["--serialized-file", f"{contents.name}/{ENGINES[main.engine].file}"]
    environment = {**os.environ, "TMPDIR": str(scratch / "tmp")}
    done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
    if done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2] or f"exit status {done.returncode}"
        raise BuildError(f"torch-model-archiver failed: {cause}")
    packed = scratch / f"{record.task}.mar"
    with packed.open("rb") as file:
        os.fsync(file.fileno())
    packed.replace(archive)


def library_versions() -> dict[str, str]:
    versions = {"roundserve": __version__, "python": sys.version.split()[0]}
    for name in _LIBRARIES.split():
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
