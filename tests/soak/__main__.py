"""The long form of every scenario, against each host. It ends by itself and talks to loopback only."""

import argparse
import os
import tempfile
from pathlib import Path

from tests.support.projects import SECRET, empty_project
from tests.support.servers import serving

from . import limits, load, privacy, storage
from .rig import BACKENDS, build_rounds
from .traffic import Traffic

parser = argparse.ArgumentParser("make soak", description=__doc__)
parser.add_argument("--backend", choices=BACKENDS, help="default: each in turn")
parser.add_argument("--requests", type=int, default=20_000)
parser.add_argument("--kills", type=int, default=10)
arguments = parser.parse_args()
os.environ["ROUNDSERVE_SECRET"] = SECRET

with tempfile.TemporaryDirectory() as scratch:
    project = empty_project(Path(scratch) / "project")
    models = build_rounds(project)
    traffic = Traffic(models)
    for backend in [arguments.backend] if arguments.backend else BACKENDS:
        with serving(project, "--all", "--backend", backend) as server, privacy.only_loopback(server) as hosts:
            mixed = load.mixed_load(server, traffic, arguments.requests, clients=64, most_growth=0.05)
            print(backend, "mixed load:", mixed, flush=True)
            print(backend, "overload:", load.overload(server, traffic), flush=True)
            print(backend, "limits:", limits.limits_from_both_sides(server), flush=True)
            print(backend, "kills:", load.killed_workers(server, traffic, arguments.kills, 16), flush=True)
            print(backend, "privacy:", privacy.nothing_leaks(server, traffic, project), flush=True)
        print(backend, "hosts at either end of any socket:", ", ".join(sorted(hosts)), flush=True)
    del os.environ["ROUNDSERVE_SECRET"]
    print("full disk:", storage.full_disk(Path(scratch), models["sentiment"]) if os.geteuid() == 0 else "needs root")
