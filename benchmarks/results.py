"""What a run found. Each class is one table of the report, and each field one of its columns."""

from dataclasses import dataclass, field, replace
from typing import Annotated

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Column:
    heading: str
    format: str = ""


WorkloadName = Annotated[str, Column("Workload")]
ContenderName = Annotated[str, Column("Contender")]
TextCount = Annotated[int, Column("Texts", ",")]


@dataclass(frozen=True)
class Speed:
    workload: WorkloadName
    clients: Annotated[int, Column("Clients", "d")]
    contender: ContenderName
    requests: Annotated[int, Column("Requests", ",")]
    mean_tokens: Annotated[float, Column("Tokens a text", ".1f")]
    p50_ms: Annotated[float, Column("p50, ms", ",.1f")]
    p99_ms: Annotated[float, Column("p99, ms", ",.1f")]
    texts_per_second: Annotated[float, Column("Texts/s", ",.1f")]
    slowest_pass: Annotated[float, Column("Slowest pass", ",.1f")]
    fastest_pass: Annotated[float, Column("Fastest pass", ",.1f")]
    precision: Annotated[str, Column("Precision")]
    giga_operations: Annotated[float, Column("GOP/s", ".0f")]
    limit_share: Annotated[float | None, Column("Share of limit", ".0%")] = None


@dataclass(frozen=True)
class Limit:
    precision: Annotated[str, Column("Precision")]
    library: Annotated[str, Column("Fastest library")]
    shape: Annotated[str, Column("Shape")]
    giga_operations: Annotated[float, Column("GOP/s", ".0f")]


@dataclass(frozen=True)
class Footprint:
    workload: WorkloadName
    contender: ContenderName
    startup_seconds: Annotated[float, Column("Start-up, s", ".1f")]
    rss_mb: Annotated[float, Column("Worker RSS, MB", ",.0f")]
    peak_mb: Annotated[float, Column("Worker peak, MB", ",.0f")]


@dataclass(frozen=True)
class Agreement:
    contender: ContenderName
    texts: TextCount
    same_label: Annotated[float, Column("Same label", ".2%")]
    mean_drift: Annotated[float, Column("Mean drift", ".1e")]
    largest_drift: Annotated[float, Column("Largest drift", ".1e")]
    accuracy: Annotated[float | None, Column("Accuracy", ".2%")]


@dataclass(frozen=True)
class Closeness:
    contender: ContenderName
    texts: TextCount
    mean_cosine: Annotated[float, Column("Mean cosine", ".5f")]
    lowest_cosine: Annotated[float, Column("Lowest cosine", ".5f")]


@dataclass(frozen=True)
class BatchEffect:
    workload: WorkloadName
    contender: ContenderName
    texts: TextCount
    across_requests: Annotated[float, Column("Beside other requests", ".0e")]
    within_request: Annotated[float, Column("Inside one request", ".0e")]


@dataclass(frozen=True)
class InsightQuality:
    contender: ContenderName
    texts: TextCount
    mean_steps: Annotated[float, Column("Mean steps", ".1f")]
    close_share: Annotated[float, Column("Cosine of 0.99 or more", ".1%")]
    lowest_cosine: Annotated[float, Column("Lowest cosine", ".4f")]


@dataclass(frozen=True)
class InsightSpeed:
    texts: TextCount
    our_ms: Annotated[float, Column("roundserve, mean ms", ",.0f")]
    captum_ms: Annotated[float, Column("Captum at 50 steps, mean ms", ",.0f")]


@dataclass(frozen=True)
class Mixed:
    predictions: Annotated[int, Column("Predictions beside insights", ",")]
    idle_p50_ms: Annotated[float, Column("Idle p50, ms", ",.1f")]
    busy_p50_ms: Annotated[float, Column("Busy p50, ms", ",.1f")]
    busy_p99_ms: Annotated[float, Column("Busy p99, ms", ",.1f")]
    idle_insight_ms: Annotated[float, Column("Idle insight, mean ms", ",.0f")]
    busy_insight_ms: Annotated[float, Column("Busy insight, mean ms", ",.0f")]


@dataclass(frozen=True)
class Memory:
    predicting_rss_mb: Annotated[float, Column("Predicting, RSS MB", ",.0f")]
    predicting_peak_mb: Annotated[float, Column("Predicting, peak MB", ",.0f")]
    insight_tokens: Annotated[int, Column("Insight, tokens", "d")]
    insight_seconds: Annotated[float, Column("Insight, s", ".1f")]
    insight_peak_mb: Annotated[float, Column("Insight, peak MB", ",.0f")]


@dataclass(frozen=True)
class Scaling:
    workload: WorkloadName
    texts: TextCount
    small_ms: Annotated[float, Column("One request, ms", ",.0f")]
    large_ms: Annotated[float, Column("Ten times the texts, ms", ",.0f")]


@dataclass(frozen=True)
class Trial:
    workload: WorkloadName
    contender: ContenderName
    clients: Annotated[int | None, Column("Clients", "d")]
    texts_per_second: Annotated[float | None, Column("Texts/s", ",.1f")]
    outcome: Annotated[str, Column("Outcome")]


@dataclass
class Results:
    version: int = FORMAT_VERSION
    quick: bool = False
    setting: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    speeds: list[Speed] = field(default_factory=list)
    limits: list[Limit] = field(default_factory=list)
    footprints: list[Footprint] = field(default_factory=list)
    agreements: list[Agreement] = field(default_factory=list)
    closenesses: list[Closeness] = field(default_factory=list)
    batch_effects: list[BatchEffect] = field(default_factory=list)
    insight_speeds: list[InsightSpeed] = field(default_factory=list)
    insight_qualities: list[InsightQuality] = field(default_factory=list)
    mixed: list[Mixed] = field(default_factory=list)
    memory: list[Memory] = field(default_factory=list)
    scalings: list[Scaling] = field(default_factory=list)
    trials: list[Trial] = field(default_factory=list)

    def raise_limits(self, measured: list[Limit]) -> None:
        """Keep the best rate ever seen, since a slow spell must not lower the bar, and restate the shares."""
        ascending = sorted(self.limits + measured, key=lambda limit: limit.giga_operations)
        best = {limit.precision: limit for limit in ascending}
        self.limits = [best[precision] for precision in sorted(best)]
        self.speeds = [
            replace(row, limit_share=row.giga_operations / best[row.precision].giga_operations) for row in self.speeds
        ]
