"""Keeps one workload's contenders running, and gives each its turn on a quiet machine."""

import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from . import names
from .contenders import infinity, libraries, roundserve, torchserve
from .contenders.base import Contender, Requests, ServedRound
from .data import chunks, spread
from .errors import BenchmarkError
from .machine import Interference
from .processes import say
from .results import Results
from .stats import Pass
from .workloads import Workload


@dataclass
class Arena:
    workload: Workload
    chosen: Collection[str]
    results: Results
    interference: Interference
    rebuild: bool
    _started: dict[str, Contender | None] = field(default_factory=dict)

    def size(self, full: int, *, quick: int) -> int:
        return quick if self.results.quick else full

    def contenders(self, wanted: Sequence[str]) -> list[Contender]:
        """Those of `wanted` that the user chose and that run. Each starts on first use, and stays up."""
        expanded: list[str] = []
        for name in wanted:
            if name in self.chosen:
                expanded += self._infinity_engines() if name == names.INFINITY else [name]
        for name in expanded:
            if name not in self._started:
                self._started[name] = None
                with self.reporting(name):
                    self._start(name)
        return [contender for name in expanded if (contender := self._started[name])]

    def servers(self, wanted: Sequence[str]) -> list[ServedRound]:
        return [contender for contender in self.contenders(wanted) if isinstance(contender, ServedRound)]

    def timed(self, contender: Contender, requests: Requests, clients: int = 1) -> Pass:
        """One pass, with its answers checked after the clock has stopped."""
        with self.turn(contender):
            done = contender.run(requests, clients)
        self.workload.check(done, contender.precision)
        return done

    @contextmanager
    def turn(self, contender: Contender | None) -> Iterator[None]:
        """Time something in here. Give None for work in this process."""
        # The last contender's thread pools spin for a moment before they sleep.
        time.sleep(0.15)
        with self.interference.watch(contender.server.cpu_seconds if isinstance(contender, ServedRound) else None):
            yield

    @contextmanager
    def reporting(self, subject: str) -> Iterator[None]:
        """Put a failure in the report and go on, so that it does not cost the rest of a long run."""
        try:
            yield
        except BenchmarkError as error:
            self.results.problems.append(f"{self.workload.name}, {subject}: {error}")
            say(f"PROBLEM {self.results.problems[-1]}")

    def close(self) -> None:
        for contender in self._started.values():
            if isinstance(contender, ServedRound):
                contender.server.stop()

    def _start(self, name: str) -> None:
        say(f"starting {name}")
        contender = self._started[name] = self._launch(name)
        size = self.workload.texts_per_request
        count = max(2, round(16 * contender.request_share)) if size == 1 else 2 * size
        contender.run(chunks(spread(self.workload.texts, count), size), clients=2)

    def _launch(self, name: str) -> Contender:
        if name in names.OURS:
            return roundserve.start(name, self.workload, rebuild=self.rebuild)
        if name in (names.PADDED, names.UNPADDED):
            return torchserve.start(name, self.workload)
        if name.startswith(names.INFINITY):
            return infinity.start(name, self.workload)
        if name == names.SENTENCE_TRANSFORMERS:
            return libraries.sentence_transformers(self.workload)
        return libraries.plain_ctranslate2(name, self.workload)

    def _infinity_engines(self) -> list[str]:
        """The best engine for one client may not be the best for many, so each winner takes part."""
        with self.reporting(names.INFINITY):
            trials = infinity.trials(self.workload, quick=self.results.quick)
            self.results.trials += trials
            return sorted({trial.contender for trial in trials if trial.outcome == infinity.FASTEST})
        return []
