"""An archive's record of itself, and opening an archive without trusting its contents."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Literal, Self, TypeAlias

from . import schema
from .errors import ArchiveError, ConfigError
from .files import read_json_object, sha256_of, write_json
from .spec import ModelSpec

RECORD_FILE = "roundserve.json"
ARCHIVE_FORMAT = 2
MAIN_PART = "."
"""A round's one model lies at the archive's root, where hand-written handlers look for it."""

HandlerKind: TypeAlias = Literal["standard", "overriding", "hand-written"]


@dataclass(frozen=True)
class Record:
    format: int
    task: str
    round_id: int
    mode: str
    digest: str
    """Covers all that decides an answer: weights, tokenizers and configuration. Replies carry it."""
    handler: HandlerKind
    models: dict[str, ModelSpec]
    """By the folder that each lies in."""
    libraries: dict[str, str]
    built_from: dict[str, str]
    """A stamp of the sizes and times of each local input, which saves reading one that has not been touched."""
    files: dict[str, str]
    """The SHA-256 of every other file, code included."""

    @property
    def name(self) -> str:
        return f"{self.task}/r{self.round_id}"

    @property
    def mend(self) -> str:
        return f"copy it again, or delete it and run `roundserve build {self.name}`"

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the record of a ``.mar`` file, or of the folder that one was unpacked to."""
        try:
            if path.is_dir():
                return cls._from_json(read_json_object(path / RECORD_FILE))
            with zipfile.ZipFile(path) as archive:
                return cls._from_json(json.loads(archive.read(RECORD_FILE)))
        except (OSError, KeyError, ValueError, zipfile.BadZipFile, ConfigError) as error:
            raise ArchiveError(f"{path} cannot be read as a roundserve archive: {error}") from None

    @classmethod
    def _from_json(cls, values: dict[str, Any]) -> Self:
        schema.check_format(values, ARCHIVE_FORMAT)
        return schema.read(cls, values)

    def save(self, directory: Path) -> None:
        write_json(directory / RECORD_FILE, asdict(self))

    def check_files(self, directory: Path, *, may_lack: Collection[str] = ()) -> None:
        """Refuse an unpacked archive whose files are not the ones that were built."""
        for name, expected in self.files.items():
            path = directory / name
            if not path.is_file():
                if name not in may_lack:
                    raise ArchiveError(f"the archive of {self.name} lacks {name}; {self.mend}")
            elif sha256_of(path) != expected:
                raise ArchiveError(f"{name} in the archive of {self.name} is damaged or altered; {self.mend}")


def amend_record(directory: Path, **changes: object) -> None:
    """Change keys of an unpacked archive's record. It stays in its own format, which the archive's code must read."""
    write_json(directory / RECORD_FILE, read_json_object(directory / RECORD_FILE) | changes)


def read_member(path: Path, name: str) -> bytes:
    """One file of a ``.mar``."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.read(name)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise ArchiveError(f"{path} cannot be read as a roundserve archive: {error}") from None


def hash_files(directory: Path, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """The SHA-256 of each file by its relative name. Those in `known` are not read again."""
    names = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
    return {name: (known or {}).get(name) or sha256_of(directory / name) for name in names if name != RECORD_FILE}


def digest_of(values: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def check_paths(path: Path) -> None:
    """Refuse an archive with a member that would land outside its folder."""
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            member = PurePosixPath(name.replace("\\", "/"))
            if member.is_absolute() or ".." in member.parts:
                raise ArchiveError(f"{path} holds the path {name!r}, which leaves the archive's folder")


def unpack(path: Path, directory: Path) -> Record:
    """Unpack a ``.mar`` file. `Record.check_files` then tells whether it is as it was built."""
    record = Record.load(path)
    check_paths(path)
    try:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(directory)
    except zipfile.BadZipFile as error:
        raise ArchiveError(f"{path} is damaged ({error}); {record.mend}") from None
    return record


def scratch_directory() -> tempfile.TemporaryDirectory[str]:
    """A private folder to unpack into. Its name is short because TorchServe puts sockets there."""
    return tempfile.TemporaryDirectory(prefix="rs-")
