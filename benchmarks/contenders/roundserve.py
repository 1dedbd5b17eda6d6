"""roundserve from this checkout: built and served through its command line, or opened with no host."""

import json
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from .. import names
from ..errors import BenchmarkError
from ..processes import CHECKOUT, WORK, Program, build_once, digest, free_ports, run
from ..workloads import Workload
from .base import Contender, Library, Served
from .torchserve import JVM_WARM_UP_REQUESTS

_COMMAND = (sys.executable, "-m", "shared")
ENVIRONMENT = {"PYTHONPATH": str(CHECKOUT), "ROUNDSERVE_SECRETS_FILE": str(WORK / "secrets.json")}
# These rooms run from the checkout, and neither make an archive nor go into one.
_NO_PART_OF_ARCHIVES = {"evaluate", "export", "lifecycle", "playground", "server"}


def command(project: Path, *words: str | Path) -> None:
    run([*_COMMAND, *words], cwd=project, env=ENVIRONMENT)


def project_for(task: str, variant: str, *, keep: bool, more: Mapping[str, str] | None = None) -> Path:
    """A project in which the task's first round is built as that variant, with the keys of `more`.

    An archive keeps the code that built it, so unless `keep` is set it is made anew whenever that code has changed.
    """
    project, changes = WORK / "projects" / f"{task}-{variant}", {**names.VARIANTS[variant], **(more or {})}

    def build() -> None:
        command(project, "init")
        config = project / "tasks" / task / "r1" / "setup_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | changes))
        try:
            command(project, "build", f"{task}/r1")
        except BenchmarkError as error:
            raise BenchmarkError(f"its round could not be built. {error}") from error

    if keep and (project / ".recipe").exists():
        return project
    return build_once(project, digest([source_digest(CHECKOUT), json.dumps(changes)]), build)


def archive_of(project: Path, task: str) -> Path:
    return project / "archives" / f"{task}-r1.mar"


def start(name: str, workload: Workload, *, keep: bool) -> Contender:
    variant, host = names.OURS[name]
    project = project_for(workload.task, variant, keep=keep)
    contender: Contender
    if host == names.IN_PROCESS:
        words = [sys.executable, "-m", "benchmarks.runners.roundserve", str(archive_of(project, workload.task))]
        program = Program(f"{workload.task}-{name}", words, project, ENVIRONMENT, piped=True)
        contender = Library(name=name, program=program, encode=workload.request, decode=workload.read)
        return contender.started(lambda: contender.run([workload.texts[:1]]))
    contender = serve(name, project, workload.task, workload.request(workload.texts[:1]))
    contender.encode, contender.decode = workload.request, workload.read
    return contender


def serve(name: str, project: Path, task: str, probe: object) -> Served:
    """Serve the project's round, and wait until it answers the body `probe`."""
    _, host = names.OURS[name]
    port = free_ports(5)
    words = [*_COMMAND, "serve", f"{task}/r1", "--port", str(port), "--no-auth", "--backend", host]
    served = Served(
        name=name,
        program=Program(f"{task}-{name}", words, project, ENVIRONMENT),
        port=port,
        path=f"/predictions/{task}/r1",
        encode=list,
        decode=list,
        warm_up_requests=JVM_WARM_UP_REQUESTS if host == names.TORCHSERVE else 256,
    )

    def ask() -> None:
        # Its own readiness check sends requests too, so nothing is timed until that is over.
        if not any(line.startswith(b"Ready") for line in served.program.log.read_bytes().splitlines()):
            raise BenchmarkError('it has not printed "Ready"')
        served.post([probe])

    return served.started(ask)


@cache
def source_digest(checkout: Path) -> str:
    paths = [checkout / "settings.py", checkout / "config.properties", checkout / "constraints.txt"]
    paths += sorted(path for folder in ("shared", "tasks") for path in (checkout / folder).rglob("*"))
    parts = {path: path.relative_to(checkout).parts for path in paths if path.is_file() and path.suffix != ".pyc"}
    counted = [path for path, own in parts.items() if not _NO_PART_OF_ARCHIVES.intersection(own[1:2])]
    return digest(part for path in counted for part in ("/".join(parts[path]), path.read_bytes()))
