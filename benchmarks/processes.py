"""Starts, watches and stops the programs under test, and keeps what was built for them."""

import hashlib
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from .client import HOST
from .errors import BenchmarkError

CHECKOUT = Path(__file__).resolve().parent.parent
WORK = CHECKOUT / ".roundserve" / "bench"
# For what does not depend on this checkout's code: the peers, and the reference answers.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "roundserve-bench"
START_LIMIT_SECONDS = 240
_WORKERS = ("model_service_worker.py", ".asgi.worker")

Command = Sequence[str | Path]


def say(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


def digest(parts: Iterable[str | bytes]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def build_once(folder: Path, recipe: str, build: Callable[[], object]) -> Path:
    """Have `build` fill `folder`, unless an earlier run finished it from the same recipe."""
    stamp = folder / ".recipe"
    if not stamp.exists() or stamp.read_text() != recipe:
        say(f"building {folder.parent.name}/{folder.name}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        build()
        stamp.write_text(recipe)
    return folder


def run(command: Command, *, cwd: Path = WORK, env: Mapping[str, str] | None = None) -> None:
    cwd.mkdir(parents=True, exist_ok=True)
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        print(done.stdout[-3000:], file=sys.stderr)
        raise BenchmarkError(_cause(done.stdout))


def free_ports(count: int) -> int:
    """The first of `count` free ports in a row, below the range that outgoing connections draw from."""
    for first in random.sample(range(20_000, 32_000, 10), 50):
        with suppress(OSError):
            for port in range(first, first + count):
                socket.create_server((HOST, port)).close()
            return first
    raise BenchmarkError(f"Found no {count} free ports in a row between 20000 and 32000.")


class Program:
    """A contender's whole process tree. Its output goes to a log under the work folder, or to `ask` if `piped`."""

    def __init__(self, name: str, command: Command, cwd: Path, env: Mapping[str, str], *, piped: bool = False) -> None:
        self.log = WORK / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._launched = time.perf_counter()
        with self.log.open("wb") as log:
            stdin, stdout = (subprocess.PIPE, subprocess.PIPE) if piped else (subprocess.DEVNULL, log)
            environment = {**os.environ, **env}
            self._root = psutil.Popen(command, cwd=cwd, env=environment, stdin=stdin, stdout=stdout, stderr=log)

    def ask(self, message: object) -> Any:
        """Send a line of JSON, and read one."""
        with suppress(BrokenPipeError):
            self._root.stdin.write(json.dumps(message).encode() + b"\n")
            self._root.stdin.flush()
        if not (line := self._root.stdout.readline()):
            self._root.wait()
            raise self._exit_error()
        return json.loads(line)

    def wait_for(self, probe: Callable[[], object]) -> float:
        """Repeat `probe` until it stops failing, and return the seconds since launch."""
        while True:
            try:
                probe()
            except BenchmarkError as error:
                if self._root.poll() is not None:
                    raise self._exit_error() from error
                if time.perf_counter() - self._launched > START_LIMIT_SECONDS:
                    raise BenchmarkError(f"never became ready: {error} ({self._see()})") from error
                time.sleep(0.05)
            else:
                return time.perf_counter() - self._launched

    def settle(self) -> None:
        """Wait until it has finished compiling or loading in the background, so that it slows nobody's turn."""
        for _ in range(150):
            before = self.cpu_seconds()
            time.sleep(0.2)
            if self.cpu_seconds() - before < 0.025:
                return
        say(f"{self.log.stem} keeps using the CPU while idle")

    def cpu_seconds(self) -> float:
        total = 0.0
        for process in _family(self._root):
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    def worker_megabytes(self) -> tuple[float, float]:
        """Resident memory now, and its peak since launch or `forget_peak`."""
        workers = self._workers()
        return _megabytes(workers, "VmRSS:"), _megabytes(workers, "VmHWM:")

    def forget_peak(self) -> None:
        for process in self._workers():
            Path(f"/proc/{process.pid}/clear_refs").write_text("5")

    def close(self) -> None:
        family = _family(self._root)
        with suppress(psutil.Error):
            self._root.terminate()
            self._root.wait(20)
        # TorchServe's own launcher dies on SIGTERM and leaves the JVM and its workers behind.
        for process in family:
            with suppress(psutil.Error):
                process.kill()

    def _workers(self) -> set[psutil.Process]:
        """The processes that hold the model: a host's workers and their children, or else the whole tree."""
        family = _family(self._root)
        return {member for process in family if _is_worker(process) for member in _family(process)} or set(family)

    def _exit_error(self) -> BenchmarkError:
        return BenchmarkError(f"exited: {_cause(self.log.read_text(errors='replace'))} ({self._see()})")

    def _see(self) -> str:
        return f"see {self.log.relative_to(CHECKOUT)}"


def _cause(output: str) -> str:
    """The last exception that a program printed, or else its last line."""
    lines = re.findall(r"^(?:[\w.]+Error|roundserve): .*", output, re.MULTILINE) or output.strip().splitlines() or [""]
    return str(lines[-1][:300])


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _is_worker(process: psutil.Process) -> bool:
    try:
        return any(argument.endswith(_WORKERS) for argument in process.cmdline())
    except psutil.Error:
        return False


def _megabytes(processes: Iterable[psutil.Process], field: str) -> float:
    """Read from the kernel's own high-water mark, which cannot miss a spike as sampling would."""
    kibibytes = 0
    for process in processes:
        with suppress(OSError):
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            kibibytes += sum(int(line.split()[1]) for line in lines if line.startswith(field))
    return kibibytes * 1024 / 1e6
