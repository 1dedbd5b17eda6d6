"""Which suites run on which workload, and in what order."""

import time
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from statistics import fmean

import transformers

from . import machine
from .arena import Arena
from .data import Example
from .processes import WORK, say
from .results import Results
from .suites import fidelity, insights, speed
from .workloads import Classification, Embeddings, Workload

_QUICK_TEXTS = 128
# A workload's servers stay up through its suites. `memory` reads a worker that has only predicted,
# so it comes before the other two that ask for insights.
_PLAN: dict[type[Workload], dict[str, Callable[[Arena], None]]] = {
    Classification: {
        "classification": speed.classification,
        "agreement": fidelity.labels,
        "batch-effect": fidelity.batch_effect,
        "scaling": speed.scaling,
        "memory": insights.memory,
        "insights": insights.speed_and_quality,
        "mixed": insights.beside_predictions,
    },
    Embeddings: {
        "embeddings": speed.embeddings,
        "cosine": fidelity.vectors,
        "batch-effect": fidelity.batch_effect,
        "scaling": speed.scaling,
    },
}


def measure(
    results: Results,
    data: Mapping[str, tuple[str, list[Example]]],
    suites: Collection[str],
    contenders: Collection[str],
    *,
    rebuild: bool,
) -> None:
    """Fill `results`. `data` has, for each workload's name, where its texts came from and the texts."""
    started = time.perf_counter()
    WORK.mkdir(parents=True, exist_ok=True)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    results.setting |= machine.describe()
    interference = machine.Interference()
    for kind, steps in _PLAN.items():
        chosen = {name: suite for name, suite in steps.items() if name in suites}
        if not chosen:
            continue
        source, examples = data[kind.name]
        workload = kind(examples, at_most=_QUICK_TEXTS if results.quick else None)
        mean_tokens = fmean(workload.tokens[text] for text in workload.texts)
        results.setting[kind.name.capitalize()] = (
            f"{kind.checkpoint} on {source}, {len(workload.texts):,} texts "
            f"of {mean_tokens:.1f} tokens on average, {kind.texts_per_request} a request"
        )
        with closing(Arena(workload, contenders, results, interference, rebuild)) as arena:
            for name, suite in chosen.items():
                say(f"suite {name}, on {kind.checkpoint}")
                with arena.reporting(f"suite {name}"):
                    suite(arena)
    if interference.available:
        results.setting["CPU taken during timed passes"] = str(interference)
    results.setting["Run time"] = f"{time.perf_counter() - started:.0f} s"
