"""A file's format, by its name and by its first bytes."""

from pathlib import Path

from ..errors import DataError

SUFFIXES = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
SUFFIXES |= {".xlsx": "xlsx", ".xlsm": "xlsx", ".parquet": "parquet", ".pq": "parquet"}
FOREIGN = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or CSV"),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"), "unpack it; only gzip is read as it is"),
    **dict.fromkeys((".arrow", ".feather"), "save it as Parquet"),
}
"""Tables that are neither read nor written, and what to do with one."""
GZIP = b"\x1f\x8b"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_SIGNATURES = {b"PK\x03\x04": "xlsx", b"PAR1\x15": "parquet"}


def is_named_gzip(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".gzip")


def suffix_of(path: Path) -> str:
    """``.csv`` for ``a.csv`` and for ``A.CSV.GZ``."""
    return Path(path.stem if is_named_gzip(path) else path.name).suffix.lower()


def format_by_signature(start: bytes) -> str | None:
    return next((format for signature, format in _SIGNATURES.items() if start.startswith(signature)), None)


def start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def format_of(path: Path, name: str) -> str | None:
    """None where only its lines can tell."""
    start, suffix = start_of(path), suffix_of(path)
    if start.startswith(_OLD_OFFICE):
        raise DataError(f"{name} is an old .xls workbook, or has a password; save it as .xlsx or CSV, without one")
    if suffix in FOREIGN and suffix != ".xls":  # many programs give that name to their CSV
        raise DataError(f"{name} is a {suffix} file; {FOREIGN[suffix]}")
    return format_by_signature(start) or SUFFIXES.get(suffix)
