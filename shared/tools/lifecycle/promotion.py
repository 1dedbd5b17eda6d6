"""Making a round current: first prove it wherever it will run, then record it, then switch."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psutil
from filelock import FileLock

from ...archive import Record
from ...client import message_of, parse_reply
from ...errors import ArchiveError, ServerError
from ...hosts.local import open_service
from ...pipelines import pipeline_for
from ...service import Request
from ..project import Project, RoundFolder
from ..server.address import Address
from ..server.launch import probe
from ..server.properties import write_store_properties
from ..server.store import StoredRound
from ..server.torchserve import first_exception
from ..terminal import printable, say, working


def promote(project: Project, round: RoundFolder, *, reload: bool = False) -> list[Address]:
    """Returns the running servers that switched. If a probe fails, what was current stays current."""
    project.state.mkdir(exist_ok=True)
    with FileLock(project.state / "promote.lock"):  # two at once could leave the file and a server disagreeing
        servers = _servers_for(project, round.task)
        for server in servers:
            _prepare(server, round, reload=reload)
        if not servers:
            _probe_in_process(round)
        project.set_current(round)
        for server in servers:
            status, reply = server.manage("PUT", f"models/{round.name}/set-default")
            if status != 200:
                raise ServerError(
                    f"{round.name} is current from the next start, but {server.url} did not switch: {message_of(reply)}"
                )
        write_store_properties(project)
    return servers


def _servers_for(project: Project, task: str) -> list[Address]:
    """Every running server that has the task. If none has, the newest takes it on."""
    managed = []
    for server in Address.running(project):
        if server.management_url:
            managed.append(server)
        else:
            say(f"{server.url} has no management API, so it changes only when it is restarted")
    return [server for server in managed if server.loaded(task)] or managed[:1]


def _prepare(server: Address, round: RoundFolder, *, reload: bool) -> None:
    """Afterwards the server runs the round's archive, and has had an answer from it."""
    description = server.loaded(round.task).get(round.version)
    if description and not reload:
        if _runs_another_build(server, round, description):
            raise ServerError(
                f"{server.url} runs an older build of {round.name} than {round.archive.name}. Pass --reload to "
                "replace it; requests for that round fail while it loads. A new round would drop none."
            )
        probe(server, StoredRound.of(round.archive))
        return
    if description:
        if Record.load(round.archive).handler == "standard":
            _probe_in_process(round)  # the old build cannot be brought back
        _change(server, round, "DELETE", f"models/{round.name}")
    query = {"url": round.archive.name, "initial_workers": round.config().workers, "synchronous": "true"}
    try:
        with working(f"Loading {round.name} on {server.url}"), _with_logged_cause(server):
            _change(server, round, "POST", f"models?{urlencode(query)}")
        probe(server, StoredRound.of(round.archive))
    except ServerError:
        server.manage("DELETE", f"models/{round.name}")  # TorchServe may keep even a round that did not load
        raise


def _change(server: Address, round: RoundFolder, method: str, path: str) -> None:
    status, reply = server.manage(method, path)
    if status == 405:
        raise ServerError(
            f"{server.url} cannot load {round.name}, because a server without tokens loads nothing once it runs "
            "(nor does a plain torchserve without --enable-model-api). Start it with that round too, as in "
            f"`roundserve serve {round.task} {round.name}`."
        )
    if status == 403:
        raise ServerError(f"{server.url} cannot unload its current round; promote another first, or restart it")
    if status != 200:
        raise ServerError(f"{server.url} did not load {round.name}: {message_of(reply)}")


@contextmanager
def _with_logged_cause(server: Address) -> Iterator[None]:
    """TorchServe answers only that the workers did not start."""
    log = Path(server.log) if server.log and Path(server.log).is_file() else None
    start = log.stat().st_size if log else 0
    try:
        yield
    except ServerError as error:
        time.sleep(0.5)  # the traceback follows the answer
        if log and (cause := first_exception(log.read_bytes()[start:].decode(errors="replace"))):
            raise ServerError(f"{error}\n{printable(cause)}\nThe whole log is {log}") from None
        raise


def _runs_another_build(server: Address, round: RoundFolder, description: dict[str, Any]) -> bool:
    record = Record.load(round.archive)
    if "digest" in description:  # our own hosts say
        return bool(description["digest"] != record.digest)
    for worker in description.get("workers", []):
        with suppress(KeyError, psutil.Error, ArchiveError):  # a TorchServe worker runs in its unpacked archive
            return Record.load(Path(psutil.Process(worker["pid"]).cwd())).digest != record.digest
    say(f"{server.url} does not tell which build of {round.name} it runs; restart it if you have built since")
    return False


def _probe_in_process(round: RoundFolder) -> None:
    record = Record.load(round.archive)
    if record.handler != "standard":
        raise ServerError(
            f"{round.name} has code of its own in handler.py, which only TorchServe can probe; "
            f"start `roundserve serve {round.task}`, then promote it"
        )
    with working(f"Probing {round.name} in this process"):
        example = Request(json.dumps(pipeline_for(record.mode).example).encode())
        (response,) = open_service(round.archive).answer([example])
    parse_reply(round.name, response.status, response.body)
