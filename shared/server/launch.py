"""What starting a server involves on any host: free ports, a real answer from each round, the Ready line."""

import json
import os
import re
import shlex
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from ..archive.record import Record
from ..client import message_of
from ..errors import ConfigError, ServerError
from ..files import write_atomically, write_json
from ..project.address import ADDRESS_FILE, LOG_FILE, Address
from ..project.project import Project
from ..project.properties import STORE_DEFAULTS, listeners, read_properties, store_properties
from ..project.store import Home, StoredRound
from ..schema import whole_number
from ..service.recording import Recording, probe_body
from ..terminal import say
from . import leftovers
from .overrides import Overrides

_HEADER_FILE = "authorization"
_EXCEPTION = re.compile(r"(?:^|\] )(?:Caused by: )?(?:\w+\.)*(\w*(?:Error|Exception|MissingExtra): .*)", re.MULTILINE)
_OF_THE_FRONT = {"default_response_timeout": "120", "max_bytes_in_flight": str(2**28)}
ANY_ROUND_TAKES_ONE = ("It is a good day", {"context": "It is a good day", "hypothesis": "Is it?"})


@dataclass(frozen=True)
class Launch:
    home: Home
    properties: dict[str, str]
    auth: bool
    overrides: Overrides
    directory: Path
    """This server's log, and while it runs, its address and tokens."""
    recording: Recording | None = None
    examples: str | None = field(default=None, repr=False)
    """Where traffic is stored, if not in the usual place. It may hold a password."""

    @classmethod
    def plan(cls, home: Home, port: int | None, overrides: Overrides, *, auth: bool) -> Self:
        properties = read_properties(home, port) if isinstance(home, Project) else store_properties(home.archives, port)
        directory = home.state / f"server-{listeners(properties)[0][1]}"
        launch = cls(home, properties, auth, overrides, directory)
        if leftovers.clear_dead(home.state):
            say("Cleared the processes and files that a killed server had left")
        launch.check_ports()  # before a build that may take minutes
        try:
            launch.directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            advice = "" if isinstance(home, Project) else "; set XDG_STATE_HOME to a writable folder"
            raise ConfigError(f"there is no folder for the server's log and address ({error}){advice}") from None
        for name in (ADDRESS_FILE, _HEADER_FILE):  # of a killed server, since the ports are free
            (directory / name).unlink(missing_ok=True)
        return launch

    @property
    def log(self) -> Path:
        return self.directory / LOG_FILE

    def number(self, key: str) -> int:
        """A setting of config.properties that FastAPI and Ray read."""
        return whole_number(
            self.properties.get(key, (STORE_DEFAULTS | _OF_THE_FRONT)[key]), f"{key} in config.properties"
        )

    def check_ports(self) -> None:
        for host, port in listeners(self.properties):
            try:
                socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
            except OSError as error:
                cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
                raise ServerError(
                    f"cannot listen on {host} port {port}: {cause}. Stop what uses it, or pick others with --port."
                ) from None


def probe(address: Address, name: str, archive: Path | None) -> None:
    """Raise unless the round answers a real request. A health check says nothing about a model."""
    ask = partial(address.post, f"predictions/{name}")
    if archive:
        record = Record.load(archive)
        check_answer(record, *ask(probe_body(record)))
        return
    status, reply = min(map(ask, ANY_ROUND_TAKES_ONE), key=lambda answer: (answer[0] != 200, answer[0] == 422))
    if status not in (200, 422):
        raise ServerError(f"{name} answered its first request with {status}: {message_of(reply)}")


def probe_all(address: Address, rounds: Sequence[StoredRound]) -> None:
    for each in rounds:
        probe(address, each.name, each.archive)


def check_answer(record: Record, status: int, reply: bytes) -> None:
    """A hand-written handler may want other fields than the example has; saying so is an answer too."""
    if status != 200 and not (status == 422 and record.handler == "hand-written"):
        advice = ". Its limits must allow the mode's example request" * (status == 413)
        raise ServerError(f"{record.name} answered its first request with {status}: {message_of(reply)}{advice}")


def first_exception(log: str) -> str | None:
    """The first is the true one; TorchServe's fallbacks raise misleading ones after it."""
    exception = _EXCEPTION.search(log)
    return exception[1] if exception else None


@contextmanager
def announce(
    launch: Launch, address: Address, rounds: Sequence[StoredRound], playground: str | None = None
) -> Iterator[None]:
    """Tell the user, and the other commands, where the server is."""
    address_file, header_file = launch.directory / ADDRESS_FILE, launch.directory / _HEADER_FILE
    try:
        whole = replace(address, pid=os.getpid(), store=str(launch.home.archives), overrides=launch.overrides)
        whole = replace(whole, is_recording=bool(launch.recording))
        write_json(address_file, asdict(whole), private=True)
        shown = next((each for each in rounds if each.task == "sentiment"), rounds[0])
        curl = ["curl", f"{address.url}/predictions/{shown.task}", "-H", "Content-Type: application/json"]
        if address.token:
            # curl reads the header from a file, so the token is in no log and in no process's arguments.
            write_atomically(header_file, f"Authorization: Bearer {address.token}\n", private=True)
            curl += ["-H", f"@{header_file}"]
        curl += ["-d", json.dumps(Record.load(shown.archive).interface.example)]
        print(f"Ready: {', '.join(each.name for each in rounds)} on {address.url}")
        print(f"\n  {shlex.join(curl)}\n")
        if playground:
            print(f"Playground: {playground}")
        print(f"Log: {launch.log}. Ctrl-C stops the server.", flush=True)
        yield
    finally:
        address_file.unlink(missing_ok=True)
        header_file.unlink(missing_ok=True)
