"""Tiny rounds to put under load, and a look at the processes that serve them."""

import json
import re
from contextlib import suppress
from pathlib import Path

import psutil

from shared.build.rounds import build_selection
from tests.support.checkpoints import save_checkpoint
from tests.support.projects import add_round

BACKENDS = ("torchserve", "fastapi")
MARKER = "zqxjkv"
"""Every request holds this, so that a search finds request text wherever it was written."""


def build_rounds(project, add_more=None):
    """Tiny models answer at once, which leaves the server itself to take the strain. Returns their folders."""
    models = {
        "sentiment": save_checkpoint(project.root / "models/sentiment", "bert"),
        "embed": save_checkpoint(project.root / "models/embed", "bert", "hidden"),
    }
    add_round(project, "sentiment/r1", models["sentiment"])
    add_round(project, "embed/r1", models["embed"], mode="embedding")
    add_round(project, "sentiment/r2", save_checkpoint(project.root / "models/next", "bert", seed=1))
    project.set_current(project.round("sentiment/r1"))
    if add_more:
        add_more(project, models)
    build_selection(project, [], everything=True)
    return models


def processes(server):
    command = psutil.Process(server.process.pid)
    return [command, *command.children(recursive=True)]


def workers(server, task=""):
    """The live worker processes, of one task or of all."""
    found = []
    for process in processes(server)[1:]:
        with suppress(psutil.Error, OSError):
            if re.search(r"service_worker|asgi\.worker|ServeReplica", " ".join(process.cmdline())) and task in (
                "",
                _task_of(process),
            ):
                found.append(process)
    return found


def _task_of(process):
    """A worker in fp32 maps its graph's weights, which lie beside its archive's record."""
    weights = (Path(each.path) for each in process.memory_maps() if each.path.endswith("model.onnx.data"))
    records = filter(Path.exists, (each.with_name("roundserve.json") for each in weights))
    return next((json.loads(each.read_bytes())["task"] for each in records), None)


def megabytes(group):
    return round(sum(process.memory_info().rss for process in group) / 1e6)
