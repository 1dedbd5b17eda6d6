"""The launcher's side of the recorder: its socket, and a process that is started again if it dies."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Self

from ...archive.unpacking import scratch_directory
from ...examples import URL_VARIABLE, location_of
from ...project.trials import in_words
from ...service.recording import GATHER_SECONDS, VARIABLE
from ..launch import Launch

_STOP_SECONDS = 20
_RESTART_SECONDS = 1


def what_is_stored(retention: int) -> str:
    return f"The text of requests, and the replies, are kept in the store of examples for {in_words(retention)}."


class Recorder:
    """It starts with a server that records, or else with the first shadow."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self.recording = launch, launch.recording
        self._keeper = Thread(target=self._keep, name="recorder", daemon=True)
        self._process: subprocess.Popen[bytes] | None = None
        self._starting, self._stopping = Lock(), Event()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.socket = str(Path(stack.enter_context(scratch_directory()), "recorder"))  # in a private folder
            self._listener = stack.enter_context(socket.socket(socket.AF_UNIX))
            if self.recording:
                self.start()
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        """It ends once it has written what it was given."""
        with self._resources:
            with self._starting:
                self._stopping.set()
            if (process := self._process) and process.stdin:
                process.stdin.close()
                self._keeper.join(_STOP_SECONDS)
                process.kill()
                self._keeper.join()

    @property
    def variables(self) -> dict[str, str]:
        """For workers that hand exchanges over themselves."""
        return {VARIABLE: json.dumps({"socket": self.socket, **asdict(self.recording)}) if self.recording else ""}

    def start(self) -> None:
        if self._keeper.ident is None:
            self._listener.bind(self.socket)
            self._listener.listen()
            self._keeper.start()

    def hurry(self) -> None:
        """Have such workers hand over what they have gathered, and from now on gather nothing."""
        if self._process and self._process.stdin:
            with suppress(OSError):
                self._process.stdin.write(b"\n")
            time.sleep(2 * GATHER_SECONDS)

    def _keep(self) -> None:
        variables = {URL_VARIABLE: location_of(self._launch.home, self._launch.examples)}
        while True:
            with self._starting, self._launch.log.open("ab") as log:
                if self._stopping.is_set():
                    return
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", f"{__package__}.writer", str(self._listener.fileno())],
                    bufsize=0,
                    env={**os.environ, **variables, "PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[self._listener.fileno()],
                    start_new_session=True,  # Ctrl-C is for the launcher, which has more to hand over
                )
            self._process.wait()
            self._stopping.wait(_RESTART_SECONDS)
