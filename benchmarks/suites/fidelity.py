"""What speed costs in exactness: drift from the checkpoint's own answers, and how much batch-mates change one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from .. import names
from ..arena import Arena
from ..contenders.base import Contender
from ..data import Example, chunks, read_rows, sample
from ..errors import BenchmarkError
from ..results import Agreement
from ..stats import Array, cosines, drifts
from ..workloads import Classification, Pairs, Workload

_TEXTS_PER_REQUEST = 64


def sentences(arena: Arena) -> None:
    _labels(arena, arena.sentences, list(names.VARIANTS))


def pairs(arena: Arena) -> None:
    if _chosen(arena, names.PRECISIONS):
        path = arena.data.file("pairs")
        rows = read_rows(path, "premise", "hypothesis")
        examples = [Example(json.dumps([row["premise"], row["hypothesis"]]), row.get("label")) for row in rows]
        _labels(arena, Pairs(path.name, examples, arena.most_texts), names.PRECISIONS)


def vectors(arena: Arena) -> None:
    def closeness(name: str, answers: Array) -> Agreement:
        found = cosines(answers, arena.to_embed.expected(arena.to_embed.texts))
        return Agreement(name, mean_cosine=float(found.mean()), lowest_cosine=float(found.min()))

    # An embedding makes no decision that int8-checked could doubt.
    _each_variant(arena, arena.to_embed, [each for each in names.VARIANTS if each != "int8-checked"], closeness)


def _labels(arena: Arena, workload: Classification, variants: Sequence[str]) -> None:
    def agreement(name: str, answers: Array) -> Agreement:
        expected, predicted = workload.expected(workload.texts), answers.argmax(axis=1)
        right = [
            str(example.label).lower() in (str(index), workload.labels[index])
            for example, index in zip(workload.examples, predicted, strict=True)
            if example.label is not None
        ]
        same, drift = float(np.mean(predicted == expected.argmax(axis=1))), drifts(answers, expected)
        return Agreement(name, same, fmean(right) if right else None, float(drift.mean()), float(drift.max()))

    _each_variant(arena, workload, variants, agreement)


def _chosen(arena: Arena, variants: Sequence[str]) -> list[str]:
    """Every host gives the same answers, so choosing a variant on any of them counts."""
    return [variant for variant in variants if arena.among(names.each_of_ours([variant]))]


def _each_variant(
    arena: Arena, workload: Workload, variants: Sequence[str], judge: Callable[[str, Array], Agreement]
) -> None:
    """Answers for every text. They are not held to a tolerance, as their distance is the result."""
    on_fastapi = names.each_of_ours(_chosen(arena, variants), [names.FASTAPI])  # which starts soonest
    arena.findings.notes.append(f"{workload}.")
    for contender in arena.line_up(workload, on_fastapi, warm=False):
        name = names.ours(names.OURS[contender.name][0])
        with arena.reporting(name):
            answers = contender.run(chunks(workload.texts, _TEXTS_PER_REQUEST)).answers
            if answers.shape != workload.expected(workload.texts).shape:
                raise BenchmarkError(f"gave answers of shape {answers.shape} for {len(workload.texts)} texts")
            # Always in: the texts that rounding moved most, and the doubtful ones that int8-checked runs again.
            moved = np.argsort(workload.errors(answers, workload.expected(workload.texts)))[-4:].tolist()
            close = np.argsort(answers.max(axis=1))[:4].tolist()
            texts = sample(workload.texts, arena.size(23, quick=3)) + [workload.texts[at] for at in moved + close]
            effect = _batch_effect(contender, texts, workload.joined(400))
            arena.findings.rows.append(replace(judge(name, answers), batch_effect=effect))


def _batch_effect(contender: Contender, texts: list[str], long_text: str) -> float:
    """Each text alone; then among the others and a long one, as separate requests and as one.

    Bulk classification rounds to six decimals, which alone gives up to 5e-7.
    """
    middle = len(texts) // 2
    crowd = [*texts[:middle], long_text, *texts[middle:]]
    alone = contender.run(chunks(texts, 1)).answers
    together = (contender.run(chunks(crowd, 1), clients=len(crowd)), contender.run([crowd]))
    return max(float(drifts(np.delete(turn.answers, middle, axis=0), alone).max()) for turn in together)
