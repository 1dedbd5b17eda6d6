"""Reading JSON files with clear errors, and writing files so that a crash loses nothing."""

import errno
import hashlib
import json
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .errors import ArchiveError, ConfigError

ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
"""What `zipfile` raises for a damaged file, by which of its bytes changed."""


class RepeatedKey(Exception):
    """Parsers disagree on which repeat counts, so a backend might check a text that the model never read."""


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An ``object_pairs_hook`` that raises `RepeatedKey` with the key."""
    values: dict[str, Any] = {}
    for key, value in pairs:
        if key in values:
            raise RepeatedKey(key)
        values[key] = value
    return values


def read_member(archive: Path, name: str) -> bytes:
    """One file of a ``.mar``, or of the folder that one was unpacked to."""
    try:
        if archive.is_dir():
            return (archive / name).read_bytes()
        with zipfile.ZipFile(archive) as contents:
            return contents.read(name)
    except (OSError, KeyError, *ZIP_ERRORS) as error:
        advice = "; copy it again, or delete it and build its round" * archive.is_file()
        raise ArchiveError(f"{archive} cannot be read as a roundserve archive: {error}{advice}") from None


def read_json_object(path: Path) -> dict[str, Any]:
    try:
        value = json.loads(path.read_bytes(), object_pairs_hook=without_repeats)
    except RepeatedKey as error:
        raise ConfigError(f"{path} has the key {error.args[0]!r} more than once; keep one") from None
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ConfigError(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise ConfigError(f"{path} is empty; it must hold one JSON object") from None
        if error.doc.lstrip().startswith("```"):
            raise ConfigError(f"{path} was copied with its code fence; delete the lines that start with ```") from None
        if error.doc.startswith("<<<<<<<", error.pos):
            raise ConfigError(f"{path} has a merge conflict at line {error.lineno}; keep one side") from None
        raise ConfigError(
            f"{path} is not valid JSON at line {error.lineno}, column {error.colno}: {error.msg} "
            "(JSON has double quotes, no comments and no trailing commas)"
        ) from None
    except ValueError:
        raise ConfigError(f"{path} has a number with thousands of digits; shorten it") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    if not isinstance(value, dict):
        raise ConfigError(f"{path} must hold one JSON object, in braces")
    return value


def in_words(error: Exception) -> str:
    """For an error of the system, the file and the cause, without Python's errno."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)


def json_fault(error: Exception) -> str:
    """Why `json` refused, without its advice to call a Python function."""
    return "a number has too many digits" if "set_int_max_str_digits" in str(error) else str(error)


def failed_write(error: Exception) -> str | None:
    """The system's words, if that is why a write failed. Each library wraps them in an error of its own."""
    causes = map(os.strerror, (errno.EFBIG, errno.EDQUOT, errno.ENOSPC, errno.EROFS))
    return next((cause for cause in causes if cause in str(error)), None)


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """An error of the system names `path`. By itself it names no file, or a draft that the user never sees."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or failed_write(error) or str(error), str(path)) from None


def write_atomically(path: Path, text: str, *, private: bool = False) -> None:
    """Replace `path` whole or not at all. A private file is never readable by others, even briefly."""
    with writing(path), ExitStack() as stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        draft = Path(name)
        stack.callback(draft.unlink, missing_ok=True)
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
        if not private:
            draft.chmod(0o644)
        draft.replace(path)


def write_json(path: Path, value: object, *, private: bool = False) -> None:
    write_atomically(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n", private=private)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def link_or_copy(source: Path | str, target: Path | str) -> None:
    """Only for a file that nobody writes to: both names would change."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
