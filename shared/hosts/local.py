"""An archive in this process, with no server."""

import sys
import uuid
import weakref
from collections.abc import Callable
from importlib import import_module, util
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from .. import errors
from ..archive import scratch_directory, unpack

if TYPE_CHECKING:
    from ..service import Service


def open_service(archive: Path, *, amend: Callable[[Path], None] | None = None, **options: Any) -> "Service":
    """Unpack a ``.mar`` file and start the archive's own copy of `Service`, which takes `options`.

    `amend` may change the unpacked files once they have been checked.

    The copy is imported under a name of its own, so that several archives can be open at once.
    Its classes are therefore not this package's: go by attributes, never by ``isinstance``.
    """
    scratch = scratch_directory()
    directory = Path(scratch.name)
    unpack(archive, directory).check_files(directory)  # before any of its code runs
    if amend:
        amend(directory)
    name = f"roundserve_archive_{uuid.uuid4().hex}"
    spec = util.spec_from_file_location(name, directory / "shared" / "__init__.py")
    assert spec and spec.loader
    sys.modules[name] = util.module_from_spec(spec)
    # Shared, so that the caller can catch what the archive's code raises.
    sys.modules[f"{name}.errors"] = errors
    spec.loader.exec_module(sys.modules[name])
    service: Service = import_module(f"{name}.service").Service(directory, **options)
    weakref.finalize(service, _forget, name, scratch)
    return service


def _forget(package: str, scratch: TemporaryDirectory[str]) -> None:
    for name in [name for name in list(sys.modules) if name.partition(".")[0] == package]:
        del sys.modules[name]
    scratch.cleanup()
