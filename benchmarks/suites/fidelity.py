"""What speed costs in exactness: drift from fp32, and how much batch-mates change an answer."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from .. import names
from ..arena import Arena
from ..data import chunks, deal
from ..errors import BenchmarkError
from ..results import Agreement, BatchEffect, Closeness
from ..stats import Array, cosines, drifts
from ..workloads import Classification

_TEXTS_PER_REQUEST = 64


def labels(arena: Arena) -> None:
    workload = arena.workload
    assert isinstance(workload, Classification)
    expected = workload.expected(workload.texts)
    for name, answers in [("transformers", expected), *_whole_file(arena, [names.INT8, names.CT2_INT8])]:
        predicted = answers.argmax(axis=1)
        right = [
            str(example.label).lower() in (str(index), workload.labels[index])
            for example, index in zip(workload.examples, predicted, strict=True)
            if example.label is not None
        ]
        drift = drifts(answers, expected)
        same = float(np.mean(predicted == expected.argmax(axis=1)))
        accuracy = fmean(right) if right else None
        row = Agreement(name, len(answers), same, float(drift.mean()), float(drift.max()), accuracy)
        arena.results.agreements.append(row)


def vectors(arena: Arena) -> None:
    for name, answers in _whole_file(arena, [names.INT8, names.CT2_INT8]):
        found = cosines(answers, arena.workload.expected(arena.workload.texts))
        arena.results.closenesses.append(Closeness(name, len(found), float(found.mean()), float(found.min())))


def batch_effect(arena: Arena) -> None:
    """Each text alone; then among the others and a long one, as separate requests and as one.

    Bulk classification rounds to six decimals, so there the second figure cannot fall below 5e-7.
    """
    [texts] = deal(arena.workload.texts, 1, arena.size(31, quick=7))
    middle = len(texts) // 2
    crowd = [*texts[:middle], arena.workload.long_text(400), *texts[middle:]]
    for contender in arena.contenders(names.OUR_ENGINES):
        with arena.reporting(contender.name):
            alone = arena.timed(contender, chunks(texts, 1)).answers
            across, within = (
                float(drifts(np.delete(turn.answers, middle, axis=0), alone).max())
                for turn in (contender.run(chunks(crowd, 1), clients=len(crowd)), contender.run([crowd]))
            )
            row = BatchEffect(arena.workload.name, contender.name, len(texts), across, within)
            arena.results.batch_effects.append(row)


def _whole_file(arena: Arena, wanted: list[str]) -> Iterator[tuple[str, Array]]:
    """Answers for every text. They are not held to a tolerance, as their distance is the result."""
    texts = arena.workload.texts
    for contender in arena.contenders(wanted):
        with arena.reporting(contender.name):
            answers = contender.run(chunks(texts, _TEXTS_PER_REQUEST)).answers
            if answers.shape != arena.workload.expected(texts).shape:
                raise BenchmarkError(f"gave answers of shape {answers.shape} for {len(texts)} texts")
            yield contender.name, answers
