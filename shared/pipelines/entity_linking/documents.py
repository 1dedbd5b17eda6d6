"""The entities that can be linked to: a ``documents.jsonl`` of ``{"id", "text", "metadata"}``."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from json import detect_encoding
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from ...errors import ConfigError
from ...fields import kind_of, quoted

NO_ENTITY = "--NME--"
_FILE = "documents.jsonl"
_SHAPE = '{"id": 0, "text": "Paris", "metadata": {"definition": "capital of France"}}'


@dataclass(frozen=True, slots=True)
class Document:
    text: str
    id: int | str
    metadata: dict[str, Any]

    @property
    def aliases(self) -> list[str]:
        return self.metadata.get("aliases") or []

    @property
    def names(self) -> list[str]:
        return [self.text, *self.aliases]

    @property
    def definition(self) -> str:
        return self.metadata.get("definition") or ""

    @property
    def passage(self) -> str:
        """What the models read."""
        return f"{self.text}: {self.definition}" if self.definition else self.text

    def as_json(self) -> dict[str, Any]:
        return {"text": self.text, "id": self.id, "metadata": self.metadata}


def read_documents(path: Path) -> list[Document]:
    """Read and check a user's file. A document without an id gets its position, from 0."""
    documents: list[Document] = []
    line_of_id: dict[int | str, int] = {}
    for number, line in lines_of(path):
        try:
            document = _parse(line, len(documents))
            if (first := line_of_id.setdefault(document.id, number)) != number:
                raise ValueError(f"the id {document.id!r} is that of line {first} too; give each document its own")
        except ValueError as error:
            raise ConfigError(f"{path} line {number}: {error}") from None
        documents.append(document)
    if not documents:
        raise ConfigError(f"{path} holds no documents; write one a line, such as {_SHAPE}")
    return documents


def lines_of(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    try:
        content = path.read_bytes()
        text = content.decode(detect_encoding(content))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path} line {number}: it is not UTF-8; save the file as UTF-8") from None
    # Not splitlines, which also breaks at characters that a JSON string may hold.
    for number, raw in enumerate(io.StringIO(text, newline=None), 1):
        if line := raw.lstrip("\ufeff").strip():  # files that were joined have a mark at each start
            yield number, line


def _parse(line: str, position: int) -> Document:
    try:
        row = orjson.loads(line)
    except orjson.JSONDecodeError as error:
        raise ValueError(
            f"not valid JSON at column {error.colno} ({error.msg}); write one whole object a line, such as {_SHAPE}"
        ) from None
    if not isinstance(row, dict):
        raise ValueError(f"it holds {kind_of(row)}; write one object a line, such as {_SHAPE}")
    if unknown := [key for key in row if key not in ("id", "text", "metadata")]:
        raise ValueError(f'{quoted(unknown[0])} is not "id", "text" or "metadata"; rename it or move it to "metadata"')
    text = row.get("text")
    if not isinstance(text, str) or not text.strip():
        raise ValueError('"text" must be the title of the entity, a string that is not empty')
    if text == NO_ENTITY:
        raise ValueError(f"{NO_ENTITY} is the label for no entity; remove this document")
    identity = position if row.get("id") is None else row["id"]
    # A data frame writes a column with gaps as floats. Past 2**53 a float has lost digits.
    if isinstance(identity, float) and identity.is_integer() and abs(identity) < 2**53:
        identity = int(identity)
    if type(identity) not in (int, str):
        raise ValueError('"id" must be a whole number or a string; put a very long number in quotes')
    return Document(text, identity, _metadata(row.get("metadata")))


def _metadata(value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f'"metadata" must be an object, not {kind_of(value)}')
    if not isinstance(value.get("definition"), str | None):
        raise ValueError(f'"metadata.definition" must be a string, not {kind_of(value["definition"])}')
    aliases = value.get("aliases")
    if aliases is not None and not (isinstance(aliases, list) and all(isinstance(each, str) for each in aliases)):
        raise ValueError('"metadata.aliases" must be a list of strings, such as ["NYC", "Big Apple"]')
    return value


class Documents:
    """An archive's documents by row. They stay bytes until asked for, since objects take several times the memory."""

    def __init__(self, directory: Path) -> None:
        self._content = (directory / _FILE).read_bytes()
        ends = np.flatnonzero(np.frombuffer(self._content, np.uint8) == ord("\n"))
        self._starts = np.concatenate([[0], ends + 1])

    @staticmethod
    def save(directory: Path, documents: Iterable[Document]) -> None:
        with (directory / _FILE).open("wb") as file:
            file.writelines(orjson.dumps(each.as_json()) + b"\n" for each in documents)

    def __getitem__(self, row: int) -> Document:
        return Document(**orjson.loads(self._content[self._starts[row] : self._starts[row + 1]]))
