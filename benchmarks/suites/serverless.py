"""How soon a Lambda export gives its first answer, beside a handler that uses transformers."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import numpy as np

from .. import names
from ..arena import Arena
from ..contenders import roundserve
from ..errors import BenchmarkError
from ..processes import CHECKOUT, WORK
from ..results import Duration
from ..stats import Turn

_INVOKE = """
import importlib, json, sys
print(json.dumps(importlib.import_module(sys.argv[1]).handler(json.loads(sys.argv[2]), None)), flush=True)
"""


def cold_start(arena: Arena) -> None:
    if not arena.among(names.each_of_ours(["fp32"])):
        return
    arena.stop()
    project, export = roundserve.project_for("embed", "fp32", keep=arena.keep_archives), WORK / "lambda"
    shutil.rmtree(export, ignore_errors=True)
    roundserve.command(project, "export", "embed/r1", "--for", "lambda", "--out", export)
    handlers = {
        "roundserve's export": (export, "handler"),
        "A transformers handler": (CHECKOUT, "benchmarks.contenders.plain_lambda"),
    }
    # The first of each only brings its files into the page cache.
    starts = [[_start(arena, *where) for where in handlers.values()] for _ in range(1 + arena.size(3, quick=1))][1:]
    ours, plain = map(median, zip(*starts, strict=True))
    first, second = handlers
    arena.findings.rows += [Duration(first, ours), Duration(second, plain, plain / ours)]
    note = f"{arena.to_embed.checkpoint}, from the start of a process to its first reply: the median of {len(starts)}."
    arena.findings.notes.append(note)


def _start(arena: Arena, folder: Path, module: str) -> float:
    workload = arena.to_embed
    texts = workload.texts[:1]
    command = [sys.executable, "-c", _INVOKE, module, json.dumps(workload.request(texts))]
    environment = {**os.environ, "PYTHONPATH": "", "CHECKPOINT": str(workload.folder)}
    started = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        line = process.stdout.readline()
        seconds = time.perf_counter() - started
    if b"sentence_embeddings" not in line:
        raise BenchmarkError(f"{module} gave no embeddings: {line[:200]!r}")
    workload.check(Turn(texts, np.array(workload.read(json.loads(line))), [seconds], seconds), "fp32")
    return seconds
