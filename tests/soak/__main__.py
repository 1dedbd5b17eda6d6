"""The long form of every scenario, against each host. It ends by itself and talks to loopback only."""

import argparse
import os
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from shared.keys import Key, write_keys
from tests.server.namespaces import INSIDE, check_isolated, isolated
from tests.support.projects import SECRET, empty_project
from tests.support.servers import serving

from . import changes, limits, load, modes, privacy, storage
from .rig import BACKENDS, build_rounds
from .traffic import Traffic


def soak(backend, scratch, requests, kills):
    """Yields the name and the figures of each scenario."""
    os.environ["ROUNDSERVE_SECRETS_FILE"] = str(scratch / "secrets.json")
    write_keys(scratch / "secrets.json", [Key(SECRET)])
    project = empty_project(scratch / "project")
    models = build_rounds(project, modes.add_rounds)
    traffic = Traffic(models)
    traffic.other = modes.OtherModes(project, traffic.texts)
    tasks = dict.fromkeys(each.task for each in project.rounds())
    watched = nullcontext if backend == "ray" else privacy.only_loopback  # Ray runs where there is no other network
    with serving(project, *tasks, "--backend", backend) as server, watched(server):
        yield "mixed load", load.mixed_load(server, traffic, requests, clients=64, most_growth=0.05)
        if backend != "ray":
            yield "overload", load.overload(server, traffic)
            yield "limits", limits.limits_from_both_sides(server)
            yield "privacy", privacy.nothing_leaks(server, traffic, project)
        yield "changes", changes.changes_under_load(server, traffic, project, backend, clients=16)
        yield "kills", load.killed_workers(server, traffic, kills, clients=16)
        yield "frozen worker", changes.frozen_worker(server, traffic, backend, clients=16)
    if backend == BACKENDS[0]:
        yield "full disk", storage.full_disk(scratch, models["sentiment"]) if os.geteuid() == 0 else "needs root"


parser = argparse.ArgumentParser("make soak", description=__doc__)
parser.add_argument("--backend", choices=[*BACKENDS, "ray"], help="default: all but ray, which needs root")
parser.add_argument("--requests", type=int, default=20_000)
parser.add_argument("--kills", type=int, default=10)
arguments = parser.parse_args()
if arguments.backend == "ray":
    if not os.environ.get(INSIDE):
        sys.exit(subprocess.run(**isolated(sys.executable, "-m", "tests.soak", *sys.argv[1:])).returncode)
    check_isolated()
for variable in [name for name in os.environ if name.startswith("ROUNDSERVE_")]:
    del os.environ[variable]
for backend in [arguments.backend] if arguments.backend else BACKENDS:
    with tempfile.TemporaryDirectory() as folder:
        for name, figures in soak(backend, Path(folder), arguments.requests, arguments.kills):
            print(f"{backend}, {name}: {figures}", flush=True)
