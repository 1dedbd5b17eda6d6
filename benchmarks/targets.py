"""The project's speed targets, and how a run stands against them. Only the terminal shows these."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from . import names
from .names import FASTAPI, IN_PROCESS, TORCHSERVE, ours
from .results import Findings, Results

INTEGRATED_GRADIENTS, OCCLUSION = "integrated gradients", "occlusion"
SHORT, LONG = "short", "500 tokens"
BESIDE_INSIGHTS, BESIDE_LARGE = "insights", "100,000-token requests"
# Which variant, on what work, by which field of `Speed`, and the goals without and with VNNI.
_TO_PEER_SERVERS: dict[str, list[tuple[str, str, str, float, float]]] = {
    "classification": [
        ("fp32", "32 clients", "loaded_rate", 1.7, 2.4),
        ("int8-checked", "32 clients", "loaded_rate", 2.5, 5.5),
        ("int8-checked", "p50 of 1 client", "p50_ms", 0.6, 0.35),
        ("bf16", "32 clients", "loaded_rate", 3.5, 3.5),
    ],
    "embeddings": [("int8", "64 embeddings a request", "rate", 2, 3.3)],
    "rerank": [
        ("fp32", "100 passages a request", "rate", 1.5, 1.5),
        ("int8", "100 passages a request", "rate", 2.5, 2.5),
    ],
}
_SHARE_OF_OWN_RATE = {TORCHSERVE: 0.8, FASTAPI: 0.85}
_LOWEST_COSINE = 0.998


@dataclass(frozen=True)
class Target:
    work: str
    measured: float | None
    bound: Literal["at least", "at most"]
    goal: float
    style: str = "{:.2f}×"

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        met = self.measured >= self.goal if self.bound == "at least" else self.measured <= self.goal
        return "met" if met else "missed"


def judge(results: Results, kind: str) -> list[Target]:
    """The targets of the suites that ran, for that kind of CPU."""
    precisions = [each for each in names.PRECISIONS if each != "bf16" or kind == "vnni-bf16"]
    judges: dict[str, Callable[[Findings], Iterable[Target]]] = {
        "classification": lambda found: [
            *_to_peer_servers(found, "classification", kind, precisions),
            *_to_libraries(found, precisions),
        ],
        "embeddings": lambda found: _to_peer_servers(found, "embeddings", kind, precisions),
        "rerank": lambda found: _to_peer_servers(found, "rerank", kind, precisions),
        "zero-shot": lambda found: _to_pipelines(found, "zero-shot"),
        "tagging": lambda found: _to_pipelines(found, "token classification"),
        "agreement": lambda found: [_labels(found, "SST-2", 1), *_batch_effects(found, "sentences", precisions)],
        "nli-agreement": lambda found: [_labels(found, "SNLI", 0.999), *_batch_effects(found, "pairs", precisions)],
        "cosine": lambda found: _batch_effects(found, "embeddings", [p for p in precisions if p != "int8-checked"]),
        "insights": _insights,
        "mixed": _mixed,
        "memory": lambda found: _memory(found, precisions),
    }
    return [target for suite, targets in judges.items() if suite in results for target in targets(results[suite])]


def _to_peer_servers(found: Findings, suite: str, kind: str, precisions: list[str]) -> Iterator[Target]:
    peers = [row.contender for row in found.rows if row.contender not in names.OURS and names.has_http(row.contender)]
    for variant, work, field, *goals in _TO_PEER_SERVERS[suite]:
        is_time = field.endswith("_ms")
        best = (min if is_time else max)(_figures(found, field, peers), default=None)
        for name in names.each_of_ours([variant], [TORCHSERVE, FASTAPI]) if variant in precisions else []:
            ratio, goal = _ratio(_figure(found, field, name), best), goals[kind.startswith("vnni")]
            yield Target(f"{name}, {work}: to the best peer server", ratio, "at most" if is_time else "at least", goal)


def _to_libraries(found: Findings, precisions: list[str]) -> Iterator[Target]:
    for variant in precisions:
        own = _figure(found, "loaded_rate", ours(variant, IN_PROCESS))
        alike = [name for name in names.LIBRARIES if names.arithmetic(name) == names.arithmetic(variant)]
        best = max(_figures(found, "loaded_rate", alike), default=None)
        for host, share in _SHARE_OF_OWN_RATE.items():
            name = ours(variant, host)
            rate = _figure(found, "loaded_rate", name)
            yield Target(f"{name}, 32 clients: share of its own rate", _ratio(rate, own), "at least", share, "{:.0%}")
            yield Target(f"{name}, 32 clients: to the best library of its precision", _ratio(rate, best), "at least", 1)


def _to_pipelines(found: Findings, work: str) -> Iterator[Target]:
    for name, peer in product(map(ours, ["fp32", "int8-checked", "int8"]), names.PIPELINES):
        ratio = _ratio(*(_figure(found, "loaded_rate", each) for each in (name, peer)))
        yield Target(f"{name}, {work}, 16 clients: to {peer}", ratio, "at least", 2)


def _labels(found: Findings, data: str, goal: float) -> Target:
    same = _figure(found, "same_label", ours("int8-checked"))
    return Target(f"int8-checked: fp32's label on {data}", same, "at least", goal, "{:.2%}")


def _batch_effects(found: Findings, work: str, precisions: list[str]) -> Iterator[Target]:
    for variant in precisions:
        effect = _figure(found, "batch_effect", ours(variant))
        yield Target(f"{variant}: batch effect on {work}", effect, "at most", 1e-5, "{:.1g}")


def _insights(found: Findings) -> Iterator[Target]:
    for name in dict.fromkeys([ours("fp32"), *(row.contender for row in found.rows if row.contender in names.OURS)]):

        def figure(field: str, length: str, method: str, name: str = name) -> float | None:
            return _figure(found, field, name, length=length, method=method)

        for length in (SHORT, LONG):
            speed, cosine = (figure(field, length, INTEGRATED_GRADIENTS) for field in ("times_captum", "lowest_cosine"))
            if name == ours("fp32") or cosine is not None:
                yield Target(f"{name}, {length}: integrated gradients to Captum's speed", speed, "at least", 4)
                yield Target(f"{name}, {length}: cosine to 200 steps", cosine, "at least", _LOWEST_COSINE, "{:.4f}")
        speed = figure("times_captum", SHORT, OCCLUSION)
        falls = _ratio(*(figure("comprehensiveness", SHORT, method) for method in (OCCLUSION, INTEGRATED_GRADIENTS)))
        yield Target(f"{name}: occlusion to Captum's speed", speed, "at least", 10)
        yield Target(f"{name}: occlusion's comprehensiveness to integrated gradients'", falls, "at least", 1)


def _mixed(found: Findings) -> Iterator[Target]:
    for name in names.each_of_ours(["fp32"], [TORCHSERVE, FASTAPI]):
        for beside in (BESIDE_INSIGHTS, BESIDE_LARGE):
            ratio = _figure(found, "p50_ratio", name, beside=beside)
            yield Target(f"{name}: p50 beside {beside}, to idle", ratio, "at most", 2)


def _memory(found: Findings, precisions: list[str]) -> Iterator[Target]:
    for name in map(ours, precisions):
        yield Target(
            f"{name}: peak while predicting", _figure(found, "predicting_mb", name), "at most", 900, "{:.0f} MB"
        )


def _figure(found: Findings, field: str, contender: str, **where: Any) -> float | None:
    return next(_figures(found, field, [contender], **where), None)


def _figures(found: Findings, field: str, contenders: list[str], **where: Any) -> Iterator[float]:
    for row in found.rows:
        if row.contender in contenders and where.items() <= vars(row).items() and getattr(row, field) is not None:
            yield getattr(row, field)


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None
