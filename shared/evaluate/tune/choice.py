"""Which of the measured setups to recommend."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...pipelines.metrics import counted
from .agreement import Agreement
from .speed import Figure, Speed
from .variants import EXACT, Variant

GOALS = ("throughput", "latency")
LEAST_NOISE = 0.1
"""Setups are timed minutes apart, so their speeds vary by more than the turns of one do."""


class Setup(NamedTuple):
    variant: Variant
    workers: int

    def __str__(self) -> str:
        return f"{self.variant} with {counted(self.workers, 'worker')}"


@dataclass(frozen=True)
class Measured:
    setup: Setup
    speed: Speed
    agreement: Agreement
    threads: int
    memory: int
    """Like `threads`, of one worker. In bytes."""

    def figure(self, goal: str) -> Figure:
        return self.speed.rows_a_second if goal == "throughput" else self.speed.milliseconds_alone

    def pace(self, goal: str) -> float:
        """More is better, for either goal."""
        return self.figure(goal).median if goal == "throughput" else 1 / self.figure(goal).median


class Choice(NamedTuple):
    setup: Setup
    reason: str


def choose(results: Sequence[Measured], own: Setup, goal: str, least_agreement: float) -> Choice:
    """The simplest of those that agree enough and are within noise of the fastest. `own` is the round's setup.

    `results` includes the reference, which agrees with itself.
    """

    def complexity(result: Measured) -> tuple[float, ...]:
        (engine, precision), workers = result.setup
        changes = (precision != own.variant.precision, engine != own.variant.engine, workers != own.workers)
        return (precision != EXACT, -result.agreement.share, *changes, workers, -result.pace(goal))

    def noise(first: Measured, second: Measured) -> float:
        return max(LEAST_NOISE, first.figure(goal).spread, second.figure(goal).spread)

    def lead(first: Measured, second: Measured) -> float:
        return first.pace(goal) / second.pace(goal) - 1

    by_pace = sorted(results, key=lambda each: -each.pace(goal))
    fit = [each for each in by_pace if each.agreement.share >= least_agreement]
    best, simplest = fit[0], min(fit, key=complexity)
    winner = min((each for each in fit if lead(best, each) <= noise(best, each)), key=complexity)

    clauses = []
    base = next((each for each in results if each.setup == own), simplest)
    if lead(winner, base) > noise(winner, base):
        measure = "the throughput of" if goal == "throughput" else "as fast on a lone request as"
        clauses.append(f"{1 + lead(winner, base):.2f} times {measure} {base.setup}")
    elif winner is best:
        clauses.append("the fastest" if best is by_pace[0] else "the fastest that agrees enough")
    if winner is not best:
        gap = f"the {lead(best, winner):.0%} lead of {best.setup}"
        clauses.append(f"the simpler choice, since {gap} is within the noise of {noise(best, winner):.0%}")
    if winner.setup.variant.precision != EXACT:
        clauses.append(f"it agrees with {EXACT} on {percent(winner.agreement.share)} of rows")
    if (unfit := by_pace[0]) is not best:
        shares = f"{percent(unfit.agreement.share)}, under the {percent(least_agreement)} asked for"
        clauses.append(f"{unfit.setup.variant} is faster, but agrees on {shares}")
    return Choice(winner.setup, "; ".join(clauses))


def percent(share: float) -> str:
    """Never rounded up to all."""
    return "100%" if share == 1 else f"{min(share, 0.9999):.2%}"
