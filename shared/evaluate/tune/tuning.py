"""One round through every variant and layout, a variant at a time."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...build.freshness import Built
from ...build.inputs import observe
from ...build.trial import handler_kind
from ...errors import BuildError, ConfigError, DataError, RoundserveError
from ...models.cpus import threads_per_worker
from ...pipelines import mode_named
from ...pipelines.scorer import Columns
from ...project.lock import LOCK_FILE, Lock
from ...project.project import RoundFolder
from ...project.secrets import ensure_secret
from ...tables.table import Table
from ...terminal import printable, say, working
from ..inputs import scorer_for
from .agreement import Agreement, Reference
from .choice import Choice, Measured, Setup, choose
from .speed import measure
from .texts import draw_rows, requests_for
from .variants import EXACT, Variant, built, locked_inputs, loses_calibration, variants
from .workers import Workers, check_room, layouts, running


@dataclass(frozen=True, kw_only=True)
class Plan:
    engines: Sequence[str] = ()
    precisions: Sequence[str] = ()
    workers: Sequence[int] = ()
    """Each of these three is all that there are, if empty."""
    goal: str = "throughput"
    min_agreement: float = 0.99
    seconds: float = 6
    clients: int = 32
    rows: int = 1000


class Skipped(NamedTuple):
    variant: Variant
    workers: int | None
    """None if it was not built."""
    reason: str


class Tuning:
    reference: Reference
    """From the first variant that ran, which is in fp32."""

    def __init__(
        self, round: RoundFolder, table: Table, columns: Columns, plan: Plan, fields: Mapping[str, Any] | None = None
    ) -> None:
        """Whatever can be refused without a build is refused here. `fields` join every request."""
        config = round.config()
        config.read_mode_keys(mode_named(config.mode).pipeline.settings_type)
        if handler_kind(round) != "standard":
            raise ConfigError(f"{round.name} has code of its own in handler.py, which only TorchServe runs")
        self.round, self.plan, self._table, self._columns = round, plan, table, columns
        self._fields = fields
        self.own = Setup(Variant(config.save_mode, config.precision), config.workers)
        self.pins = locked_inputs(round)
        self.measured: list[Measured] = []
        self.skipped: list[Skipped] = []
        self._variants = variants(config.save_mode, plan.engines, plan.precisions)
        self._layouts = sorted(set(plan.workers or layouts(threads_per_worker())))
        self._rows = draw_rows(round, table, columns, plan.rows)

    def run(self) -> Choice:
        self._remark_on_changes()
        ensure_secret()  # signing is part of what is timed
        for number, variant in enumerate(self._variants, 1):
            if variant.precision != EXACT and not self.measured:
                break
            if variant.precision != EXACT and self.loses_calibration(variant) and not self.plan.precisions:
                cause = (
                    f"the calibration of {self.round.name} would not hold; to try it anyway, name it in --precisions"
                )
                self._skip(variant, None, cause)
                continue
            say(f"Trying {variant} ({number} of {len(self._variants)})")
            try:
                with built(self.round, variant, self.pins) as build:
                    self.pins |= build.lock.inputs  # with no lock, the hub could move between two variants
                    self._try_layouts(variant, build)
            except DataError:
                raise
            except RoundserveError as error:
                self._skip(variant, None, error)
        if not self.measured:
            first = self.skipped[0]
            raise BuildError(printable(f"{self.round.name} cannot be tuned. With {first.variant}: {first.reason}"))
        return choose(self.measured, self.own, self.plan.goal, self.plan.min_agreement)

    def loses_calibration(self, variant: Variant) -> bool:
        return loses_calibration(self.round.config(), variant)

    def _remark_on_changes(self) -> None:
        lock, archive = Lock.find(self.round.directory), Built.find(self.round)
        stamps = archive.record.built_from if archive else {}
        if lock and (changes := observe(self.round, lock, stamps).changes_since(lock)):
            say(f"Warning: {self.round.name} differs from its {LOCK_FILE} in {', '.join(changes)}; tuning it as it is")

    def _try_layouts(self, variant: Variant, build: Built) -> None:
        last = None
        for count in self._layouts:
            setup = Setup(variant, count)
            try:
                check_room(build.archive, count, last.memory if last else 0)
                with working(f"Measuring {setup}"):
                    last = asyncio.run(self._measure(setup, build, last.agreement if last else None))
                self.measured.append(last)
            except DataError:
                raise
            except RoundserveError as error:
                self._skip(variant, count, error)

    async def _measure(self, setup: Setup, build: Built, agreement: Agreement | None) -> Measured:
        """The number of workers changes no answer, so a variant's agreement is found once."""
        async with running(build.archive, setup.workers) as workers:
            agreement = agreement or await self._agreement(workers, build)
            await workers.settle(self.reference.requests[0])
            speed = await measure(workers.answer, self.reference.requests, self.plan.clients, self.plan.seconds)
            return Measured(setup, speed, agreement, threads_per_worker(setup.workers), workers.memory())

    async def _agreement(self, workers: Workers, build: Built) -> Agreement:
        if self.measured:
            return self.reference.agreement(await workers.answer_all(self.reference.requests, self.plan.clients))
        scorer = scorer_for(build.record, self._table, self._columns, self._fields)
        requests = requests_for(scorer, self._rows)
        self.reference = Reference(scorer, requests, await workers.answer_all(requests, self.plan.clients))
        return Agreement(share=1, mean_drift=0, most_drift=0)

    def _skip(self, variant: Variant, workers: int | None, error: RoundserveError | str) -> None:
        self.skipped.append(Skipped(variant, workers, " ".join(str(error).split())))
        say(printable(f"Skipping {Setup(variant, workers) if workers else variant}: {error}"))
