"""An archive's record of itself, ``roundserve.json``. It is all that a host or a command knows of an archive."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from .. import schema
from ..config import CONFIG_FILE
from ..errors import ArchiveError, ConfigError
from ..files import read_json_object, read_member, sha256_of, write_json
from ..models.spec import ModelSpec
from . import format1

RECORD_FILE = "roundserve.json"
ARCHIVE_FORMAT = 2
MAIN_PART = "."
"""A round's one model lies at the archive's root, where hand-written handlers look for it."""

HandlerKind: TypeAlias = Literal["standard", "overriding", "hand-written"]


@dataclass(frozen=True)
class Labelling:
    labels: list[str] = field(default_factory=list)
    """In the order of ``prob``."""
    function: str | None = None
    """From logits to scores."""
    decides_each_label: bool = False
    """Whether each label passes or not by itself."""
    gives_label_set: bool = False


@dataclass(frozen=True, kw_only=True)
class Interface(Labelling):
    """How the archive is asked, and what it answers. Its own code said so when it was packed."""

    example: Any
    """A request that it answers."""
    signs: bool
    """Whether it does so unasked, and so cannot start without a key."""
    signature: str = "hmac-sha256"
    explains: bool
    insight_methods: list[str] = field(default_factory=list)
    takes_plain_text: bool
    takes_inputs: bool
    variables: list[str]
    """Of the environment, which it reads."""
    schemas: dict[str, dict[str, Any]]
    """By the path after the round's own URL: the JSON Schemas of the ``request``, the ``reply`` and any ``insight``."""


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
    interface: Interface
    libraries: dict[str, str]
    built_from: dict[str, str]
    """A stamp of the sizes and times of each local input, which saves reading one that has not been touched."""
    files: dict[str, str]
    """The SHA-256 of every other file, code included."""

    @property
    def name(self) -> str:
        return f"{self.task}/r{self.round_id}"

    @property
    def advice(self) -> str:
        return f"copy it again, or delete it and run `roundserve build {self.name}`"

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the record of a ``.mar`` file, or of the folder that one was unpacked to."""
        try:
            values = json.loads(read_member(path, RECORD_FILE))
            schema.check_format(values, ARCHIVE_FORMAT)
            if "interface" not in values:
                values["interface"] = format1.interface_of(values, json.loads(read_member(path, CONFIG_FILE)))
            return schema.read(cls, values)
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError, ConfigError) as error:
            raise ArchiveError(f"{path} cannot be read as a roundserve archive: {error}") from None

    def save(self, directory: Path) -> None:
        write_json(directory / RECORD_FILE, asdict(self))

    def check_files(self, directory: Path) -> None:
        """Refuse an unpacked archive whose files are not the ones that were built."""
        for name, expected in self.files.items():
            if not (directory / name).is_file():
                raise ArchiveError(f"the archive of {self.name} lacks {name}; {self.advice}")
            if sha256_of(directory / name) != expected:
                raise ArchiveError(f"{name} in the archive of {self.name} is damaged or altered; {self.advice}")


def amend_record(directory: Path, **changes: object) -> None:
    """Change keys of an unpacked archive's record. It stays in its own format, which the archive's code must read."""
    write_json(directory / RECORD_FILE, read_json_object(directory / RECORD_FILE) | changes)


def hash_files(directory: Path, known: Mapping[str, str] | None = None) -> dict[str, str]:
    """The SHA-256 of each file by its relative name. Those in `known` are not read again."""
    names = sorted(path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file())
    return {name: (known or {}).get(name) or sha256_of(directory / name) for name in names if name != RECORD_FILE}


def digest_of(values: Mapping[str, object]) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
