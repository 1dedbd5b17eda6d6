"""Tiny rounds to put under load, and a look at the processes that serve them."""

from contextlib import suppress

import psutil

from shared.build.rounds import build_selection
from tests.support.checkpoints import save_checkpoint
from tests.support.projects import add_round

BACKENDS = ("torchserve", "fastapi")
MARKER = "zqxjkv"
"""Every request holds this, so that a search finds request text wherever it was written."""


def build_rounds(project):
    """Tiny models answer at once, which leaves the server itself to take the strain. Returns their folders."""
    models = {
        "sentiment": save_checkpoint(project.root / "models/sentiment", "bert"),
        "embed": save_checkpoint(project.root / "models/embed", "bert", "hidden"),
    }
    add_round(project, "sentiment/r1", models["sentiment"])
    add_round(project, "embed/r1", models["embed"], mode="embedding")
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
            if "worker" in " ".join(process.cmdline()) and task in _record_of(process):
                found.append(process)
    return found


def _record_of(process):
    """A worker maps its graph's weights, which lie beside its archive's record."""
    weights = next((each.path for each in process.memory_maps() if each.path.endswith("model.onnx.data")), "")
    with open(weights.replace("model.onnx.data", "roundserve.json")) as record:  # noqa: PTH123
        return next(line for line in record if '"task"' in line)


def megabytes(group):
    return round(sum(process.memory_info().rss for process in group) / 1e6)
