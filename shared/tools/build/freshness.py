"""Whether an archive still reflects its round. The answer needs no network and reads no weights."""

from collections.abc import Iterable
from pathlib import Path

from ...archive import Record, digest_of
from ...errors import ArchiveError
from ...files import sha256_of
from ..project import PACKAGE, RoundFolder
from .fetch import model_files

_INPUT = "input "
_NOT_PACKED = ("tools", "starter", "__main__.py")


def runtime_files() -> dict[str, Path]:
    """The code that every archive gets a copy of, by its name there."""
    paths = {path.relative_to(PACKAGE): path for path in sorted(PACKAGE.rglob("*.py"))}
    return {f"shared/{name.as_posix()}": path for name, path in paths.items() if name.parts[0] not in _NOT_PACKED}


def round_code(round: RoundFolder) -> dict[str, Path]:
    """``handler.py``, the modules beside it, and the project's ``settings.py``."""
    return {path.name: path for path in (round.root / "settings.py", *sorted(round.directory.glob("*.py")))}


def fingerprints(round: RoundFolder, local_inputs: Iterable[str]) -> dict[str, str]:
    """Keyed by words that complete "... changed"."""
    found = {
        "setup_config.json": sha256_of(round.directory / "setup_config.json"),
        "the round's code": _contents(round_code(round)),
        "roundserve": _contents(runtime_files()),
    }
    for name in local_inputs:
        if path := round.locate(name):
            files = model_files(path) if path.is_dir() else {path.name: path}
            stamps = {key: (file.stat().st_size, file.stat().st_mtime_ns) for key, file in files.items()}
            found[_INPUT + name] = digest_of(stamps)
    return found


def why_stale(round: RoundFolder) -> str | None:
    """None if the archive is up to date. A checkpoint folder that has since been deleted changes nothing."""
    if not round.archive.is_file():
        return "not built"
    try:
        before = Record.load(round.archive).built_from
    except ArchiveError:
        return f"{round.archive.name} is unreadable"
    now = fingerprints(round, [key.removeprefix(_INPUT) for key in before if key.startswith(_INPUT)])
    return next((f"{key.removeprefix(_INPUT)} changed" for key in now if now[key] != before.get(key)), None)


def _contents(files: dict[str, Path]) -> str:
    return digest_of({name: sha256_of(path) for name, path in files.items()})
