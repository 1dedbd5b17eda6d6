"""infinity-emb in an environment of its own, on whichever of its fp32 engines is fastest here."""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..client import HOST
from ..data import chunks, deal
from ..errors import BenchmarkError
from ..machine import processor
from ..processes import WORK, Command, Server, build_once, digest, free_ports, run, say
from ..results import Trial
from ..stats import Pass, throughput
from ..workloads import Classification, Workload
from .base import ServedRound

_TORCH = "torch==2.13.0"
_REQUIREMENTS = Path(__file__).with_name("infinity-requirements.txt")
_VENV = WORK / "infinity-venv"
_ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "INFINITY_ANONYMOUS_USAGE_STATS": "0",
    "HF_HUB_OFFLINE": "1",
    "HF_HOME": str(WORK / "infinity-home"),
    "PYTHONPATH": "",
}
_ENGINES = {
    "infinity-torch": ["--engine", "torch", "--no-bettertransformer"],
    "infinity-bettertransformer": ["--engine", "torch", "--bettertransformer"],
    "infinity-optimum": ["--engine", "optimum", "--onnx-do-not-prefer-quantized"],
    "infinity-ctranslate2": ["--engine", "ctranslate2", "--no-bettertransformer"],
}
# Its warm-up runs full batches of 512 tokens, which would count against its start-up time and peak memory.
_OPTIONS = ["--device", "cpu", "--dtype", "float32", "--no-vector-disk-cache", "--no-model-warmup"]
_OPTIONS += ["--log-level", "warning", "--served-model-name", "model"]
# optimum 1.x was written for the exporter that torch no longer picks by default.
_EXPORT = """
import functools, sys, torch
torch.onnx.export = functools.partial(torch.onnx.export, dynamo=False)
from optimum.exporters.onnx import main_export
main_export(sys.argv[1], sys.argv[2], task=sys.argv[3], library_name="transformers")
"""
FASTEST = "fastest"


def start(name: str, workload: Workload) -> ServedRound:
    _install()
    folder = _export(workload) if name == "infinity-optimum" else workload.folder
    port = free_ports(1)
    command = [str(_VENV / "bin" / "infinity_emb"), "v2", "--host", HOST, "--port", str(port)]
    command += ["--model-id", str(folder), *_ENGINES[name], *_OPTIONS]
    if not isinstance(workload, Classification):
        command += ["--pooling-method", "mean"]

    def decode(reply: Any) -> list[list[float]]:
        if not isinstance(workload, Classification):
            return [entry["embedding"] for entry in reply["data"]]
        scores = [{entry["label"].lower(): entry["score"] for entry in row} for row in reply["data"]]
        return [[row[label] for label in workload.labels] for row in scores]

    return ServedRound(
        name=name,
        server=Server(f"{workload.name}-{name}", command, port, WORK, _ENVIRONMENT),
        path="/classify" if isinstance(workload, Classification) else "/embeddings",
        encode=lambda texts: {"model": "model", "input": list(texts)},
        decode=decode,
    ).started()


def trials(workload: Workload, *, quick: bool) -> list[Trial]:
    """How every engine did, from the first run with this machine, these texts and these versions."""
    _install()
    key = digest([_REQUIREMENTS.read_bytes(), repr((_ENGINES, _OPTIONS, quick)), processor(), *workload.texts])
    folder = WORK / "infinity-trials" / f"{workload.name}-{key}"
    path = folder / "trials.json"
    build_once(folder, "1", lambda: path.write_text(json.dumps([*map(asdict, _try_all(workload, quick))])))
    return [Trial(**row) for row in json.loads(path.read_text())]


def _try_all(workload: Workload, quick: bool) -> list[Trial]:
    found, running = [], []
    try:
        for name in _ENGINES:
            say(f"trying {name}")
            try:
                running.append(start(name, workload))
            except BenchmarkError as error:
                found.append(Trial(workload.name, name, None, None, str(error)))
        for clients in workload.client_counts:
            found += _race(workload, running, clients, passes=1 if quick else 3)
    finally:
        for contender in running:
            contender.server.stop()
    if not any(trial.outcome == FASTEST for trial in found):
        raise BenchmarkError("no engine runs. " + " ".join(f"{t.contender} {t.outcome}." for t in found))
    return found


def _race(workload: Workload, engines: list[ServedRound], clients: int, passes: int) -> list[Trial]:
    size = workload.texts_per_request
    turns: dict[str, list[Pass]] = {engine.name: [] for engine in engines}
    failures = {}
    for texts in deal(workload.texts, passes + 1, max(32, 2 * clients * size)):
        for engine in engines:
            try:
                turns[engine.name].append(engine.run(chunks(texts, size), clients))
                workload.check(turns[engine.name][-1], "fp32")
            except BenchmarkError as error:
                failures[engine.name] = str(error)
    # The first pass only warms up.
    rates = {name: throughput(done[1:]) for name, done in turns.items() if name not in failures}
    ranked = [
        Trial(workload.name, name, clients, rate, "slower")
        for name, rate in sorted(rates.items(), key=lambda item: -item[1])
    ]
    failed = [Trial(workload.name, name, clients, None, reason) for name, reason in failures.items()]
    return [*(replace(trial, outcome=FASTEST) for trial in ranked[:1]), *ranked[1:], *failed]


def _install() -> None:
    def install() -> None:
        pip = [str(_VENV / "bin" / "python"), "-m", "pip", "install", "--quiet"]
        run([sys.executable, "-m", "venv", _VENV])
        # torch goes first and pinned, or infinity's open range pulls in the newest CUDA build.
        run([*pip, _TORCH])
        run([*pip, "--requirement", _REQUIREMENTS])

    # A change of pins updates the environment; making it anew takes minutes.
    build_once(_VENV / "installed", digest([_TORCH, _REQUIREMENTS.read_bytes()]), install)


def _export(workload: Workload) -> Path:
    """The ONNX engine converts nothing itself, so give it optimum's own export of the checkpoint."""
    folder = WORK / "infinity-onnx" / workload.name
    task = "text-classification" if isinstance(workload, Classification) else "feature-extraction"
    command: Command = [_VENV / "bin" / "python", "-c", _EXPORT, workload.folder, folder, task]
    recipe = digest([_REQUIREMENTS.read_bytes(), workload.folder.name])
    return build_once(folder, recipe, lambda: run(command, env=_ENVIRONMENT))
