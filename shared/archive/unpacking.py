"""Unpacking an archive without trusting its contents."""

import tempfile
import zipfile
from pathlib import Path, PurePosixPath

from ..errors import ArchiveError
from ..files import ZIP_ERRORS, writing
from .record import Record

_STORED = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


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


def scratch_directory() -> tempfile.TemporaryDirectory[str]:
    """A private folder to unpack into. Its name is short because TorchServe puts sockets there."""
    return tempfile.TemporaryDirectory(prefix="rs-")
