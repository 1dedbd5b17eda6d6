"""Build rounds where needed, and serve them until Ctrl-C.

It prints a line starting "Ready" once every round has answered a real request.

Examples:
  roundserve serve
  roundserve serve sentiment hs/r2 hs/r4 --port 9080
  roundserve serve --store /srv/archives --backend fastapi
  roundserve serve sentiment --workers 2 --threads 1 --limit characters=5000
  roundserve serve sentiment --record-share 10% --retention 30d
  MAX_REPLICAS=8 roundserve serve sentiment --backend ray --ray-address auto
"""

import os
import signal
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..archive.record import Record
from ..errors import ConfigError
from ..examples import URL_HELP, open_store
from ..examples.errors import StoreError
from ..models.cpus import has_bf16
from ..project.project import Project
from ..project.secrets import ensure_key
from ..project.store import Home, Store, StoredRound
from ..project.tokens import remark_on_tokens
from ..project.trials import RETENTION
from ..server.backends import BACKENDS, open_backend
from ..server.launch import Launch, announce
from ..server.leftovers import watched
from ..server.log import rotating
from ..server.overrides import THREADS, read_overrides, remark_on_strays
from ..server.traffic.recorder import what_is_stored
from ..service.recording import Recording
from ..terminal import say
from ._arguments import add_selection
from ._durations import add_retention
from ._shares import share_of_traffic


def add_arguments(parser: ArgumentParser) -> None:
    add_selection(parser)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--locked", action="store_true", help="fail where a round differs from its round.lock")
    source.add_argument(
        "--store", type=Path, metavar="DIR", help="serve these archives, by default each task's current one; no build"
    )
    parser.add_argument("--port", type=int, metavar="N", help="use ports N to N+4 (default: from config.properties)")
    parser.add_argument("--no-auth", action="store_true", help="answer requests that have no token")
    parser.add_argument("--workers", metavar="N", help="processes for each round (default: as it was built)")
    parser.add_argument("--threads", metavar="N", help="threads for each worker (default: its share of the CPUs)")
    parser.add_argument(
        "--limit", action="append", default=[], metavar="NAME=N", help="change a limit of every round; may be repeated"
    )
    parser.add_argument("--backend", choices=BACKENDS, default=BACKENDS[0], help="the host (default: %(default)s)")
    parser.add_argument(
        "--ray-address", metavar="HOST:PORT", help="join this Ray cluster (default: start a private one)"
    )
    group = parser.add_argument_group("recording traffic in the store of examples (off by default)")
    group.add_argument(
        "--record", action="store_true", help="store every request that gets a prediction, and its reply"
    )
    group.add_argument("--record-share", type=share_of_traffic, metavar="X", help="store only this part of them: 10%%")
    add_retention(group, "they")
    group.add_argument("--examples", metavar="URL", help=URL_HELP)


def run(arguments: Namespace) -> None:
    home = Store.at(arguments.store) if arguments.store else Project.find()
    overrides = read_overrides(arguments.workers, arguments.threads, arguments.limit)
    remark_on_strays(overrides, home.rounds())
    recording = _recording(arguments, home)
    launch = Launch.plan(home, arguments.port, overrides, auth=not arguments.no_auth)
    launch = replace(launch, recording=recording, examples=arguments.examples)
    server = open_backend(arguments.backend, launch, arguments.ray_address)
    if launch.auth:
        remark_on_tokens(arguments.backend)
    # Set for SIGINT too, because a shell starts background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    rounds = _rounds(home, arguments)
    _remark_on_bf16(rounds)
    if THREADS in overrides:
        os.environ["TORCH_NUM_THREADS"] = str(overrides[THREADS])  # which the code of every archive reads
    playground = getattr(server, "playground_url", None)  # TorchServe serves no pages
    try:
        with (
            watched(launch.directory),
            server.running(rounds) as address,
            announce(launch, address, rounds, playground),
            rotating(launch.log),
        ):
            server.wait()
    except KeyboardInterrupt:
        return


def _recording(arguments: Namespace, home: Home) -> Recording | None:
    if not (arguments.record or arguments.record_share):
        if arguments.retention:
            raise ConfigError("--retention is for recorded traffic; add --record, or --record-share X")
        return None
    try:
        open_store(home, arguments.examples, wait=2).close()
    except StoreError as error:
        say(f"Warning: traffic is dropped for as long as {error}")
    recording = Recording(arguments.record_share or 1, arguments.retention or RETENTION)
    say(f"Recording {100 * recording.share:g}% of the traffic. {what_is_stored(recording.retention)}")
    return recording


def _remark_on_bf16(rounds: list[StoredRound]) -> None:
    for each in rounds:
        if not has_bf16() and any(spec.precision == "bf16" for spec in Record.load(each.archive).models.values()):
            say(f"This CPU has no bf16, so here {each.name} runs in fp32")


def _rounds(home: Home, arguments: Namespace) -> list[StoredRound]:
    if isinstance(home, Project):
        from ..build.rounds import build_selection  # a store is served where the tools that build are not installed

        built = build_selection(home, arguments.rounds, everything=arguments.all, locked=arguments.locked)
        return [StoredRound.of(each.archive) for each in home.in_load_order(built)]
    rounds = home.select(arguments.rounds, everything=arguments.all)
    for record in (Record.load(each.archive) for each in rounds):
        with suppress(OSError, RuntimeError):  # with nowhere to write one, the round says how to give it a key
            ensure_key(record)
    return rounds
