"""An output file that a later run can finish.

Beside it lies a progress file, which says what is being scored and how many bytes of the output are whole. A batch
reaches the disk before the progress file counts it, so after a kill or a full disk the output is cut back to there.
A format that cannot be added to is staged: the results gather in a partial file, from which it is written at the end.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ... import schema
from ...errors import ConfigError, DataError
from ...files import read_json_object, write_atomically
from .breakdown import Breakdown
from .locking import sole_writer
from .tally import Tally

PROGRESS_FORMAT = 1
_START_AGAIN = "pass --overwrite to start it again, or choose another --out"


class ResumableFile:
    def __init__(self, path: Path, identity: Mapping[str, str], breakdown: Breakdown, *, staged: bool) -> None:
        """`identity` has all that decides the output, keyed by words that complete "... changed"."""
        self.tally, self.breakdown = Tally(), breakdown
        """The breakdown is behind the tally if the run that stopped was asked for another, or kept none."""
        self._path, self._progress, self._identity = path, _progress_path(path), dict(identity)
        self.growing = path.with_name(f"{path.name}.partial") if staged else path
        self._size, self._digest = 0, hashlib.sha256()

    def resume(self) -> None:
        try:
            state = read_json_object(self._progress)
            schema.check_format(state, PROGRESS_FORMAT)
            changed = [key for key, value in self._identity.items() if state["identity"][key] != value]
            self.tally, self._size, digest = Tally.from_state(state["tally"]), int(state["bytes"]), state["sha256"]
            self.breakdown.restore(state.get("breakdown"))
        except (ConfigError, KeyError, TypeError, ValueError) as error:
            raise DataError(f"{self._progress} cannot be read ({error}); {_START_AGAIN}") from None
        if changed:
            raise DataError(f"{self._path} is unfinished, and {' and '.join(changed)} changed since; {_START_AGAIN}")
        if self._path != self.growing and self._path.exists():
            raise DataError(
                f"{self._path} is unfinished, and another file has its name; move that away, or {_START_AGAIN}"
            )
        with self.growing.open("rb") as file:
            while chunk := file.read(min(2**20, self._size - file.tell())):
                self._digest.update(chunk)
        if self._digest.hexdigest() != digest:
            raise DataError(f"{self._path} is unfinished, and was edited since; {_START_AGAIN}")
        os.truncate(self.growing, self._size)

    def start(self) -> None:
        self._path.unlink(missing_ok=True)
        self.growing.unlink(missing_ok=True)
        self._save()  # first, so that there is never an output of ours with no progress file

    def append(self, data: bytes) -> None:
        """Add the lines of the rows that `tally` has gained."""
        with self._writing():
            with self.growing.open("ab") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            self._size += len(data)
            self._digest.update(data)
            self._save()

    def finish_with(self, write: Callable[[Path], None]) -> None:
        """Make a staged file, whole or not at all."""
        draft = self._path.with_name(f".{self._path.name}.draft")
        try:
            with self._writing():
                write(draft)
                with draft.open("rb") as file:
                    os.fsync(file.fileno())
                draft.replace(self._path)
        finally:
            draft.unlink(missing_ok=True)
        self.growing.unlink()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DataError(
                f"cannot write {self._path}: {error.strerror}. Fix that, and the same command goes on from here"
            ) from None

    def _save(self) -> None:
        state: dict[str, Any] = {"format": PROGRESS_FORMAT, "identity": self._identity, "tally": self.tally.state()}
        if self.breakdown.rows == self.tally.rows:
            state["breakdown"] = self.breakdown.state()
        write_atomically(self._progress, json.dumps(state | {"bytes": self._size, "sha256": self._digest.hexdigest()}))


def refuse_finished(path: Path, *, overwrite: bool) -> None:
    if path.is_file() and path.stat().st_size and not (overwrite or _progress_path(path).exists()):
        raise DataError(f"{path} exists; pass --overwrite to replace it, or choose another --out")


@contextmanager
def resumable(
    path: Path, identity: Mapping[str, str], breakdown: Breakdown, *, overwrite: bool, staged: bool
) -> Iterator[ResumableFile]:
    """The file is finished if the block ends without an error."""
    with sole_writer(path):
        refuse_finished(path, overwrite=overwrite)
        file = ResumableFile(path, identity, breakdown, staged=staged)
        if (path.exists() or file.growing.exists()) and _progress_path(path).exists() and not overwrite:
            file.resume()
        else:
            file.start()
        yield file
        _progress_path(path).unlink()


def _progress_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.progress")
