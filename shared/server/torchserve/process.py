"""Runs TorchServe in the foreground, and tells the truth about whether it started.

TorchServe itself reports Healthy, and exits 0, when a model fails to load or a port is taken.
"""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil

from ...archive.unpacking import blaming_damage, check_paths, scratch_directory
from ...errors import ServerError
from ...keys import key_files
from ...project.address import Address
from ...project.properties import write_properties
from ...project.store import StoredRound
from ...terminal import working
from ..launch import Launch, first_exception, probe_all
from ..traffic.recorder import Recorder
from .java import java_home
from .limits import remark_on_limits
from .rounds import model_url
from .worker_ports import with_worker_ports

_START_SECONDS = 600
_STOP_SECONDS = 10
_FAILED = re.compile(
    r"\[W-[0-9]+-(?P<task>\S+)_(?P<version>r[0-9]+)(-std...)?\] (Backend worker (process died|error)|Load model failed)"
    r"|Failed to load model:? (?P<archive>\S+\.mar|/\S+)"
)


class TorchServe:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._java_home = java_home()

    @contextmanager
    def running(self, rounds: Sequence[StoredRound]) -> Iterator[Address]:
        """Enter once every round has answered; on leaving, no process of the server is left."""
        for each in rounds:
            check_paths(each.archive)
        self._launch.check_ports()
        remark_on_limits(self._launch, rounds)
        self._launch.log.write_bytes(b"")  # and from here on appended to, as the recorder does
        # Two servers would clash on TorchServe's pid file, sockets and tokens, so each gets its own folder.
        with (
            scratch_directory() as scratch,
            Recorder(self._launch) as recorder,
            with_worker_ports(self._launch.properties) as properties,
            ThreadPoolExecutor(1) as prober,
        ):
            self._start(Path(scratch), properties, rounds, recorder.variables)
            try:
                with (
                    working(f"Starting TorchServe with {', '.join(each.name for each in rounds)}"),
                    blaming_damage(*(each.archive for each in rounds)),
                ):
                    address = self._await_listening(Path(scratch))
                    probes = prober.submit(probe_all, address, rounds)
                    while not probes.done():
                        self._check_health()
                    self._check_health()
                    probes.result()
                yield address
            finally:
                self._stop(recorder)

    def wait(self) -> None:
        self._process.wait()
        raise ServerError(f"TorchServe stopped by itself; see {self._launch.log}")

    def _start(
        self, scratch: Path, properties: dict[str, str], rounds: Sequence[StoredRound], variables: dict[str, str]
    ) -> None:
        models = [model_url(each, self._launch.home.archives, self._launch.overrides, str(scratch)) for each in rounds]
        write_properties(scratch / "config.properties", properties, models)
        command = [sys.executable, "-m", "ts.model_server", "--start", "--foreground", "--ncs"]
        command += ["--model-store", str(self._launch.home.archives), "--ts-config", "config.properties"]
        # `promote` loads rounds through the model API. That API runs code from any local folder, so it needs a token.
        command += ["--enable-model-api"] if self._launch.auth else ["--disable-token-auth"]
        # PYTHONPATH would come before the archive, and could shadow its copy of `shared`.
        environment = {
            name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "TS_CONFIG_FILE")
        }
        environment |= {"JAVA_HOME": str(self._java_home), "TMPDIR": str(scratch), "TEMP": str(scratch)}
        environment |= variables | key_files()  # workers run in other directories
        self._deadline = time.monotonic() + _START_SECONDS
        with self._launch.log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=scratch,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await_listening(self, scratch: Path) -> Address:
        while "Model server started" not in self._launch.log.read_text(errors="replace"):
            self._check_health()
        return replace(Address.of_torchserve(self._launch.properties, scratch), scratch=str(scratch))

    def _check_health(self) -> None:
        time.sleep(0.1)
        failure = _FAILED.search(self._launch.log.read_text(errors="replace"))
        if failure and failure["archive"]:
            raise self._failure(f"{failure['archive']} did not load")
        if failure:
            raise self._failure(f"{failure['task']}/{failure['version']} did not load")
        if self._process.poll() is not None:
            raise self._failure("TorchServe did not start")
        if time.monotonic() > self._deadline:
            raise self._failure(f"TorchServe was not ready after {_START_SECONDS} seconds")

    def _failure(self, what: str) -> ServerError:
        time.sleep(0.5)  # the traceback follows the line that reports the failure
        log = self._launch.log.read_text(errors="replace")
        cause = first_exception(log) or " ".join(log.splitlines()[-3:])
        return ServerError(f"{what}: {cause}\nThe whole log is {self._launch.log}")

    def _stop(self, recorder: Recorder) -> None:
        """Signal the JVM itself: the launcher does not pass signals on."""
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)  # an impatient second Ctrl-C must not leave workers behind
        recorder.hurry()  # the JVM kills its workers, with whatever they still hold
        family: list[psutil.Process] = []
        with suppress(psutil.Error):
            launcher = psutil.Process(self._process.pid)
            family = launcher.children(recursive=True)
            for jvm in launcher.children():
                jvm.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        psutil.wait_procs(family, timeout=2)
