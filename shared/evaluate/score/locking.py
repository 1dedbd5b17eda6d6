"""One writer for an output, with no lock file left beside it afterwards."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...errors import DataError


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Not filelock's work: a lock whose file is deleted must be checked against the name once it is held.

    Else a run that opened the file just before the last one deleted it would lock a file that no one else can find.
    """
    lock = path.with_name(f".{path.name}.lock")
    while True:
        with lock.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise DataError(f"another roundserve is writing {path}; wait for it, or choose another --out") from None
            if _is_named(file.fileno(), lock):
                try:
                    yield
                finally:
                    lock.unlink(missing_ok=True)
                return


def _is_named(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
