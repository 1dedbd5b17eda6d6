"""An archive in this process, with no server."""

import sys
import uuid
import weakref
from collections.abc import Callable
from importlib import import_module, util
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .. import errors
from ..archive.protocol import RoundService
from ..archive.record import Record
from ..archive.unpacking import scratch_directory, unpack
from ..errors import ArchiveError


def open_service(archive: Path, *, amend: Callable[[Path], None] | None = None, **options: Any) -> RoundService:
    """Unpack a ``.mar`` file and start the archive's own copy of `Service`, which takes `options`.

    `amend` may change the unpacked files once they have been checked.

    The copy is imported under a name of its own, so that several archives can be open at once.
    Its classes are therefore not this package's: go by attributes, never by ``isinstance``.
    """
    scratch = scratch_directory()
    directory = Path(scratch.name)
    record = unpack(archive, directory)
    if amend:
        amend(directory)
    name = f"roundserve_archive_{uuid.uuid4().hex}"
    spec = util.spec_from_file_location(name, directory / "shared" / "__init__.py")
    assert spec and spec.loader
    sys.modules[name] = util.module_from_spec(spec)
    # Shared, so that the caller can catch what the archive's code raises.
    sys.modules[f"{name}.errors"] = errors
    spec.loader.exec_module(sys.modules[name])
    service: RoundService = import_module(f"{name}.service").Service(directory, **options)
    service.record = record  # as today's code reads it
    weakref.finalize(service, _forget, name, scratch)
    return service


def open_embedder(archive: str | PathLike[str], *, device: str = "cpu") -> Any:
    """Open a ``.mar`` file that an embedding round was built into. This runs the archive's code."""
    path = Path(archive).expanduser()
    record = Record.load(path)
    if record.mode != "embedding":
        raise ArchiveError(f"{path} holds {record.name}, whose mode is {record.mode!r}; open an 'embedding' round")
    service = open_service(path, device=device)
    package = type(service).__module__.partition(".")[0]
    room = "hosts" if record.format == 1 else "pipelines.embedding"
    return import_module(f"{package}.{room}.embedder").Embedder(service)


def _forget(package: str, scratch: TemporaryDirectory[str]) -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
        del sys.modules[name]
    scratch.cleanup()
