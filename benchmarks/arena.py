"""Keeps a suite's contenders running, and gives each its turn on a quiet machine."""

import json
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from . import machine, names, turns
from .contenders import infinity, libraries, roundserve, torchserve
from .contenders.base import Contender, Requests, Served
from .data import Data, chunks, deal
from .errors import NO_BF16, BenchmarkError
from .processes import CACHE, build_once, digest, say
from .results import Findings
from .stats import Turn, throughput
from .workloads import Classification, Embeddings, Workload


@dataclass
class Arena:
    data: Data
    chosen: Collection[str]
    quick: bool
    keep_archives: bool
    findings: Findings = field(default_factory=Findings)
    interference: machine.Interference = field(default_factory=machine.Interference)
    # Each of these is by task and name.
    _running: dict[tuple[str, str], Contender] = field(default_factory=dict)
    _warm: set[tuple[str, str]] = field(default_factory=set)
    _failed: dict[tuple[str, str], BenchmarkError] = field(default_factory=dict)

    @cached_property
    def sentences(self) -> Classification:
        return Classification(*self.data.examples("classify"), at_most=self.most_texts)

    @cached_property
    def to_embed(self) -> Embeddings:
        return Embeddings(*self.data.examples("embed"), at_most=self.most_texts)

    @property
    def most_texts(self) -> int | None:
        return 64 if self.quick else None

    @property
    def pace(self) -> turns.Pace:
        return turns.QUICK if self.quick else turns.Pace()

    def size(self, full: int, *, quick: int) -> int:
        return quick if self.quick else full

    def among(self, wanted: Sequence[str]) -> list[str]:
        """Those that the user chose."""
        return [name for name in wanted if name in self.chosen]

    def line_up(self, workload: Workload, wanted: Sequence[str], *, warm: bool = True) -> list[Contender]:
        """Have these running and no others, and give those that run. One that is up already stays up."""
        entrants: list[str] = []
        for name in wanted:
            with self.reporting(name):
                entrants += self._best_of_infinity(workload) if name == names.INFINITY else [name]
        self.stop(but=[(workload.task, name) for name in entrants])
        ready = []
        for name in entrants:
            with self.reporting(name):
                ready.append(self._ready(workload, name, warm))
        return ready

    def servers(self, workload: Workload, wanted: Sequence[str], *, warm: bool = True) -> list[Served]:
        return [each for each in self.line_up(workload, wanted, warm=warm) if isinstance(each, Served)]

    def stop(self, but: Collection[tuple[str, str]] = ()) -> None:
        for key in [key for key in self._running if key not in but]:
            self._warm.discard(key)
            self._running.pop(key).program.close()

    def race(self, workload: Workload, contenders: Sequence[Contender], clients: int) -> dict[str, list[Turn]]:
        by_name, size = {each.name: each for each in contenders}, workload.texts_per_request

        def play(name: str, requests: int, number: int) -> Turn | None:
            texts = deal(workload.texts, self.pace.most_turns, requests * size)[number]
            with self.reporting(name):
                return self.timed(workload, by_name[name], chunks(texts, size), clients)
            return None

        say(f"taking turns, {clients} at once")
        return turns.race(list(by_name), play, clients, self.pace)

    def timed(self, workload: Workload, contender: Contender, requests: Requests, clients: int = 1) -> Turn:
        """One turn, with its answers checked after the clock has stopped."""
        with self.turn(contender):
            done = contender.run(requests, clients)
        workload.check(done, names.arithmetic(contender.name))
        return done

    @contextmanager
    def turn(self, contender: Contender | None) -> Iterator[None]:
        """Time something in here. Give None for work in this process."""
        # The last contender's thread pools spin for a moment before they sleep.
        time.sleep(0.1)
        with self.interference.watch(contender.program.cpu_seconds if contender else None):
            yield

    @contextmanager
    def reporting(self, subject: str) -> Iterator[None]:
        """Put a failure in the report and go on, so that it does not cost the rest of a long run."""
        try:
            yield
        except BenchmarkError as error:
            say(f"SKIPPED {subject}: {error}")
            self.findings.skipped[subject] = without_places(str(error))

    def _ready(self, workload: Workload, name: str, warm: bool) -> Contender:
        key = (workload.task, name)
        if key in self._failed:
            raise self._failed[key]
        if key not in self._running:
            try:
                self._running[key] = self._launch(workload, name)
            except BenchmarkError as error:
                self._failed[key] = error
                raise
        contender = self._running[key]
        if warm and key not in self._warm:
            turns.warm_up(contender, self.pace)
            contender.program.settle()
            self._warm.add(key)
        return contender

    def _launch(self, workload: Workload, name: str) -> Contender:
        if names.arithmetic(name) == "bf16" and machine.kind() != "vnni-bf16":
            raise BenchmarkError(NO_BF16)
        say(f"starting {name}")
        if name in names.OURS:
            return roundserve.start(name, workload, keep=self.keep_archives)
        if name in names.HANDLERS:
            return torchserve.start(name, workload)
        return infinity.start(name, workload) if name in infinity.ENGINES else libraries.start(name, workload)

    def _best_of_infinity(self, workload: Workload) -> list[str]:
        """Its fastest engine for one client and for many, from the first run with this machine and these texts."""
        key = digest([infinity.recipe(), machine.describe(), machine.kind(), repr(self.pace), *workload.texts])
        path = CACHE / "infinity-trials" / key / "rates.json"
        build_once(path.parent, key, lambda: path.write_text(json.dumps(self._try_infinity(workload))))
        return sorted({max(rates, key=rates.get) for rates in json.loads(path.read_text())})

    def _try_infinity(self, workload: Workload) -> list[dict[str, float]]:
        # An engine that fails here is no gap in the suite, so the trial has findings of its own.
        trial = Arena(self.data, self.chosen, self.quick, self.keep_archives)
        try:
            engines = trial.line_up(workload, list(infinity.ENGINES))
            races = [trial.race(workload, engines, clients) for clients in (1, workload.many_clients)]
        finally:
            trial.stop()
        if not all(races):
            raise BenchmarkError("no engine runs. " + "; ".join(map(" ".join, trial.findings.skipped.items())))
        rates = [{name: throughput(taken) for name, taken in race.items()} for race in races]
        say(f"texts a second, for one client and for many: {rates}")
        return rates


def without_places(reason: str) -> str:
    """A reason may be committed, so it keeps no address, and of a path only the last part."""
    return re.sub(r"(?<![\w.])/(?:[^\s/]+/)+", "", re.sub(r"\w+://\S+", "a URL", reason))
