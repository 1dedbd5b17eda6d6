"""Starts, watches and stops the programs under test, and keeps what was built for them."""

import hashlib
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

import psutil

from .client import HOST
from .errors import BenchmarkError

CHECKOUT = Path(__file__).resolve().parent.parent
WORK = CHECKOUT / ".roundserve" / "bench"
START_LIMIT_SECONDS = 240

Command = Sequence[str | Path]


def say(message: str) -> None:
    print(f"{time.strftime('%H:%M:%S')} {message}", file=sys.stderr, flush=True)


def digest(parts: Iterable[str | bytes]) -> str:
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:16]


def build_once(folder: Path, recipe: str, build: Callable[[], object]) -> Path:
    """Have `build` fill `folder`, unless an earlier run finished it from the same recipe."""
    stamp = folder / ".recipe"
    if not stamp.exists() or stamp.read_text() != recipe:
        say(f"building {folder.relative_to(WORK)}")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        build()
        stamp.write_text(recipe)
    return folder


def run(command: Command, *, cwd: Path = WORK, env: Mapping[str, str] | None = None) -> None:
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(
        command, cwd=cwd, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        print(done.stdout, file=sys.stderr)
        raise BenchmarkError(f"{Path(command[0]).name} failed: {_cause(done.stdout)}")


def free_ports(count: int) -> int:
    """The first of `count` free ports in a row, below the range that outgoing connections draw from."""
    for first in random.sample(range(20_000, 32_000, 10), 50):
        with suppress(OSError):
            for port in range(first, first + count):
                socket.create_server((HOST, port)).close()
            return first
    raise BenchmarkError(f"Found no {count} free ports in a row between 20000 and 32000.")


class Server:
    """A server's whole process tree. Its output goes to a log under the work folder."""

    def __init__(self, name: str, command: Command, port: int, cwd: Path, env: Mapping[str, str]) -> None:
        self.port = port
        self.log = WORK / "logs" / f"{name}.log"
        self.log.parent.mkdir(parents=True, exist_ok=True)
        self._launched = time.perf_counter()
        with self.log.open("wb") as log:
            self._root = psutil.Popen(
                command, cwd=cwd, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def wait_for(self, probe: Callable[[], object]) -> float:
        """Repeat `probe` until it stops failing, and return the seconds since launch."""
        while True:
            try:
                probe()
            except BenchmarkError as error:
                if self._root.poll() is not None:
                    cause = _cause(self.log.read_text(errors="replace"))
                    raise BenchmarkError(f"exited at start-up: {cause} ({self._see()})") from error
                if time.perf_counter() - self._launched > START_LIMIT_SECONDS:
                    raise BenchmarkError(f"never became ready: {error} ({self._see()})") from error
                time.sleep(0.05)
            else:
                return time.perf_counter() - self._launched

    def cpu_seconds(self) -> float:
        total = 0.0
        for process in _family(self._root):
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:2])
        return total

    def worker_megabytes(self) -> tuple[float, float]:
        """Resident memory now, and its peak since launch, of the processes that hold the model.

        Under TorchServe those are the workers and their children, not the JVM; otherwise the whole tree.
        """
        family = _family(self._root)
        workers = [member for process in family if _is_worker(process) for member in _family(process)]
        counted = set(workers or family)
        return _megabytes(counted, "VmRSS:"), _megabytes(counted, "VmHWM:")

    def stop(self) -> None:
        family = _family(self._root)
        with suppress(psutil.Error):
            self._root.terminate()
            self._root.wait(20)
        # TorchServe's own launcher dies on SIGTERM and leaves the JVM and its workers behind.
        for process in family:
            with suppress(psutil.Error):
                process.kill()

    def _see(self) -> str:
        return f"see {self.log.relative_to(CHECKOUT)}"


def _cause(output: str) -> str:
    """The last exception that a program printed, or else its last line."""
    lines = re.findall(r"^[\w.]+Error: .*", output, re.MULTILINE) or output.strip().splitlines() or [""]
    return str(lines[-1][:300])


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _is_worker(process: psutil.Process) -> bool:
    try:
        return any(argument.endswith("model_service_worker.py") for argument in process.cmdline())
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
