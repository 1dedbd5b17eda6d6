"""Word attributions: their speed beside plain Captum's, and how good they are."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import torch
from captum.attr import LayerIntegratedGradients

from .. import names
from ..arena import Arena
from ..client import Reply
from ..contenders.base import Served
from ..data import sample
from ..errors import BenchmarkError
from ..results import Insight
from ..stats import Array, cosines
from ..targets import INTEGRATED_GRADIENTS, LONG, OCCLUSION, SHORT
from ..workloads import Classification, remembered

_CAPTUM_DEFAULT_STEPS, _REFERENCE_STEPS = 50, 200
_FIELDS = {INTEGRATED_GRADIENTS: {}, OCCLUSION: {"method": "occlusion"}}
# Captum takes all its steps at once unless told otherwise, which on a long text needs many gigabytes.
_CAPTUM_TOKENS_AT_ONCE = 4000


@dataclass(frozen=True)
class _Case:
    text: str
    target: int


def speed_and_quality(arena: Arena) -> None:
    workload = arena.sentences
    servers = arena.servers(workload, arena.among([*map(names.ours, ["fp32", "bf16", "int8-checked"])]))
    if not servers:
        return
    short = list(dict.fromkeys(sample(workload.texts, arena.size(40, quick=2))))
    # Plain Captum is slow, so it runs on a part of the texts, and speed is compared on those alone.
    timed = sample(short, arena.size(12, quick=2))
    long = [workload.joined(arena.size(500, quick=40), seed) for seed in range(arena.size(2, quick=1))]
    arena.findings.notes.append(f"{workload}. Times are of {len(timed)} short texts, and of all the long ones.")
    _compare(arena, SHORT, servers, short, timed)
    # Gradients are not taken in int8, so its long texts would only repeat fp32's.
    _compare(arena, LONG, [each for each in servers if names.arithmetic(each.name) != "int8"], long, long)


def explain(ours: Served, texts: Sequence[str], **fields: object) -> list[Reply]:
    replies = ours.post([{"hypothesis": text, "insight": True, **fields} for text in texts])
    for reply in replies:
        # A chunked reply's status is sent before the work is done, so 200 alone proves nothing.
        if not isinstance(reply.body, dict) or not reply.body.get("spans"):
            raise BenchmarkError(f"an insight lacks its spans: {str(reply.body)[:200]}")
    return replies


def without_top_words(text: str, spans: Sequence[Mapping[str, Any]]) -> str:
    """The text less the fifth of its words, and at least one, that count most for the label."""
    top = sorted(spans, key=lambda span: -span["importance"])[: max(1, round(len(spans) / 5))]
    for span in sorted(top, key=lambda span: -span["start"]):
        text = f"{text[: span['start']]} {text[span['end'] :]}"
    return " ".join(text.split())


def _compare(arena: Arena, length: str, servers: Sequence[Served], texts: list[str], timed: list[str]) -> None:
    if not servers:
        return
    workload = arena.sentences
    cases = [_Case(*each) for each in zip(texts, workload.plain_answers(texts).argmax(axis=1).tolist(), strict=True)]
    references = {case: _reference(workload, case) for case in cases}
    entrants = [(ours, method) for ours in servers for method in _methods(arena, ours)]
    with_captum = names.CAPTUM in arena.chosen
    if with_captum:
        _captum(workload, cases[0], steps=2)

    replies: dict[tuple[str, str], dict[_Case, Reply]] = defaultdict(dict)
    for case in cases:
        for ours, method in entrants:
            with arena.turn(ours):
                [replies[ours.name, method][case]] = explain(ours, [case.text], target=case.target, **_FIELDS[method])
        if with_captum and case.text in timed:
            with arena.turn(None):
                started = time.perf_counter()
                body = {"importances": _captum(workload, case, _CAPTUM_DEFAULT_STEPS), "steps": _CAPTUM_DEFAULT_STEPS}
                replies[names.CAPTUM, INTEGRATED_GRADIENTS][case] = Reply(body, started, time.perf_counter())

    mean_ms = {
        key: 1000 * fmean(own[case].seconds for case in own if case.text in timed) for key, own in replies.items()
    }
    captum_ms = mean_ms.get((names.CAPTUM, INTEGRATED_GRADIENTS))
    for (name, method), own in replies.items():
        takes_steps = method == INTEGRATED_GRADIENTS
        row = Insight(
            *(length, name, method, len(own), mean_ms[name, method]),
            times_captum=captum_ms and captum_ms / mean_ms[name, method],
            mean_steps=fmean(reply.body["steps"] for reply in own.values()) if takes_steps else None,
            lowest_cosine=min(_cosine(own[case], references[case]) for case in own) if takes_steps else None,
            comprehensiveness=None if name == names.CAPTUM else _comprehensiveness(workload, own),
        )
        arena.findings.rows.append(row)


def _methods(arena: Arena, ours: Served) -> list[str]:
    """Those that the round has. Trying them also loads and warms whatever they need."""
    texts, methods = sample(arena.sentences.texts, 2), []
    with arena.reporting(ours.name):
        default = explain(ours, texts)
        methods.append(INTEGRATED_GRADIENTS)
        with arena.reporting(f"{ours.name}, {OCCLUSION}"):
            if explain(ours, texts, **_FIELDS[OCCLUSION])[0].body["spans"] == default[0].body["spans"]:
                raise BenchmarkError('it ignores "method"')
            methods.append(OCCLUSION)
    return methods


def _cosine(reply: Reply, reference: Array) -> float:
    if len(importances := np.array(reply.body["importances"])) != len(reference):
        raise BenchmarkError(f"an insight has {len(importances)} importances for {len(reference)} tokens")
    return float(cosines(importances, reference))


def _comprehensiveness(workload: Classification, replies: Mapping[_Case, Reply]) -> float:
    """The mean fall in the label's probability, by transformers, once the top words are deleted."""
    falls = []
    for case, reply in replies.items():
        before, after = workload.plain_answers([case.text, without_top_words(case.text, reply.body["spans"])])
        falls.append(before[case.target] - after[case.target])
    return fmean(falls)


def _reference(workload: Classification, case: _Case) -> Array:
    key = [workload.folder.name, case.text, str(case.target)]
    return remembered(f"{_REFERENCE_STEPS} steps", key, lambda: _captum(workload, case, _REFERENCE_STEPS))


def _captum(workload: Classification, case: _Case, steps: int) -> Array:
    """Layer integrated gradients as Captum's tutorials write them: one importance for each token."""
    model = workload.model
    ids = torch.tensor([workload.token_ids(case.text)])
    baseline = ids.clone()
    baseline[0, 1:-1] = workload.tokenizer.pad_token_id
    method = LayerIntegratedGradients(lambda batch: model(batch).logits, model.base_model.embeddings)
    at_once = _CAPTUM_TOKENS_AT_ONCE // ids.shape[1]
    attributions = method.attribute(ids, baseline, target=case.target, n_steps=steps, internal_batch_size=at_once)
    return np.asarray(attributions[0].sum(-1).detach(), dtype=np.float64)
