"""Writes a container's build context: a store, this package, and the files for Docker, Compose and Kubernetes."""

import json
import re
import shutil
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from ..archive.record import RECORD_FILE, Record, digest_of, hash_files
from ..build.rounds import build_selection
from ..errors import ArchiveError, ConfigError
from ..keys import Key, PrivateKey
from ..project.project import PACKAGE, Project, RoundFolder
from ..project.properties import STORE_DEFAULTS, read_properties
from . import requirements
from .folder import TEMPLATES, check_empty, whole_or_empty
from .requirements import spare_weights

_FILES = ("probe.py", ".dockerignore", "compose.yaml", "kubernetes.yaml", "Dockerfile")
_LISTENERS = {key: value for key, value in STORE_DEFAULTS.items() if key.endswith(("_address", "_port"))}
_LISTENERS |= {"inference_address": "http://0.0.0.0:8080", "metrics_address": "http://0.0.0.0:8082"}
_STAYS_BEHIND = re.compile(r"keystore|private_key|certificate|model_store|models$")
"""Settings that hold a password, or name files of this machine."""


def export_container(project: Project, names: Sequence[str], out: Path, *, insights: bool = False) -> list[Record]:
    """Build the rounds that have changed, and fill `out`, which must be new or empty."""
    check_empty(out)
    rounds = project.in_load_order(build_selection(project, names))
    records = [Record.load(each.archive) for each in rounds]
    if insights and not any(map(requirements.takes_gradients, records)):
        raise ConfigError("none of these rounds gives insights from gradients; leave out --insights")
    backend = "fastapi" if all(each.handler == "standard" for each in records) else "torchserve"
    libraries = requirements.of_server(records, backend, insights=insights)
    with whole_or_empty(out):
        pins = requirements.for_image(libraries) + [requirements.JAVA] * (backend == "torchserve")
        (out / "requirements.txt").write_text("\n".join(pins) + "\n")
        shutil.copytree(PACKAGE, out / "roundserve", ignore=shutil.ignore_patterns("__pycache__", "starter"))
        (store := out / "archives").mkdir()
        for round, record in zip(rounds, records, strict=True):
            # Code of format 1 refuses an insight only if it finds no weights; later code looks for the libraries too.
            spare = spare_weights(record) if record.format == 1 and "captum" not in libraries else []
            _copy(round.archive, store / round.archive.name, spare)
        settings = {key: value for key, value in read_properties(project).items() if not _STAYS_BEHIND.match(key)}
        settings |= _LISTENERS | {"load_models": ",".join(each.archive.name for each in rounds)}
        (store / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

        name = "-".join(dict.fromkeys(["roundserve", *(each.task for each in rounds)]))
        name = name.replace("_", "-")[:63].rstrip("-")  # a DNS label
        keys = {*map(requirements.key_of, records), Key if backend == "torchserve" else None}
        mounted = {"secrets": Key in keys, "private_keys": PrivateKey in keys, "tokens": backend == "fastapi"}
        values = {
            "rounds": ", ".join(each.name for each in rounds),
            "name": name,
            "image": f"{name}:{digest_of(hash_files(out))[:12]}",  # so that other contents roll out
            "backend": backend,
            "python": f"{sys.version_info.major}.{sys.version_info.minor}",
            "user": 10001,
            "secrets": "/run/secrets/roundserve",
            "mounted": [name for name, is_needed in mounted.items() if is_needed],
            **_mebibytes(rounds, records, backend, insights="captum" in libraries),
        }
        for file in _FILES:
            (out / file).write_text(TEMPLATES.get_template(f"container_{file.lstrip('.')}.tmpl").render(values))
    return records


def _copy(source: Path, target: Path, leave_out: Sequence[str]) -> None:
    with zipfile.ZipFile(source) as old:
        if damaged := old.testzip():
            raise ArchiveError(f"{damaged} in {source} is damaged; {Record.load(source).advice}")
        if not leave_out:
            shutil.copyfile(source, target)
            return
        record = json.loads(old.read(RECORD_FILE))
        record["files"] = {name: value for name, value in record["files"].items() if name not in leave_out}
        with zipfile.ZipFile(target, "w") as new:
            new.writestr(old.getinfo(RECORD_FILE), json.dumps(record))
            for member in old.infolist():
                if member.filename not in (RECORD_FILE, *leave_out):
                    with old.open(member) as reader, new.open(member, "w") as writer:
                        shutil.copyfileobj(reader, writer)


def _mebibytes(
    rounds: Sequence[RoundFolder], records: Sequence[Record], backend: str, *, insights: bool
) -> dict[str, int]:
    """Estimates of memory and of space in /tmp. docs/containers.md gives the rule."""
    memory, scratch = (100.0 if backend == "fastapi" else 400.0), 100.0
    for round, record in zip(rounds, records, strict=True):
        with zipfile.ZipFile(round.archive) as archive:
            sizes = {each.filename: each.file_size / 2**20 for each in archive.infolist()}
        whole, spare = sum(sizes.values()), sum(sizes.get(name, 0) for name in spare_weights(record))
        explains = insights and requirements.takes_gradients(record)
        has_torch = explains or backend == "torchserve" or "torch" in requirements.libraries(record, insights=False)
        workers = round.config().workers
        memory += workers * (150 + 2 * (whole - spare) + 400 * has_torch + 2 * whole * explains)
        scratch += (1 + workers) * whole
    return {"memory": int(memory), "scratch": int(scratch)}
