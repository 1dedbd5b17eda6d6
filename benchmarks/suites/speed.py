"""Latency and throughput of every contender, and how time grows with the size of a request."""

from collections.abc import Sequence
from statistics import fmean

from .. import limits, names
from ..arena import Arena
from ..data import Example, chunks, deal, read_rows
from ..results import Duration, Speed
from ..stats import latency_ms, spread_of, throughput
from ..tasks import PipelineWorkload, Reranking, Tagging, ZeroShot
from ..workloads import LongTexts, Workload


def classification(arena: Arena) -> None:
    _compare(arena, arena.sentences, [*names.each_of_ours(names.PRECISIONS), names.INFINITY, *names.ENCODERS])


def long_texts(arena: Arena) -> None:
    short = arena.sentences
    examples = [Example(short.joined(tokens, seed=tokens)) for tokens in range(250, 351, arena.size(2, quick=20))]
    workload = LongTexts(f"texts of {short.source} run together", examples)
    ours = names.each_of_ours(names.PRECISIONS, [names.TORCHSERVE])
    _compare(arena, workload, [*ours, names.INFINITY, *names.ENCODERS])


def baselines(arena: Arena) -> None:
    ct2 = names.each_of_ours(names.CT2_VARIANTS, [names.TORCHSERVE, names.IN_PROCESS])
    _compare(arena, arena.sentences, [names.ours("fp32"), *ct2, *names.HANDLERS])


def embeddings(arena: Arena) -> None:
    ours = [*names.each_of_ours(["fp32", "int8"]), *map(names.ours, ["bf16", *names.CT2_VARIANTS])]
    _compare(arena, arena.to_embed, [*ours, names.INFINITY, *names.LIBRARIES])


def reranking(arena: Arena) -> None:
    source, query, passages = _passages(arena)
    ours = names.each_of_ours(["fp32", "int8"], [names.TORCHSERVE, names.FASTAPI])
    _compare(arena, Reranking(source, query, passages, arena.most_texts), [*ours, names.INFINITY])


def zero_shot(arena: Arena) -> None:
    _beside_pipelines(arena, ZeroShot)


def tagging(arena: Arena) -> None:
    _beside_pipelines(arena, Tagging)


def _beside_pipelines(arena: Arena, kind: type[PipelineWorkload]) -> None:
    source, _, passages = _passages(arena)
    ours = names.each_of_ours(["fp32", "int8-checked", "int8"], [names.TORCHSERVE])
    _compare(arena, kind(source, passages, arena.size(144, quick=16)), [*ours, *names.PIPELINES])


def _passages(arena: Arena) -> tuple[str, str, list[Example]]:
    """Their source, a query, and sentences of news."""
    path = arena.data.file("passages")
    rows = read_rows(path, "query", "documents")
    return (
        path.name,
        rows[0]["query"],
        list(map(Example, dict.fromkeys(each for row in rows for each in row["documents"]))),
    )


def scaling(arena: Arena) -> None:
    """The same texts as ten requests and as one, so that only the size of a request differs."""
    workload, size = arena.sentences, arena.size(32, quick=4)
    for contender in arena.line_up(workload, arena.among([names.ours("fp32")])):
        small, large = [], []
        for texts in deal(workload.texts, arena.size(3, quick=1), 10 * size):
            small += arena.timed(workload, contender, chunks(texts, size)).latencies
            large += arena.timed(workload, contender, [texts]).latencies
        arena.findings.notes.append(f"{contender.name}, with {workload}.")
        arena.findings.rows += [
            Duration(f"A request of {size} texts", fmean(small)),
            Duration(f"A request of {10 * size}", fmean(large), fmean(large) / fmean(small)),
        ]


def _compare(arena: Arena, workload: Workload, wanted: Sequence[str]) -> None:
    if not (contenders := arena.line_up(workload, arena.among(wanted))):
        return
    # Measured before each race, and the best is kept, since a slow spell must not lower the bar.
    limit = dict.fromkeys(sorted(names.arithmetic(each.name) for each in contenders), 0.0)
    races = []
    for clients in (1, workload.many_clients):
        limit = {arithmetic: max(best, limits.operations_per_second(arithmetic)) for arithmetic, best in limit.items()}
        races.append(arena.race(workload, contenders, clients))
        contenders = [each for each in contenders if each.name in races[-1]]
    for contender in contenders:
        lone, loaded = (race[contender.name] for race in races)
        operations = fmean(workload.operations(text) for turn in loaded for text in turn.texts)
        is_server = names.has_http(contender.name)
        row = Speed(
            contender.name,
            *(latency_ms(lone, 50), latency_ms(lone, 99), throughput(lone), spread_of(lone)),
            *(latency_ms(loaded, 50), latency_ms(loaded, 99), throughput(loaded), spread_of(loaded)),
            limit_share=throughput(loaded) * operations / limit[names.arithmetic(contender.name)],
            worker_mb=contender.program.worker_megabytes()[0] if is_server else None,
            startup_seconds=contender.startup_seconds if is_server else None,
        )
        arena.findings.rows.append(row)
    arena.findings.notes += [
        f"{workload}, {workload.texts_per_request} a request. Loaded means {workload.many_clients} clients.",
        f"The limit, in GOP/s: {', '.join(f'{rate / 1e9:,.0f} in {name}' for name, rate in limit.items())}.",
    ]
