"""Unpacking an archive without trusting its contents."""

import os
import shutil
import socket
import sys
import tempfile
import time
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from ..errors import ArchiveError, ServerError
from ..files import ZIP_ERRORS, writing
from .record import Record

_STORED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_UNCLAIMED_SECONDS = 60
"""How long an empty scratch folder is taken to be one that its maker is about to lock."""


def check_paths(path: Path) -> None:
    """Refuse an archive with a member that would land outside its folder."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            member = PurePosixPath(name.replace("\\", "/"))
            if member.is_absolute() or ".." in member.parts:
                raise ArchiveError(f"{path} holds the path {name!r}, which leaves the archive's folder")


def unpack(path: Path, directory: Path) -> Record:
    """Unpack a ``.mar`` file, and refuse it unless it is as it was built."""
    record = Record.load(path)
    check_paths(path)
    try:
        with writing(directory), zipfile.ZipFile(path) as archive:
            if any(each.header_offset < 0 or each.compress_type not in _STORED for each in archive.infolist()):
                raise zipfile.BadZipFile("its table of contents is wrong")
            archive.extractall(directory)
    except ZIP_ERRORS as error:
        raise ArchiveError(f"{path} is damaged ({error}); {record.advice}") from None
    record.check_files(directory)
    return record


@contextmanager
def blaming_damage(*archives: Path) -> Iterator[None]:
    """Around a server that unpacks these itself. If it fails and one is damaged, the error says how to mend that."""
    try:
        yield
    except ServerError:
        for path in archives:
            with suppress(OSError), scratch_directory() as scratch:
                unpack(path, Path(scratch))
        raise


def scratch_directory(parent: Path | None = None) -> tempfile.TemporaryDirectory[str]:
    """A private folder to unpack into, hidden if it has a `parent`. Making one clears those that dead processes left.

    Its process holds a lock on it, which the system drops however that process ends. Only folders with this prefix are
    cleared: earlier releases lock none, and on a network disk one host does not see another's lock on a folder.
    The name is short because TorchServe puts sockets there.
    """
    clear_dead_scratch(parent)
    scratch = tempfile.TemporaryDirectory(prefix=_prefix(parent), dir=parent)
    with suppress(OSError):  # where folders cannot be locked, none is cleared either
        weakref.finalize(scratch, os.close, _locked(Path(scratch.name)))
    return scratch


def clear_dead_scratch(parent: Path | None = None) -> None:
    for folder in (parent or Path(tempfile.gettempdir())).glob(f"{_prefix(parent)}{'?' * 8}"):
        with suppress(OSError):
            _clear_if_dead(folder)


def _prefix(parent: Path | None) -> str:
    return f"{'.' * bool(parent)}rs-{zlib.crc32(socket.gethostname().encode()) % 2**16:04x}-"


def _clear_if_dead(folder: Path) -> None:
    found = folder.lstat()
    if not any(folder.iterdir()) and time.time() - found.st_mtime < _UNCLAIMED_SECONDS:
        return
    descriptor = _locked(folder)
    try:
        if found.st_uid == os.getuid():
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(descriptor)


def _locked(folder: Path) -> int:
    """A descriptor that holds the folder's lock. Raises `OSError` if another does."""
    if sys.platform == "win32":
        raise OSError("Windows has no locks on folders")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
