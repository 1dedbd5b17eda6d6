"""Whether the archive that a receipt names really gives that reply. A signature shows only that a server said so."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..archive.protocol import Request, RoundService
from ..archive.record import Record
from ..client import message_of
from ..errors import ArchiveError, VerificationError
from ..keys import KINDS, Keyring
from ..local.service import open_service
from ..models.engines import PRECISIONS
from ..verification import RECEIPT
from .differences import differences
from .trial import ask_handler


class Recomputer:
    def __init__(self, folder: Path, tolerance: float | None = None) -> None:
        """`folder` is a store, or a project's archives. Without `tolerance`, each archive's precision sets it."""
        self._folder, self._tolerance = folder, tolerance
        self._archives: dict[tuple[str, int, str], tuple[Path, Record]] = {}
        for path in (*sorted(folder.glob("[!.]*.mar")), *sorted(folder.glob("replaced/[!.]*.mar"))):
            with suppress(ArchiveError):
                record = Record.load(path)
                self._archives.setdefault((record.task, record.round_id, record.digest), (path, record))
        self._services: dict[Path, RoundService] = {}
        self._largest: dict[Path, tuple[float, float]] = {}
        """For each archive that agreed: the largest difference so far, and the tolerance."""

    def check(self, request: Any, reply: Mapping[str, Any]) -> None:
        """For a reply whose signature holds. Raises a VerificationError unless the model gives it too."""
        archive, record = self._named_by(reply)
        if "converged" in reply and isinstance(request, dict):  # an insight, which its URL alone may have asked for
            request = request | {"insight": True}
        with _throwaway_keys(record):
            status, body = self._ask(archive, record, request)
        if status != 200:
            raise VerificationError(f"{archive.name} answers that request with {status} here: {message_of(body)}")
        claimed = {name: value for name, value in reply.items() if name not in RECEIPT}
        if not claimed:
            raise VerificationError("the reply holds no answer to recompute")
        usual = max((PRECISIONS[spec.precision] for spec in record.models.values()), default=PRECISIONS["fp32"])
        tolerance = usual if self._tolerance is None else self._tolerance
        worst = max(differences(claimed, json.loads(body)), key=lambda each: each.size, default=None)
        if worst and worst.size > tolerance:
            raise VerificationError(
                f"the signature holds, but {archive.name} gives another answer: {worst.describe(tolerance)}"
            )
        before, _ = self._largest.get(archive, (0.0, tolerance))
        self._largest[archive] = max(before, worst.size if worst else 0), tolerance

    def summary(self) -> str:
        return "\n".join(
            f"Recomputed: {archive.name} gives the same, off by at most {largest:.2g} where {tolerance:g} is allowed"
            for archive, (largest, tolerance) in self._largest.items()
        )

    def _named_by(self, reply: Mapping[str, Any]) -> tuple[Path, Record]:
        if found := self._archives.get((reply["task"], reply["round_id"], reply["model"])):
            return found
        raise VerificationError(
            f"the signature holds, but {self._folder} has no archive of {reply['task']}/r{reply['round_id']} with the "
            f"digest {json.dumps(reply['model'][:12])}; copy it there, or name its folder with --store"
        )

    def _ask(self, archive: Path, record: Record, request: Any) -> tuple[int, bytes]:
        if record.handler != "standard":
            return ask_handler(archive, [request])[0]
        if archive not in self._services:
            self._services[archive] = open_service(archive)
        (response,) = self._services[archive].answer([Request(json.dumps(request, ensure_ascii=False).encode())])
        return response.status, response.body


@contextmanager
def _throwaway_keys(record: Record) -> Iterator[None]:
    """An archive that signs does not open without a key, and whoever checks it may have only the public one."""
    keys = {Keyring(record.task, record.round_id, kind).variables[0]: kind.generate().secret for kind in KINDS}
    before = {name: os.environ[name] for name in keys if name in os.environ}
    os.environ.update(keys)
    try:
        yield
    finally:
        for name in keys:
            del os.environ[name]
        os.environ.update(before)
