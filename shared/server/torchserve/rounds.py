"""Giving rounds to a TorchServe, and replacing one while it serves.

TorchServe holds one build of each version. So a new build first runs under a stand-in version, which
takes the task's requests while the workers of the real version start again on the new files.
"""

import json
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import psutil

from ...archive.record import Record
from ...archive.unpacking import blaming_damage, unpack
from ...client import message_of
from ...config import CONFIG_FILE, RoundConfig
from ...errors import ServerError
from ...files import link_or_copy, read_json_object, write_json
from ...project.address import Address
from ...project.properties import write_model_config
from ...project.store import StoredRound
from ...terminal import printable
from ..launch import first_exception, probe
from ..overrides import Overrides, apply, build_id, changes_for

STAND_IN = "-next"
"""Ends the version of a stand-in."""
_COPY = "rs-round-"
_RETIRED = ".old"
_MANIFEST = "MAR-INF/MANIFEST.json"
_QUIET_SECONDS = 0.5


def model_url(round: StoredRound, store: Path | str, overrides: Overrides, scratch: str | None) -> str:
    """The file's name if TorchServe can take it from the store as it is; else the path of an unpacked copy."""
    is_stored = round.archive.parent.samefile(store) and round.file == round.archive.name
    if is_stored and not changes_for(overrides, Record.load(round.archive)):
        return round.file
    return str(_unpacked(round, overrides, scratch))


def _unpacked(round: StoredRound, overrides: Overrides, scratch: str | None) -> Path:
    with ExitStack() as undo:
        copy = Path(tempfile.mkdtemp(prefix=_COPY, dir=scratch))
        undo.callback(shutil.rmtree, copy)
        record = unpack(round.archive, copy)
        apply(changes_for(overrides, record), copy)
        write_model_config(copy, RoundConfig.load(copy / CONFIG_FILE), record.handler)
        undo.pop_all()
    return copy


def running_build(description: dict[str, Any]) -> tuple[str, str] | None:
    """The digest and the build id of a round on this machine."""
    folder = _folder_of(description)
    if folder is None:
        return None
    record = Record.load(folder)
    return record.digest, build_id(record, RoundConfig.load(folder / CONFIG_FILE))


def running_record(description: dict[str, Any]) -> Record | None:
    folder = _folder_of(description)
    return Record.load(folder) if folder else None


def _folder_of(description: dict[str, Any]) -> Path | None:
    """A worker runs in its unpacked archive."""
    for worker in _processes(description):
        with suppress(psutil.Error):
            if ((folder := Path(worker.cwd())) / _MANIFEST).is_file():
                return folder
    return None


def _processes(description: dict[str, Any]) -> Iterator[psutil.Process]:
    for worker in description.get("workers", []):
        with suppress(KeyError, ValueError, psutil.Error):
            yield psutil.Process(worker["pid"])


def load(undo: ExitStack, server: Address, name: str, url: str, archive: Path | None) -> None:
    """Register the round and have an answer from it. `undo` takes it away again."""
    if Path(url).is_absolute():
        undo.callback(shutil.rmtree, url, ignore_errors=True)
    undo.callback(server.manage, "DELETE", f"models/{name}")  # TorchServe may keep even a round that did not load
    with blaming_damage(*filter(None, [archive])), _with_logged_cause(server):
        _register(server, name.removesuffix(STAND_IN), url)
    probe(server, name, archive)


def load_stand_in(undo: ExitStack, server: Address, round: StoredRound) -> Callable[[], None]:
    """Prove a new build beside the one that runs. The result puts it in that one's place."""
    copy = _unpacked(round, server.overrides, server.scratch)
    _set_version(copy, round.version + STAND_IN)
    load(undo, server, round.name + STAND_IN, str(copy), round.archive)
    return partial(_take_over, server, round.task, round.version)


def clear_stand_ins(server: Address) -> None:
    """Those of a promotion that was killed. One that is the default had been proved, and its archive installed."""
    for task in server.tasks():
        for version, description in server.loaded(task).items():
            if version.endswith(STAND_IN) and server.default(task) == version:
                _take_over(server, task, version.removesuffix(STAND_IN))
            elif version.endswith(STAND_IN):
                unregister(server, description)


def _take_over(server: Address, task: str, version: str) -> None:
    """If this stops at any point, it can be run again."""
    name, loaded = f"{task}/{version}", server.loaded(task)
    stand_in, old = loaded[version + STAND_IN], loaded.get(version)
    change(server, name, "PUT", f"models/{name}{STAND_IN}/set-default")
    folder = _folder_of(old) if old and _is_private(old) else None
    if folder and folder.suffix == _RETIRED:  # a killed run moved it, and so the path that TorchServe knows is lost
        folder = None
    copy = Path(tempfile.mkdtemp(prefix=_COPY, dir=folder.parent if folder else server.scratch))
    shutil.copytree(stand_in["modelUrl"], copy, copy_function=link_or_copy, dirs_exist_ok=True)
    _set_version(copy, version)
    if old:
        drain(server, name, 30)  # requests that name this round may never let up
    entry = [read_json_object(each / _MANIFEST)["model"]["handler"] for each in (folder or copy, copy)]
    if old and folder and entry[0] == entry[1] and old["batchSize"] >= stand_in["batchSize"]:
        # While a version has no worker it answers 503, and while one loads its requests wait. So stop the last alone.
        _scale(server, name, 1)
        retired = folder.rename(copy.with_suffix(_RETIRED))
        copy.rename(folder)
        _scale(server, name, 0)
        _scale(server, name, stand_in["minWorkers"])
        shutil.rmtree(retired)
    else:  # TorchServe reads those two only when a version is registered
        if old:
            change(server, name, "DELETE", f"models/{name}")
        _register(server, name, str(copy))
        _remove_copy(old)
    change(server, name, "PUT", f"models/{name}/set-default")
    drain(server, name + STAND_IN, 300)
    unregister(server, stand_in)


def drain(server: Address, name: str, seconds: float) -> None:
    """TorchServe does not tell of the requests that a worker holds. But one that holds none does not stir."""
    task, version = name.split("/")
    deadline, before = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        description, now = server.loaded(task)[version], []
        with suppress(psutil.Error):
            now = [(each.num_ctx_switches(), each.cpu_times()) for each in _processes(description)]
        if now == before and not description["jobQueueStatus"]["pendingRequests"]:
            return
        before = now
        time.sleep(_QUIET_SECONDS)


def _register(server: Address, name: str, url: str) -> None:
    """The archive's own count of workers comes before the one given here."""
    change(server, name, "POST", f"models?{urlencode({'url': url, 'initial_workers': 1, 'synchronous': 'true'})}")


def _scale(server: Address, name: str, workers: int) -> None:
    change(server, name, "PUT", f"models/{name}?min_worker={workers}&max_worker={workers}&synchronous=true")


def unregister(server: Address, description: dict[str, Any]) -> None:
    name = f"{description['modelName']}/{description['modelVersion']}"
    change(server, name, "DELETE", f"models/{name}")
    _remove_copy(description)


def remove(server: Address, name: str, description: dict[str, Any]) -> None:
    """As `unregister`, on any backend, for a user who asked for it."""
    status, reply = server.manage("DELETE", f"models/{name}")
    if status == 405:
        raise ServerError(
            f"{server.url} cannot unload {name}: TorchServe without tokens, or a plain one without --enable-model-api, "
            "keeps the rounds that it started with. Start it again without that round."
        )
    if status != 200:
        raise ServerError(f"{server.url} did not unload {name}: {message_of(reply)}")
    if server.store:
        _remove_copy(description)


def _is_private(description: dict[str, Any]) -> bool:
    """Its folder was unpacked by TorchServe or by us. A user may have registered a folder of their own."""
    name = Path(description["modelUrl"]).name
    return name.endswith(".mar") or name.startswith(_COPY)


def _remove_copy(description: dict[str, Any] | None) -> None:
    if description and (path := Path(description["modelUrl"])).is_absolute() and path.name.startswith(_COPY):
        shutil.rmtree(path, ignore_errors=True)


def _set_version(folder: Path, version: str) -> None:
    manifest = read_json_object(folder / _MANIFEST)
    manifest["model"]["modelVersion"] = version
    write_json(folder / _MANIFEST, manifest)


def change(server: Address, name: str, method: str, path: str) -> None:
    """A management call about the round `name`, which must succeed."""
    status, reply = server.manage(method, path)
    if status == 405:
        raise ServerError(
            f"{server.url} cannot load {name}, because a server without tokens loads nothing once it runs "
            "(nor does a plain torchserve without --enable-model-api). Start it with that round too, as in "
            f"`roundserve serve {name.partition('/')[0]} {name}`."
        )
    if status != 200:
        message = message_of(reply)
        with suppress(ValueError, LookupError, TypeError):  # a library's error may have several lines
            message = printable(str(json.loads(reply)["message"]))
        raise ServerError(f"{server.url} did not load {name}: " + message.split(" did not load: ", 1)[-1])


@contextmanager
def _with_logged_cause(server: Address) -> Iterator[None]:
    """TorchServe answers only that the workers did not start."""
    log = Path(server.log) if server.log and Path(server.log).is_file() else None
    start = log.stat().st_size if log else 0
    try:
        yield
    except ServerError as error:
        time.sleep(0.5)  # the traceback follows the answer
        cause = log and first_exception(log.read_bytes()[start:].decode(errors="replace"))
        if cause and cause.partition(": ")[2] not in str(error):
            raise ServerError(f"{error}\n{printable(cause)}\nThe whole log is {log}") from None
        raise
