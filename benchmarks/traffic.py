"""What recording costs in throughput, and a shadow in latency, on the starter sentiment round.

python -m benchmarks.traffic [--turns N] [--sentences FILE] [--precision P] [--only WHAT]

Two servers, alike but for the feature, take turns on the same texts.
"""

import json
import math
import os
import random
import shutil
import sys
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean, median, stdev
from urllib.request import urlopen

from prometheus_client.parser import text_string_to_metric_families

from .client import HOST, Reply, post_all
from .contenders.roundserve import ENVIRONMENT, command, project_for
from .data import Data, deal
from .errors import BenchmarkError
from .names import PRECISIONS
from .processes import Program, free_ports, say

_TASK = "sentiment"
_CLIENTS = 16
_TURN_SECONDS = 1.5
_LIGHT_RATE = 10
"""Requests a second, at random times."""
_LIGHT_REQUESTS = 20
_WARM_UP_REQUESTS = {"fastapi": 200, "torchserve": 2000}
_PARTS = ("fastapi", "shadow", "torchserve")


class _Server:
    def __init__(self, project: Path, backend: str, *flags: str) -> None:
        self.port = free_ports(5)
        words = [sys.executable, "-m", "shared", "serve", _TASK, "--no-auth", "--backend", backend, *flags]
        variables = ENVIRONMENT | {"ROUNDSERVE_PRELOAD_INSIGHTS": "0"}
        self.program = Program(f"traffic-{self.port}", [*words, "--port", str(self.port)], project, variables)

    def check_ready(self) -> None:
        if b"\nReady" not in b"\n" + self.program.log.read_bytes():
            raise BenchmarkError('it has not printed "Ready"')

    def ask(self, texts: Sequence[str], clients: int = 1) -> list[Reply]:
        return post_all(self.port, f"/predictions/{_TASK}", [{"text": text} for text in texts], clients)

    def reading(self, name: str) -> float:
        with urlopen(f"http://{HOST}:{self.port + 2}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        return sum(each.value for family in families for each in family.samples if each.name == name)


@contextmanager
def _pair(project: Path, backend: str, *flags: str) -> Iterator[tuple[_Server, _Server]]:
    """Without the flags, and with them."""
    (project / "archives" / "trials.json").unlink(missing_ok=True)
    shutil.rmtree(project / ".examples", ignore_errors=True)
    servers = _Server(project, backend), _Server(project, backend, *flags)
    try:
        for server in servers:
            server.program.wait_for(server.check_ready)
            server.ask(["good"] * _WARM_UP_REQUESTS[backend], 32)
        yield servers
    finally:
        for server in servers:
            server.program.close()
        (project / "archives" / "trials.json").unlink(missing_ok=True)


def _in_turns(
    servers: Sequence[_Server], hands: list[list[str]], play: Callable[[_Server, list[str], int], list[float]]
) -> list[list[list[float]]]:
    """By server and turn. Each goes first in every other turn, and is idle again before the other begins."""
    found: dict[_Server, list[list[float]]] = {server: [] for server in servers}
    for number, texts in enumerate(hands):
        for server in servers[:: -1 if number % 2 else 1]:
            found[server].append(play(server, texts, number))
    return list(found.values())


def _loaded(server: _Server, texts: list[str], _: int) -> list[float]:
    """The seconds that it took, and the CPU seconds, the last write included."""
    before = server.program.cpu_seconds()
    replies = server.ask(texts, _CLIENTS)
    time.sleep(0.6)
    seconds = max(each.received for each in replies) - min(each.sent for each in replies)
    return [seconds, server.program.cpu_seconds() - before]


def _light(server: _Server, texts: list[str], number: int) -> list[float]:
    rng, latencies, due = random.Random(number), [], time.perf_counter()
    for text in texts:
        due += rng.expovariate(_LIGHT_RATE)
        time.sleep(max(0, due - time.perf_counter()))
        latencies.append(server.ask([text])[0].seconds)
    time.sleep(0.2)
    return latencies


def _margin(ratios: Sequence[float]) -> str:
    """Two standard errors, from the turns."""
    return f"±{2 * stdev(ratios) / math.sqrt(len(ratios)):.1%}"


def recording(project: Path, backend: str, texts: list[str], turns: int) -> str:
    with _pair(project, backend, "--record") as servers:
        (sample,) = deal(texts, 1, 4 * _CLIENTS)
        seconds = min(_loaded(server, sample, 0)[0] for server in servers)
        count = max(len(sample), round(len(sample) * _TURN_SECONDS / seconds))
        without, recorded = _in_turns(servers, deal(texts, turns, count), _loaded)
        rows, dropped = (servers[1].reading(f"roundserve_{each}_total") for each in ("recorded", "recording_dropped"))
    if rows < turns * count:
        raise BenchmarkError(f"only {rows:,.0f} exchanges were recorded, and {dropped:,.0f} dropped")
    before, after = (count / fmean(seconds for seconds, _ in each) for each in (without, recorded))
    cpu = [1000 * fmean(seconds for _, seconds in each) / count for each in (without, recorded)]
    margin = _margin([a[0] / b[0] for a, b in zip(without, recorded, strict=True)])
    return (
        f"Recording on {backend}, {_CLIENTS} clients: {before:.1f} -> {after:.1f} requests a second, "
        f"a cost of {1 - after / before:+.1%} {margin} (target: under 5%). "
        f"CPU for a request: {cpu[0]:.2f} -> {cpu[1]:.2f} ms. {rows:,.0f} stored, {dropped:,.0f} dropped."
    )


def shadow(project: Path, texts: list[str], turns: int) -> str:
    """The candidate is the same model, so it has as much to do as the current round."""
    if not (folder := project / "tasks" / _TASK / "r99").exists():
        shutil.copytree(folder.with_name("r1"), folder, ignore=shutil.ignore_patterns("round.lock"))
        config = folder / "setup_config.json"
        config.write_text(json.dumps(json.loads(config.read_text()) | {"my_round_id": 99}))
    command(project, "build", f"{_TASK}/r99")
    with _pair(project, "fastapi") as servers:
        url, management_url = (f"http://{HOST}:{servers[1].port + at}" for at in (0, 1))
        command(project, "promote", f"{_TASK}/r99", "--shadow", "--url", url, "--management-url", management_url)
        servers[1].program.settle()
        without, shadowed = _in_turns(servers, deal(texts, turns, _LIGHT_REQUESTS), _light)
        ran, dropped = (servers[1].reading(f"roundserve_shadow_{each}_total") for each in ("requests", "dropped"))
    if not ran:
        raise BenchmarkError("the shadow ran no request")
    before, after = (1000 * median(seconds for turn in each for seconds in turn) for each in (without, shadowed))
    margin = _margin([median(b) / median(a) for a, b in zip(without, shadowed, strict=True)])
    return (
        f"A shadow on fastapi, {_LIGHT_RATE} requests a second: p50 {before:.1f} -> {after:.1f} ms, "
        f"{after / before - 1:+.1%} {margin} (target: under 25%). It ran {ran:,.0f} and dropped {dropped:,.0f}."
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=8, choices=range(2, 101), metavar="N", help="default: 8")
    parser.add_argument("--sentences", type=Path, metavar="FILE", help="JSON Lines (default: generated sentences)")
    parser.add_argument("--precision", choices=PRECISIONS, default="fp32")
    parser.add_argument("--only", choices=_PARTS, action="append")
    arguments = parser.parse_args()
    os.environ.pop("ROUNDSERVE_EXAMPLES_URL", None)
    try:
        name, examples = Data(sentences=arguments.sentences).examples("classify")
        texts = sorted((each.text for each in examples), key=len)
        project = project_for(_TASK, arguments.precision, keep=False)
        (project / "tasks" / _TASK / "current").write_text("r1\n")
        say(f"{_TASK}/r1 in {arguments.precision}, on {name}, recording to SQLite")
        for part in arguments.only or _PARTS:
            is_shadow, turns = part == "shadow", arguments.turns
            print(shadow(project, texts, turns) if is_shadow else recording(project, part, texts, turns), flush=True)
    except BenchmarkError as error:
        sys.exit(f"The benchmark failed: {error}")


if __name__ == "__main__":
    main()
