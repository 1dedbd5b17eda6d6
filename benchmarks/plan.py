"""Runs the suites."""

import time
from collections.abc import Callable, Sequence

import transformers

from . import machine
from .arena import Arena
from .processes import WORK, say
from .results import Findings, Results
from .suites import entities, fidelity, insights, questions, relations, serverless, speed, workers

SUITES: dict[str, Callable[[Arena], None]] = {
    "classification": speed.classification,
    "long-texts": speed.long_texts,
    "memory": workers.memory,
    "insights": insights.speed_and_quality,
    "mixed": workers.beside_slow_requests,
    "scaling": speed.scaling,
    "baselines": speed.baselines,
    "agreement": fidelity.sentences,
    "nli-agreement": fidelity.pairs,
    "embeddings": speed.embeddings,
    "cosine": fidelity.vectors,
    "rerank": speed.reranking,
    "zero-shot": speed.zero_shot,
    "tagging": speed.tagging,
    "qa": questions.answers,
    "entities": entities.links,
    "relations": relations.triplets,
    "lambda": serverless.cold_start,
}


def measure(arena: Arena, suites: Sequence[str], results: Results) -> None:
    """Add each suite to `results` as it ends, so that an interrupted run keeps those before."""
    WORK.mkdir(parents=True, exist_ok=True)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        for name in suites:
            say(f"suite {name}")
            started = time.perf_counter()
            arena.findings, arena.interference = Findings(machine.describe()), machine.Interference()
            with arena.reporting("the suite"):
                SUITES[name](arena)
            if arena.interference.available:
                arena.findings.notes.append(str(arena.interference))
            if arena.findings.rows or arena.findings.skipped:
                results[name] = arena.findings
            say(f"suite {name} took {time.perf_counter() - started:.0f} s")
    finally:
        arena.stop()
