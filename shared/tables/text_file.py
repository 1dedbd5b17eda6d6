"""The lines of a text file, gzipped or not."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from ..errors import DataError
from .formats import GZIP, format_by_signature, start_of
from .rows import Reader, Row

_MARKED = ("utf-8-sig", "utf-16", "utf-32")  # what a byte order mark gives; any other answer is a guess


class TextFile:
    def __init__(self, path: Path, name: str, encoding: str | None) -> None:
        self.path, self.name, self._gzipped = path, name, start_of(path).startswith(GZIP)
        with self._bytes() as file:
            start = file.read(8)
        if self._gzipped and (inner := format_by_signature(start)):
            raise DataError(f"{name} is a gzipped .{inner} file, which cannot be read from start to end; gunzip it")
        found = json.detect_encoding(start)
        self.encoding = encoding if encoding and found not in _MARKED else found

    def lines(self) -> Iterator[str]:
        read = 0
        try:
            with self._bytes() as file:
                for line in io.TextIOWrapper(file, self.encoding, newline=""):
                    read += 1
                    yield line
        except LookupError:
            raise DataError(f"{self.encoding!r} is not an encoding; try cp1252, shift_jis or utf-16-le") from None
        except UnicodeError as error:
            read += error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
            raise DataError(
                f"{self.name} is not {self.encoding.upper()} (line {read + 1}); save it as UTF-8, or pass --encoding "
                "(Excel on Western Windows writes cp1252)"
            ) from None

    @contextmanager
    def _bytes(self) -> Iterator[IO[bytes]]:
        try:
            with gzip.open(self.path) if self._gzipped else self.path.open("rb") as file:
                yield cast(IO[bytes], file)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise DataError(f"{self.name} is cut short or damaged ({error}); copy or download it again") from None


class PlainText(Reader):
    """A text a line."""

    def __init__(self, file: TextFile) -> None:
        self._file = file

    def __iter__(self) -> Iterator[Row]:
        return (Row(at, {"text": line.strip()}) for at, line in enumerate(self._file.lines(), 1) if line.strip())
