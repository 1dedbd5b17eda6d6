"""Where a running server is, and how to call it."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import psutil

from .. import schema
from ..client import base_url, call, parse_reply
from ..errors import ConfigError, ServerError
from ..files import read_json_object
from ..terminal import say
from .project import Project
from .properties import parse_properties, read_properties
from .store import Home, Store, state_root
from .trials import Trial

ADDRESS_FILE = "server.json"
LOG_FILE = "server.log"
KEY_FILE = "key_file.json"


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(default=None, repr=False)
    management_url: str | None = None
    management_token: str | None = field(default=None, repr=False)
    metrics_url: str | None = None
    pid: int | None = None
    """Of ``roundserve serve``, if that started the server."""
    log: str | None = None
    store: str | None = None
    """The folder of its archives."""
    scratch: str | None = None
    """Where TorchServe's unpacked rounds go. It is deleted when the server stops."""
    overrides: dict[str, int] = field(default_factory=dict)
    is_recording: bool = False

    @classmethod
    def find(cls, where: str | Path | None = None) -> Self:
        """The server at a URL, or else the newest of a store, of this project, or outside a project, of any store."""
        if where and isinstance(where, str):
            return cls(base_url(where), os.environ.get("ROUNDSERVE_TOKEN"))
        try:
            home = Store.at(Path(where)) if where else Project.find()
        except ConfigError:
            if where or not (found := cls.of_stores()):
                raise
            return found[0]
        if found := cls.running(home):
            return found[0]
        if isinstance(home, Store):
            raise ServerError(f"no server of {home.archives} is running; start one with `roundserve serve --store`")
        guess = cls.of_torchserve(read_properties(home), home.root)
        say(f"No server of this project is running. Trying {guess.url}, from its config.properties, instead.")
        return guess

    @classmethod
    def running(cls, home: Home) -> list[Self]:
        """Its servers. They are known by their processes: another project's may have the same port."""
        return list(cls.announced(home)) or list(cls._plain_torchserves(home))

    @classmethod
    def announced(cls, home: Home) -> Iterator[Self]:
        """The live servers that ``roundserve serve`` started on these archives, newest first."""
        return cls._live({Store(home.archives).state, home.state})

    @classmethod
    def of_stores(cls) -> list[Self]:
        """This user's live servers of any store, newest first."""
        return list(cls._live(state_root().glob("store-*") if os.access(state_root(), os.R_OK) else ()))

    @classmethod
    def _live(cls, states: Iterable[Path]) -> Iterator[Self]:
        paths = [path for state in states if os.access(state, os.R_OK) for path in state.glob(f"*/{ADDRESS_FILE}")]
        for path in sorted(paths, key=os.path.getmtime, reverse=True):
            address = schema.read(cls, read_json_object(path))
            if address.pid and _is_alive(address.pid):
                yield replace(address, log=str(path.with_name(LOG_FILE)))

    @classmethod
    def _plain_torchserves(cls, home: Home) -> Iterator[Self]:
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError, KeyError):
                if "org.pytorch.serve.ModelServer" in (words := process.cmdline()):
                    options, directory = dict(pairwise(words)), Path(process.cwd())
                    if home.archives.samefile(directory / options["-s"]):
                        yield cls.of_torchserve(parse_properties(directory / options["-f"]), directory)

    @classmethod
    def of_torchserve(cls, properties: dict[str, str], working_directory: Path) -> Self:
        """TorchServe leaves its tokens in the directory that it was started from."""
        path = working_directory / KEY_FILE
        keys = read_json_object(path) if path.is_file() else {}
        url, management_url, metrics_url = (
            properties[f"{name}_address"].replace("//0.0.0.0", "//127.0.0.1")
            for name in ("inference", "management", "metrics")
        )
        token, management_token = (keys.get(name, {}).get("key") for name in ("inference", "management"))
        return cls(url, token, management_url, management_token, metrics_url)

    def post(self, path: str, body: Any, timeout: float = 600) -> tuple[int, bytes]:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        return call("POST", f"{self.url}/{quote(path)}", self.token, content, timeout)

    def manage(self, method: str, path: str, timeout: float = 1200, body: bytes | None = None) -> tuple[int, bytes]:
        """Call the management API. `path` may carry a query."""
        return call(method, f"{self.management_url}/{path}", self.management_token, body, timeout)

    def loaded(self, task: str) -> dict[str, Any]:
        """The server's description of each round of the task that it has, by version."""
        return {each["modelVersion"]: each for each in self.described(f"models/{task}/all") or ()}

    def default(self, task: str) -> str:
        """The version that answers for a task that the server has."""
        return str(self.described(f"models/{task}")[0]["modelVersion"])

    def tasks(self) -> list[str]:
        """Those that a TorchServe has."""
        listed = parse_reply(str(self.management_url), *self.manage("GET", "models?limit=10000", timeout=60))
        return [each["modelName"] for each in listed["models"]]

    def stored(self) -> list[dict[str, Any]] | None:
        """`Store.describe` of the server's own store. TorchServe does not tell."""
        rows: list[dict[str, Any]] | None = self.described("store")
        return rows

    def trials(self) -> dict[str, Trial] | None:
        """Those that it runs, by task. None if it can run none, as TorchServe cannot."""
        rows = self.described("trials")
        return None if rows is None else {row["task"]: schema.read(Trial, row) for row in rows}

    def described(self, path: str) -> Any:
        """None if the server has no such route."""
        status, reply = self.manage("GET", path, timeout=60)
        return None if status in (404, 405) else parse_reply(str(self.management_url), status, reply)

    def ask(self, route: str, round_name: str, body: Any) -> Any:
        """The parsed reply, or a ServerError with the server's own message."""
        status, reply = self.post(f"{route}/{round_name}", body)
        if status == 404:
            raise ServerError(f"{self.url} does not serve {round_name}; start it with `roundserve serve {round_name}`")
        return parse_reply(round_name, status, reply)


def _is_alive(pid: int) -> bool:
    """A killed process is listed until its parent has asked for its exit status."""
    try:
        return bool(psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return psutil.pid_exists(pid)
