"""Show what the running server has loaded, with digests, workers, queues and memory.

The digests are those that are loaded, whatever has been built since. With no server, the exit status is 1.

Examples:
  roundserve status
  roundserve status --json
"""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from ..project.address import Address
from ..server.status import Loaded, Status, status_of
from ..terminal import printable, table
from ._arguments import add_management, home_of, remote_of, servers_of

_UNKNOWN = "-"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one object a line for each server")
    add_management(parser)


def run(arguments: Namespace) -> None:
    for at, server in enumerate(servers_of(remote_of(arguments) or home_of(arguments))):
        status = status_of(server)
        if arguments.json:
            print(json.dumps({"url": server.url, **asdict(status)}))
        else:
            print("\n" * bool(at) + printable(_as_text(server, status)))


def _as_text(server: Address, status: Status) -> str:
    heading = f"{status.backend} on {server.url}"
    if status.memory_bytes:
        heading += f", {_megabytes(status.memory_bytes)} beside its workers"
    rows = [["ROUND", "ROLE", "DIGEST", "WORKERS", "QUEUE", "MEMORY"]]
    rows += map(
        _row, sorted(status.rounds, key=lambda each: (each.round.partition("/")[0], len(each.round), each.round))
    )
    lines = [heading, table(rows, figures=False), *map(str, status.trials)]
    if status.refused_tokens is not None:
        lines.append(f"Requests refused for their token: {status.refused_tokens:,}")
    if not all(each.digest for each in status.rounds):
        lines.append("TorchServe shows digests and memory only on its own machine, for workers that are running.")
    return "\n".join(lines)


def _row(loaded: Loaded) -> list[str]:
    memory = sum(each.memory_bytes or 0 for each in loaded.workers)
    return [
        loaded.round,
        loaded.role,
        (loaded.digest or _UNKNOWN)[:12],
        f"{sum(each.ready for each in loaded.workers)} of {len(loaded.workers)}",
        _UNKNOWN if loaded.queued is None else f"{loaded.queued} of {loaded.queue_size}",
        _megabytes(memory) if memory else _UNKNOWN,
    ]


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.0f} MB"
