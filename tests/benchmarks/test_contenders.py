"""How contenders take turns, fail and are built again. The clocks here are made up."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import arena, processes
from benchmarks.contenders.base import Library
from benchmarks.contenders.roundserve import source_digest
from benchmarks.data import Data
from benchmarks.errors import BenchmarkError
from benchmarks.stats import Turn, throughput
from benchmarks.turns import Pace, race


def play_at(rates):
    """Each contender's rate is a function of the turn's number, and None where it fails."""

    def play(name, requests, number):
        rate = rates[name](number)
        return rate and Turn(["a"] * requests, np.zeros(0), [], requests / rate)

    return play


@pytest.mark.parametrize(("rate", "clients", "requests"), [(480, 32, 960), (3, 32, 32), (100, 1, 70), (0.5, 1, 1)])
def test_a_turn_lasts_about_as_long_at_any_speed(rate, clients, requests):
    turns = race(["one"], play_at({"one": lambda _: rate}), clients, Pace())["one"]
    assert [len(turn.texts) for turn in turns] == [requests] * 5


def test_the_unsteady_take_more_turns_and_the_failed_drop_out():
    rates = {
        "steady": lambda _: 100,
        "unsteady": lambda n: (50, 150)[n % 2],
        "broken": lambda n: 100 if n < 3 else None,
    }
    turns = race(list(rates), play_at(rates), 32, Pace())
    assert {name: len(taken) for name, taken in turns.items()} == {"steady": 5, "unsteady": 9}


def test_a_cold_first_request_is_not_counted_and_sets_no_size():
    rates = iter([4])
    turns = race(["one"], play_at({"one": lambda _: next(rates, 100)}), 1, Pace())["one"]
    assert (len(turns[0].texts), throughput(turns)) == (70, pytest.approx(100))


def test_a_round_that_cannot_be_built_is_skipped_and_not_tried_again(monkeypatch):
    tried, closed = [], []

    def start(name, workload, keep):
        tried.append(name)
        if "checked" in name:
            raise BenchmarkError("no such precision in /home/someone/setup_config.json; see https://example.org/a")
        return SimpleNamespace(name=name, program=SimpleNamespace(close=lambda: closed.append(name)))

    monkeypatch.setattr(arena.roundserve, "start", start)
    ring, workload = arena.Arena(Data(), [], quick=True, keep_archives=False), SimpleNamespace(task="sentiment")
    wanted = ["roundserve-int8-checked", "roundserve-fp32", "roundserve-int8"]
    assert [each.name for each in ring.line_up(workload, wanted, warm=False)] == wanted[1:]
    assert [each.name for each in ring.line_up(workload, wanted[:2], warm=False)] == ["roundserve-fp32"]
    assert (tried, closed) == (wanted, ["roundserve-int8"])
    assert ring.findings.skipped == {wanted[0]: "no such precision in setup_config.json; see a URL"}


@pytest.mark.parametrize(
    ("changed", "rebuilds"),
    [
        ("shared/models/engines/onnx.py", True),
        ("shared/build/engines/graph.py", True),
        ("shared/a_new_room/file.py", True),
        ("tasks/embed/r1/setup_config.json", True),
        ("shared/server/asgi/pool.py", False),
        ("shared/models/__pycache__/model.pyc", False),
    ],
)
def test_archives_are_built_again_when_their_code_changes(tmp_path, changed, rebuilds):
    (tmp_path / changed).parent.mkdir(parents=True)
    digests = set()
    for content in ("before", "after"):
        (tmp_path / changed).write_text(content)
        digests.add(source_digest.__wrapped__(tmp_path))
    assert len(digests) == 1 + rebuilds


def test_a_library_gets_every_clients_request_in_one_call_and_its_crash_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(processes, "WORK", tmp_path)
    code = (
        "from benchmarks.runners import *; answer_calls(lambda ts: print('noise') or [[int(t), len(ts)] for t in ts])"
    )
    program = processes.Program("library", [sys.executable, "-c", code], processes.CHECKOUT, {}, piped=True)
    monkeypatch.setattr(processes, "CHECKOUT", tmp_path)
    library = Library(name="library", program=program, encode=list, decode=list)
    try:
        turn = library.run([["1"], ["2"], ["3"]], clients=2)
        with pytest.raises(BenchmarkError, match="exited: ValueError: invalid literal"):
            library.run([["tea"]])
    finally:
        program.close()
    assert turn.answers.tolist() == [[1, 2], [2, 2], [3, 1]]
    assert len(turn.latencies) == 3
