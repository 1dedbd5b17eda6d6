"""The rules of tuning, on made-up figures."""

import asyncio

import pytest

from shared.archive.protocol import Request, Response
from shared.errors import ServerError
from shared.evaluate.tune import speed
from shared.evaluate.tune.agreement import Agreement
from shared.evaluate.tune.choice import Measured, Setup, choose, percent
from shared.evaluate.tune.speed import Figure, Speed
from shared.evaluate.tune.variants import Variant, variants
from shared.evaluate.tune.workers import check_room, layouts
from shared.models.engines import ENGINES, PRECISIONS, engines_with


def setup(name):
    engine, precision, workers = name.split()
    return Setup(Variant(engine, precision), int(workers))


def measured(name, rate, alone=10, agreement=1, spread=0.02):
    return Measured(setup(name), Speed(Figure(alone, spread), Figure(rate, spread)), Agreement(agreement, 0, 0), 1, 0)


def chosen(*results, own="onnx fp32 1", goal="throughput", least=0.99):
    choice = choose(results, setup(own), goal, least)
    assert choose(results[::-1], setup(own), goal, least) == choice
    return " ".join(map(str, (*choice.setup.variant, choice.setup.workers))), choice.reason


BASE = measured("onnx fp32 1", 100)


def test_the_fastest_that_agrees_wins():
    results = BASE, measured("onnx int8 1", 300, agreement=0.98), measured("onnx bf16 1", 200, agreement=0.99)
    assert chosen(*results) == (
        "onnx bf16 1",
        "2.00 times the throughput of onnx fp32 with 1 worker; it agrees with fp32 on 99.00% of rows; "
        "onnx int8 is faster, but agrees on 98.00%, under the 99.00% asked for",
    )
    assert chosen(*results, least=0.98)[0] == "onnx int8 1"
    assert chosen(*results, least=1)[0] == "onnx fp32 1"
    assert chosen(BASE) == ("onnx fp32 1", "the fastest")


def test_the_goal_decides():
    results = BASE, measured("onnx fp32 4", 150, alone=30), measured("torchscript fp32 1", 90, alone=5)
    assert chosen(*results)[0] == "onnx fp32 4"
    assert chosen(*results, goal="latency") == (
        "torchscript fp32 1",
        "2.00 times as fast on a lone request as onnx fp32 with 1 worker",
    )


@pytest.mark.parametrize("rival", ["onnx int8 1", "ctranslate2 fp32 1", "onnx fp32 2"])
def test_a_lead_within_noise_does_not_beat_the_simpler_choice(rival):
    assert chosen(BASE, measured(rival, 109)) == (
        "onnx fp32 1",
        f"the simpler choice, since the 9% lead of {setup(rival)} is within the noise of 10%",
    )
    assert chosen(BASE, measured(rival, 111))[0] == rival
    assert chosen(BASE, measured(rival, 125, spread=0.3))[0] == "onnx fp32 1"
    assert chosen(measured("onnx fp32 1", 100, spread=0.3), measured(rival, 125))[0] == "onnx fp32 1"
    assert chosen(BASE, measured(rival, 135, spread=0.3))[0] == rival


def test_among_equals_exact_answers_come_first_and_then_the_round_as_it_is():
    close, closer = measured("onnx int8 1", 205, agreement=0.992), measured("onnx bf16 1", 200, agreement=0.999)
    assert chosen(BASE, close, closer, own="onnx int8 1")[0] == "onnx bf16 1"
    assert chosen(BASE, measured("onnx int8 1", 105), own="onnx int8 1")[0] == "onnx fp32 1"
    assert chosen(BASE, measured("onnx fp32 4", 95), own="onnx fp32 4")[0] == "onnx fp32 4"
    assert chosen(BASE, measured("onnx fp32 2", 200), measured("onnx fp32 4", 210))[0] == "onnx fp32 2"


def test_a_round_that_agrees_too_little_gives_way_to_a_slower_one():
    name, reason = chosen(BASE, measured("onnx int8 1", 300, agreement=0.9), own="onnx int8 1")
    assert (name, reason.partition(";")[0]) == ("onnx fp32 1", "the fastest that agrees enough")


def test_one_row_in_a_million_is_not_rounded_away():
    assert [percent(share) for share in (1, 0.999999, 0.5)] == ["100%", "99.99%", "50.00%"]


@pytest.mark.parametrize(
    ("cpus", "expected"), [(1, [1]), (2, [1, 2]), (3, [1, 3]), (6, [1, 2, 6]), (16, [1, 2, 4, 8, 16])]
)
def test_layouts_run_from_one_worker_to_one_for_each_cpu(cpus, expected):
    assert layouts(cpus) == expected


def test_a_layout_that_would_not_fit_is_refused(tmp_path):
    (archive := tmp_path / "a.mar").write_bytes(bytes(1000))
    check_room(archive, 2, 1000)
    with pytest.raises(ServerError, match="MB of memory"):
        check_room(archive, 2, 2**60)
    with pytest.raises(ServerError, match="MB of disk"):
        check_room(archive, 2**50, 0)


def test_every_engine_is_tried_in_each_of_its_precisions_after_the_rounds_own_in_fp32():
    found = variants("pretrained")
    assert sorted(found) == sorted((engine, each) for each in PRECISIONS for engine in engines_with(each))
    assert found[0] == ("pretrained", "fp32") and {each.precision for each in found[: len(ENGINES)]} == {"fp32"}
    assert variants("pretrained", ["onnx", "onnx"], ["int8"]) == [("onnx", "fp32"), ("onnx", "int8")]


def test_speed_on_a_made_up_clock_leaves_the_warm_up_out(monkeypatch):
    now, one_at_a_time = [0], asyncio.Lock()

    async def answer(request):
        async with one_at_a_time:
            await asyncio.sleep(0)
            now[0] += 1 if now[0] < 1 else 1 / 64
        return Response(200, b"{}", {})

    monkeypatch.setattr(speed, "perf_counter", lambda: now[0])
    found = asyncio.run(speed.measure(answer, [Request(b"{}")], clients=4, seconds=9))
    assert found == Speed(Figure(1000 / 64, 0), Figure(64, 0))
    assert Figure.of([90, 120, 100]) == Figure(100, 0.3)


def test_a_refusal_is_not_counted_as_speed():
    async def answer(request):
        return Response(503, b'{"message": "the queue is full"}', {})

    with pytest.raises(ServerError, match="503 while it was timed: the queue is full"):
        asyncio.run(speed.measure(answer, [Request(b"{}")], clients=4, seconds=1))
