"""roundserve from this checkout, driven only through its command line and its HTTP routes."""

import json
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from .. import names
from ..errors import BenchmarkError
from ..processes import CHECKOUT, WORK, Server, build_once, digest, free_ports, run
from ..workloads import Classification, Workload
from .base import ServedRound

_COMMAND = (sys.executable, "-m", "shared")
_ENVIRONMENT = {"PYTHONPATH": str(CHECKOUT), "ROUNDSERVE_SECRETS_FILE": str(WORK / "secrets.json")}
_ROUNDS: dict[str, tuple[int, dict[str, str]]] = {
    names.FP32: (1, {}),
    names.FASTAPI: (1, {}),
    names.INT8: (2, {"precision": "int8"}),
    names.CT2_FP32: (3, {"save_mode": "ctranslate2"}),
    names.CT2_INT8: (4, {"save_mode": "ctranslate2", "precision": "int8"}),
}


@dataclass(kw_only=True)
class _Roundserve(ServedRound):
    def probe(self) -> None:
        # Its own readiness check sends requests too, so nothing is timed until that is over.
        if not any(line.startswith(b"Ready") for line in self.server.log.read_bytes().splitlines()):
            raise BenchmarkError('it has not printed "Ready"')
        super().probe()


def start(name: str, workload: Workload, *, rebuild: bool) -> ServedRound:
    number, changes = _ROUNDS[name]
    round_name = f"{workload.task}/r{number}"
    project = WORK / "projects" / f"{workload.task}-r{number}"
    if rebuild or not (project / ".recipe").exists():
        build_once(project, _source_digest(), lambda: _build(project, workload.task, number, changes))
    port = free_ports(5)
    command = [*_COMMAND, "serve", round_name, "--port", str(port), "--no-auth"]
    if name == names.FASTAPI:
        command += ["--backend", "fastapi"]
    classifies = isinstance(workload, Classification)
    return _Roundserve(
        name=name,
        precision=changes.get("precision", "fp32"),
        server=Server(f"{workload.name}-{name}", command, port, project, _ENVIRONMENT),
        path=f"/predictions/{round_name}",
        encode=_classification_request if classifies else lambda texts: {"sentences": list(texts)},
        decode=_probabilities if classifies else lambda reply: reply["sentence_embeddings"],
    ).started()


def _build(project: Path, task: str, number: int, changes: dict[str, str]) -> None:
    run([*_COMMAND, "init", project], env=_ENVIRONMENT)
    if changes:
        folder = project / "tasks" / task / f"r{number}"
        shutil.copytree(folder.with_name("r1"), folder)
        config = folder / "setup_config.json"
        config.write_text(json.dumps({**json.loads(config.read_text()), "my_round_id": number, **changes}))
    run([*_COMMAND, "build", f"{task}/r{number}"], cwd=project, env=_ENVIRONMENT)


@cache
def _source_digest() -> str:
    """An archive freezes the code that built it, so any change to the product calls for a new one."""
    paths = [CHECKOUT / "settings.py", CHECKOUT / "config.properties"]
    paths += sorted(path for folder in ("shared", "tasks") for path in (CHECKOUT / folder).rglob("*"))
    return digest(path.read_bytes() for path in paths if path.is_file() and "__pycache__" not in path.parts)


def _classification_request(texts: Sequence[str]) -> object:
    """One text takes the signed route, so signing is part of what is timed."""
    return {"hypothesis": texts[0]} if len(texts) == 1 else {"inputs": list(texts)}


def _probabilities(reply: Any) -> list[list[float]]:
    if isinstance(reply, dict):
        return [reply["prob"]]
    return [[entry["score"] for entry in entries] for entries in reply]
