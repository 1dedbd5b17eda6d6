"""infinity-emb, on each of its fp32 engines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..client import HOST
from ..processes import CACHE, WORK, Command, Program, build_once, digest, free_ports, run
from ..tasks import Reranking
from ..workloads import Embeddings, Workload
from .base import Served
from .environments import QUIET, pins, python_of

_ENVIRONMENT = {**QUIET, "HF_HOME": str(CACHE / "infinity-home")}
ENGINES = {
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


def start(name: str, workload: Workload) -> Served:
    python, port, embeds = python_of("infinity"), free_ports(1), isinstance(workload, Embeddings)
    folder = _export(workload, python) if name == "infinity-optimum" else workload.folder
    command = [str(python.with_name("infinity_emb")), "v2", "--host", HOST, "--port", str(port)]
    command += ["--model-id", str(folder), *ENGINES[name], *_OPTIONS]
    if embeds:
        command += ["--pooling-method", "mean"]

    def encode(texts: Sequence[str]) -> object:
        return {"model": "model"} | (
            workload.request(texts) if isinstance(workload, Reranking) else {"input": list(texts)}
        )

    def decode(reply: Any) -> Any:
        return [entry["embedding"] for entry in reply["data"]] if embeds else workload.read(reply.get("data", reply))

    served = Served(
        name=name,
        program=Program(f"{workload.task}-{name}", command, WORK, _ENVIRONMENT),
        port=port,
        path="/embeddings" if embeds else "/rerank" if isinstance(workload, Reranking) else "/classify",
        encode=encode,
        decode=decode,
        warm_up_requests=256,
    )
    return served.started(lambda: served.run([workload.texts[:1]]))


def recipe() -> str:
    """Changes with whatever could change which engine is fastest."""
    return digest([pins("infinity").read_bytes(), repr((ENGINES, _OPTIONS))])


def _export(workload: Workload, python: Path) -> Path:
    """The ONNX engine converts nothing itself, so give it optimum's own export of the checkpoint."""
    folder = CACHE / "infinity-onnx" / workload.task
    task = "feature-extraction" if isinstance(workload, Embeddings) else "text-classification"
    command: Command = [python, "-c", _EXPORT, workload.folder, folder, task]
    return build_once(folder, digest([recipe(), workload.folder.name]), lambda: run(command, env=_ENVIRONMENT))
