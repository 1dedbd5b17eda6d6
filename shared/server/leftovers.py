"""Clearing the processes and folders of a `serve` that was killed.

Each launch holds a lock on a ledger, and all that it starts inherits the ledger's name in a variable. The kernel frees
the lock however the launcher ends. A watchdog, which is this module, waits for that, and the next start looks too.
Its folders are scratch folders, whose locks are freed with it.
"""

import fcntl
import os
import secrets
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

_VARIABLE = "ROUNDSERVE_LAUNCH"
_PREFIX = "launch-"
_GRACE_SECONDS = 3


@contextmanager
def watched(directory: Path) -> Iterator[None]:
    """What is started within the block dies with this process."""
    ledger = directory / f"{_PREFIX}{secrets.token_hex(8)}"
    with (draft := ledger.with_name(f".{ledger.name}")).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(_identity(draft), file=file, flush=True)
        draft.replace(ledger)
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), _VARIABLE: ""}
        nowhere = subprocess.DEVNULL
        command = [sys.executable, "-P", "-m", __name__, str(ledger)]
        try:
            if os.getpid() != 1:  # a container ends with its first process
                subprocess.call(command, env=environment, stdin=nowhere, stdout=nowhere, stderr=nowhere, cwd="/")
            os.environ[_VARIABLE] = str(ledger)
            yield
        finally:
            os.environ.pop(_VARIABLE, None)
            ledger.unlink(missing_ok=True)


def clear_dead(state: Path) -> bool:
    """Whether some launch of this project or store had left anything."""
    ledgers = list(state.glob(f"*/{_PREFIX}*")) if os.access(state, os.R_OK) else []
    return sum(_clear(ledger, fcntl.LOCK_NB) for ledger in ledgers) > 0


def _clear(ledger: Path, flags: int = 0) -> bool:
    with suppress(OSError), ledger.open() as file:
        if file.readline().strip() != _identity(ledger):  # a copy of a project has the ledger of a live server
            return False
        fcntl.flock(file, fcntl.LOCK_SH | flags)
        if not ledger.exists():  # its launcher stopped in good order
            return False
        for process in (family := _started_by(ledger)):
            with suppress(psutil.Error):
                process.terminate()
        psutil.wait_procs(family, _GRACE_SECONDS)
        for process in (family := _started_by(ledger)):
            with suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(family, _GRACE_SECONDS)
        from ..archive.unpacking import clear_dead_scratch  # only now, so that a watchdog that waits is small

        clear_dead_scratch()
        clear_dead_scratch(ledger.parent)
        ledger.unlink(missing_ok=True)
        return True
    return False


def _identity(ledger: Path) -> str:
    return f"{os.geteuid()} {ledger.stat().st_ino}"


def _started_by(ledger: Path) -> list[psutil.Process]:
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(_VARIABLE) == str(ledger):
                found.append(process)
    return found


if __name__ == "__main__" and not os.fork():  # so that it is in no family that a supervisor kills or measures
    os.setsid()
    _clear(Path(sys.argv[1]))
