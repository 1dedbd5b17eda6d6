"""What a run found, and the files that keep it. Each row class is one table, and each field one of its columns."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from .errors import BenchmarkError
from .machine import KINDS
from .names import SUITES

FORMAT = 1
MEASURED = Path(__file__).with_name("measured")

T = TypeVar("T")


@dataclass(frozen=True)
class Column:
    heading: str
    style: str = ""
    """How a number is written. A column of text has none."""


Name = Annotated[str, Column("Contender")]
Count = Annotated[int, Column("Texts", "{:,}")]
Spread = Annotated[float | None, Column("Spread", "±{:.0%}")]
Figure = float | None


@dataclass(frozen=True)
class Speed:
    contender: Name
    p50_ms: Annotated[Figure, Column("1 client: p50, ms", "{:,.4g}")] = None
    p99_ms: Annotated[Figure, Column("p99", "{:,.0f}")] = None
    rate: Annotated[Figure, Column("Texts/s", "{:,.4g}")] = None
    spread: Spread = None
    loaded_p50_ms: Annotated[Figure, Column("Loaded: p50, ms", "{:,.0f}")] = None
    loaded_p99_ms: Annotated[Figure, Column("p99", "{:,.0f}")] = None
    loaded_rate: Annotated[Figure, Column("Loaded: texts/s", "{:,.4g}")] = None
    loaded_spread: Spread = None
    limit_share: Annotated[Figure, Column("Share of limit", "{:.0%}")] = None
    worker_mb: Annotated[Figure, Column("Worker, MB", "{:,.0f}")] = None
    startup_seconds: Annotated[Figure, Column("Start, s", "{:.0f}")] = None


@dataclass(frozen=True)
class Agreement:
    contender: Name
    same_label: Annotated[Figure, Column("Same label", "{:.2%}")] = None
    accuracy: Annotated[Figure, Column("Accuracy", "{:.2%}")] = None
    mean_drift: Annotated[Figure, Column("Mean drift", "{:.1g}")] = None
    largest_drift: Annotated[Figure, Column("Largest drift", "{:.2g}")] = None
    mean_cosine: Annotated[Figure, Column("Mean cosine", "{:.4f}")] = None
    lowest_cosine: Annotated[Figure, Column("Lowest cosine", "{:.4f}")] = None
    batch_effect: Annotated[Figure, Column("Batch effect", "{:.1g}")] = None


@dataclass(frozen=True)
class Insight:
    length: Annotated[str, Column("Length")]
    contender: Name
    method: Annotated[str, Column("Method")]
    texts: Count
    mean_ms: Annotated[Figure, Column("Mean, ms", "{:,.0f}")] = None
    times_captum: Annotated[Figure, Column("Times as fast as Captum", "{:.1f}×")] = None
    mean_steps: Annotated[Figure, Column("Mean steps", "{:.0f}")] = None
    lowest_cosine: Annotated[Figure, Column("Lowest cosine to 200 steps", "{:.4f}")] = None
    comprehensiveness: Annotated[Figure, Column("Comprehensiveness", "{:.3f}")] = None


@dataclass(frozen=True)
class Mixed:
    contender: Name
    beside: Annotated[str, Column("Beside")]
    idle_p50_ms: Annotated[Figure, Column("Idle p50, ms", "{:,.4g}")] = None
    p50_ratio: Annotated[Figure, Column("p50 ÷ idle p50", "{:.1f}×")] = None
    p99_ratio: Annotated[Figure, Column("p99 ÷ idle p50", "{:.1f}×")] = None
    slowest_ms: Annotated[Figure, Column("Slowest, ms", "{:,.0f}")] = None
    slow_seconds: Annotated[Figure, Column("A slow request, s", "{:,.2f}")] = None
    slow_ratio: Annotated[Figure, Column("Its time ÷ its time alone", "{:.1f}×")] = None


@dataclass(frozen=True)
class Memory:
    contender: Name
    resident_mb: Annotated[Figure, Column("Resident, MB", "{:,.0f}")] = None
    predicting_mb: Annotated[Figure, Column("Peak while predicting", "{:,.0f}")] = None
    since_start_mb: Annotated[Figure, Column("Peak since its start, MB", "{:,.0f}")] = None
    insight_mb: Annotated[Figure, Column("Peak in a 512-token insight", "{:,.0f}")] = None


@dataclass(frozen=True)
class Answers:
    contender: Name
    exact: Annotated[float, Column("Exact match", "{:.2%}")]
    f1: Annotated[float, Column("F1", "{:.2%}")]
    mean_ms: Annotated[Figure, Column("A question, ms", "{:.0f}")] = None
    times_eager: Annotated[Figure, Column("Times as fast as eager", "{:.2f}×")] = None


@dataclass(frozen=True)
class Links:
    articles: Annotated[str, Column("Articles")]
    gold: Annotated[int, Column("Gold mentions", "{:,}")]
    precision: Annotated[float, Column("Precision", "{:.2f}")]
    recall: Annotated[float, Column("Recall", "{:.2f}")]
    f1: Annotated[float, Column("F1", "{:.2f}")]
    mean_seconds: Annotated[Figure, Column("An article, s", "{:.1f}")] = None


@dataclass(frozen=True)
class Triplets:
    sentences: Annotated[str, Column("Sentences")]
    method: Annotated[str, Column("Method")]
    gold: Annotated[int, Column("Gold triplets", "{:,}")]
    precision: Annotated[float, Column("Precision", "{:.2f}")]
    recall: Annotated[float, Column("Recall", "{:.2f}")]
    f1: Annotated[float, Column("F1", "{:.2f}")]


@dataclass(frozen=True)
class Search:
    documents: Annotated[int, Column("Documents", "{:,}")]
    precision: Annotated[str, Column("Index")]
    megabytes: Annotated[float, Column("Vectors, MB", "{:,.0f}")]
    one_ms: Annotated[float, Column("Search for a name, ms", "{:,.0f}")]
    many_ms: Annotated[float, Column("For 32 names", "{:,.0f}")]


@dataclass(frozen=True)
class Duration:
    what: Annotated[str, Column("What")]
    seconds: Annotated[float, Column("Seconds", "{:.2f}")]
    ratio: Annotated[Figure, Column("Times as long", "{:.1f}×")] = None


_TABLES = {
    kind.__name__: kind
    for kind in (Speed, Agreement, Insight, Mixed, Memory, Answers, Links, Triplets, Search, Duration)
}


@dataclass
class Findings:
    """One suite's. They come from one run, so their ratios can be trusted."""

    machine: str = ""
    notes: list[str] = field(default_factory=list)
    rows: list[Any] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Why each of these was not measured."""

    def of(self, kind: type[T]) -> list[T]:
        return [row for row in self.rows if isinstance(row, kind)]

    def tables(self) -> list[list[Any]]:
        return [rows for kind in _TABLES.values() if (rows := self.of(kind))]


Results = dict[str, Findings]


def load(path: Path) -> Results:
    try:
        stored = json.loads(path.read_text(encoding="utf-8"))
        if stored["format"] != FORMAT:
            raise BenchmarkError(f"{path} has format {stored['format']}, and this benchmark reads format {FORMAT}")
        return {
            name: Findings(**{**suite, "rows": [_TABLES[row.pop("table")](**row) for row in suite["rows"]]})
            for name, suite in stored["suites"].items()
        }
    except (ValueError, LookupError, TypeError) as error:
        raise BenchmarkError(f"{path} is not a file of results: {error!r}") from error


def load_all(folder: Path = MEASURED) -> dict[str, Results]:
    return {kind: load(path) for kind in KINDS if (path := folder / f"{kind}.json").exists()}


def save(path: Path, results: Mapping[str, Findings]) -> None:
    suites = {
        name: {**vars(results[name]), "rows": [_stored(row) for row in results[name].rows]}
        for name in SUITES
        if name in results
    }
    path.write_text(json.dumps({"format": FORMAT, "suites": suites}, indent=1, ensure_ascii=False) + "\n", "utf-8")


def update(path: Path, results: Results) -> None:
    """Replace the suites that `results` has rows for, and leave the file's others as they are."""
    save(path, (load(path) if path.exists() else {}) | {name: each for name, each in results.items() if each.rows})


def _stored(row: Any) -> dict[str, Any]:
    values = {name: value for name, value in asdict(row).items() if value is not None}
    rounded = {name: float(f"{value:.6g}") for name, value in values.items() if isinstance(value, float)}
    return {"table": type(row).__name__, **values, **rounded}
