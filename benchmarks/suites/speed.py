"""Latency and throughput of every contender, and how time grows with the size of a request."""

from statistics import fmean

from .. import names
from ..arena import Arena
from ..contenders.base import Contender, ServedRound
from ..data import chunks, deal
from ..machine import measure_limits
from ..processes import say
from ..results import Footprint, Scaling, Speed
from ..stats import Pass, latency_ms, throughput

_PLAIN_CT2 = (names.PLAIN_CT2_FP32, names.PLAIN_CT2_INT8)


def classification(arena: Arena) -> None:
    contenders = arena.contenders([*names.OURS, names.PADDED, names.UNPADDED, names.INFINITY, *_PLAIN_CT2])
    few, many = arena.workload.client_counts
    _race(arena, contenders, few, passes=arena.size(4, quick=1), requests=arena.size(40, quick=16))
    _race(arena, contenders, many, passes=arena.size(3, quick=1), requests=arena.size(160, quick=32))
    _weigh(arena, contenders)


def embeddings(arena: Arena) -> None:
    contenders = arena.contenders([*names.OURS, names.INFINITY, names.SENTENCE_TRANSFORMERS, *_PLAIN_CT2])
    few, many = arena.workload.client_counts
    _race(arena, contenders, few, passes=arena.size(4, quick=1), requests=arena.size(4, quick=2))
    _race(arena, contenders, many, passes=arena.size(2, quick=1), requests=arena.size(8, quick=4))
    _weigh(arena, contenders)


def scaling(arena: Arena) -> None:
    """The same texts as ten requests and as one, so that only the size of a request differs."""
    size = arena.size(max(32, arena.workload.texts_per_request), quick=8)
    for contender in arena.contenders([names.FP32]):
        small, large = [], []
        for texts in deal(arena.workload.texts, arena.size(2, quick=1), 10 * size):
            small += arena.timed(contender, chunks(texts, size)).latencies
            large += arena.timed(contender, [texts]).latencies
        row = Scaling(arena.workload.name, size, 1000 * fmean(small), 1000 * fmean(large))
        arena.results.scalings.append(row)


def _race(arena: Arena, contenders: list[Contender], clients: int, *, passes: int, requests: int) -> None:
    """Take short turns, so that a slow spell of the machine falls on every contender alike."""
    size = arena.workload.texts_per_request
    turns: dict[str, list[Pass]] = {contender.name: [] for contender in contenders}
    for number in range(passes):
        say(f"{arena.workload.name}, {clients} at once: pass {number + 1} of {passes}")
        # Going back and forth gives nobody the same neighbour or the same end of every pass.
        for contender in contenders[:: -1 if number % 2 else 1]:
            if len(turns[contender.name]) < number:
                continue
            count = max(clients, round(requests * contender.request_share))
            texts = deal(arena.workload.texts, passes, count * size)[number]
            with arena.reporting(contender.name):
                turns[contender.name].append(arena.timed(contender, chunks(texts, size), clients))
    for contender in contenders:
        if len(turns[contender.name]) == passes:
            arena.results.speeds.append(_summarise(arena, contender, clients, turns[contender.name]))
    with arena.turn(None):
        arena.results.raise_limits(measure_limits(seconds=0.15))


def _summarise(arena: Arena, contender: Contender, clients: int, turns: list[Pass]) -> Speed:
    texts = [text for turn in turns for text in turn.texts]
    rates = [throughput([turn]) for turn in turns]
    operations_per_second = throughput(turns) * fmean(map(arena.workload.operations, texts))
    return Speed(
        workload=arena.workload.name,
        clients=clients,
        contender=contender.name,
        requests=sum(len(turn.latencies) for turn in turns),
        mean_tokens=fmean(arena.workload.tokens[text] for text in texts),
        p50_ms=latency_ms(turns, 50),
        p99_ms=latency_ms(turns, 99),
        texts_per_second=throughput(turns),
        slowest_pass=min(rates),
        fastest_pass=max(rates),
        precision=contender.precision,
        giga_operations=operations_per_second / 1e9,
    )


def _weigh(arena: Arena, contenders: list[Contender]) -> None:
    arena.results.footprints += [
        Footprint(arena.workload.name, each.name, each.startup_seconds, *each.server.worker_megabytes())
        for each in contenders
        if isinstance(each, ServedRound)
    ]
