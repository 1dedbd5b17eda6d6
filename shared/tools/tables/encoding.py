"""Telling a file's encoding. Nothing is guessed that could change a text silently."""

import codecs
from pathlib import Path

from .rows import DataError

_MARKS = {  # UTF-32's little-endian mark starts with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a zip file; save the sheet as CSV UTF-8",
    b"\xd0\xcf\x11\xe0": "an Excel workbook; save the sheet as CSV UTF-8",
    b"\x1f\x8b": "compressed; unpack it with gunzip",
    b"PAR1\x15": "a Parquet file; export it as CSV or JSON Lines",
}


def encoding_of(path: Path, name: str, given: str | None) -> str:
    """A byte order mark decides, then the user's word, then UTF-8. The whole file must decode."""
    with path.open("rb") as file:
        start = file.read(256)
    for signature, what in _NOT_TEXT.items():
        if start.startswith(signature):
            raise DataError(f"{name} is {what}")
    encoding = next((each for mark, each in _MARKS.items() if start.startswith(mark)), given)
    if encoding is None and len(start) < 4 * start.count(0):
        raise DataError(f"{name} looks like UTF-16 with no byte order mark; save it as UTF-8, or pass --encoding")
    encoding = encoding or "utf-8"
    try:
        with path.open(encoding=encoding) as file:
            while file.read(2**16):
                pass
    except LookupError:
        raise DataError(f"{encoding!r} is not an encoding; try cp1252, shift_jis or utf-16-le") from None
    except UnicodeError:
        raise DataError(
            f"{name} is not {encoding.upper()}{_first_bad_line(path, encoding)}; save it as UTF-8, "
            "or pass --encoding (Excel on Western Windows writes cp1252)"
        ) from None
    return encoding


def _first_bad_line(path: Path, encoding: str) -> str:
    try:
        with path.open(encoding=encoding, errors="replace") as lines:
            return next((f" (line {at})" for at, line in enumerate(lines, 1) if "\ufffd" in line), "")
    except UnicodeError:
        return ""
