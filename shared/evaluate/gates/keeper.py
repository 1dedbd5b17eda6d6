"""Running a round's gates on one archive, against the build that it would replace."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...archive.protocol import RoundService
from ...archive.record import Record
from ...build.candidate import candidate
from ...build.freshness import Built
from ...errors import ConfigError, DataError, RoundserveError
from ...files import sha256_of
from ...local.service import open_service
from ...project.address import Address
from ...project.project import GATES_FILE, Project, RoundFolder
from ...project.secrets import ensure_key
from ...project.store import Home, Store
from ...terminal import printable
from .checks import Checks
from .probes import probe_checks
from .results import GateResult, Results
from .settings import Gate, read_gates
from .suite import Suite

_FLAG = re.compile(r"--((?:text|context|label|id)-column|label-map|format|sheet|encoding|labels)\b(?: NAME| A,B)?")


class _NoBaseline(Exception):
    """Why there is no fall to measure. That is no failure."""


class Keeper:
    """Making one reads the round's gates, so that a mistake in them shows before a build."""

    def __init__(self, round: RoundFolder, place: Home | Address, *, is_going_back: bool = False) -> None:
        """`place` is where the round would become current."""
        self._round, self._place, self._is_going_back = round, place, is_going_back
        self._gates = read_gates(round)

    def run(self, archive: Path) -> Results:
        record, note = Record.load(archive), None
        ensure_key(record)
        baseline = None
        try:
            if any(gate.limits_falls for gate in self._gates):
                baseline = self._baseline(record)
        except _NoBaseline as reason:
            note = f"No fall was measured: {reason}."
        except RoundserveError as error:
            raise ConfigError(
                f"{self._round.name}'s gates cannot measure a fall from the current round: {error}"
            ) from None
        suites = []
        for gate in self._gates:
            with self._naming(gate):
                suites.append(Suite(gate, gate.path(self._round), record, baseline.record if baseline else None))
        service = _open(archive)
        results = [self._result(suite, service, baseline, note) for suite in suites]
        return Results(record, baseline.record if baseline else None, results)

    def own_copy(self, digest: str | None, name: str | None = None) -> Path:
        """The project's archive of a build that a remote server has. By default, of the round itself."""
        round = Project(self._round.root).round(name) if name else self._round
        for path in (round.archive, *round.replaced_builds()):
            if (built := Built.find(round, path)) and built.record.digest == digest:
                return path
        cause = f"this project lacks its build {digest[:12]}" if digest else "it does not tell which build it has"
        raise ConfigError(
            printable(f"gates cannot run on the server's {round.name}: {cause}. ")
            + f"Run `roundserve gates {self._round.name}` where it was built, and pass --skip-gates."
        )

    def _result(
        self, suite: Suite, service: RoundService, baseline: RoundService | None, note: str | None
    ) -> GateResult:
        gate = suite.gate
        with self._naming(gate):
            cases = suite.cases(service, baseline) if gate.needs_labels else ()
            checks = [*Checks(suite, cases, baseline.record.name if baseline else None), *probe_checks(suite, service)]
        notes, table = [*suite.notes(), *([note] if note and gate.limits_falls else [])], suite.table
        return GateResult(gate.file, sha256_of(table.path), table.size, table.reader.counts_in, checks, notes)

    def _baseline(self, record: Record) -> RoundService:
        """The current round as it was built, since that is what is served."""
        if self._is_going_back:
            raise _NoBaseline("this goes back to an earlier build")
        with ExitStack() as stack:
            archive = self._current_archive(stack)
            if (current := Record.load(archive)).round_id == record.round_id and current.digest == record.digest:
                raise _NoBaseline("this build is current already")
            return _open(archive)

    def _current_archive(self, stack: ExitStack) -> Path:
        place, round = self._place, self._round
        if isinstance(place, Address):
            rows = {each["round"]: each for each in place.stored() or () if each["round"].startswith(f"{round.task}/")}
            name = next((name for name, row in rows.items() if row["current"]), None)
            if name is None:
                raise ConfigError(f"{place.url} does not tell which round that is")
            self._require_not_later(int(name.rpartition("/r")[2]))
            return self.own_copy(rows[name].get("digest"), name)
        if isinstance(place, Store):
            stored = place.current(round.task)
            self._require_not_later(stored.number)
            return stored.archive
        # Until a round is promoted the newest counts as current, and would be held against itself.
        earlier = [each for each in place.rounds(round.task) if each < round]
        current = place.promoted(round.task) or max(earlier, default=None)
        if current is None:
            raise _NoBaseline("there is no earlier round")
        self._require_not_later(current.number)
        if current == round and not round.archive.is_file():
            raise _NoBaseline("this round is current already")
        if current.archive.is_file():
            return current.archive
        return stack.enter_context(candidate(current)).archive  # never installed: a refusal changes nothing

    def _require_not_later(self, number: int) -> None:
        if number > self._round.number:
            raise _NoBaseline(f"this goes back from r{number}")

    @contextmanager
    def _naming(self, gate: Gate) -> Iterator[None]:
        """An error names the gate, and its keys in place of the flags of `score`."""
        try:
            yield
        except DataError as error:
            cause = _FLAG.sub(lambda flag: repr(flag[1].replace("-", "_")), str(error))
            raise DataError(
                printable(f"{self._round.directory / GATES_FILE}, the gate {gate.file!r}: {cause}")
            ) from None


def _open(archive: Path) -> RoundService:
    if (record := Record.load(archive)).handler != "standard":
        raise ConfigError(
            f"gates cannot run {record.name}: it has code of its own in handler.py, which only TorchServe runs"
        )
    return open_service(archive)
