"""The peers that are libraries, with no HTTP to pay for."""

import shutil
import sys
from pathlib import Path

from .. import names
from ..errors import BenchmarkError
from ..processes import CACHE, CHECKOUT, WORK, Program, build_once, digest, run
from ..tasks import PipelineWorkload
from ..workloads import Workload, download
from .base import Library
from .environments import QUIET, pins, python_of

_ENVIRONMENT = {**QUIET, "PYTHONPATH": str(CHECKOUT)}
# fastembed's own copy of the checkpoint is the same graph, under another account.
_FASTEMBED_GRAPH = ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")


def start(name: str, workload: Workload) -> Library:
    python, precision, limit = Path(sys.executable), names.arithmetic(name), str(workload.max_tokens)
    if name == names.SENTENCE_TRANSFORMERS:
        runner, arguments = "sentence_transformers", [str(workload.folder)]
    elif isinstance(workload, PipelineWorkload):
        runner, arguments = "pipeline", [workload.pipeline, str(workload.folder), str(names.PIPELINES[name])]
    elif name == names.FASTEMBED:
        python, runner = python_of("fastembed"), "fastembed"
        arguments = [workload.checkpoint, str(_for_fastembed())]
    elif name.startswith("openvino"):
        python, runner = python_of("openvino"), "openvino"
        arguments = [str(_for_openvino(workload, python)), precision, limit]
    else:
        runner, arguments = "ctranslate2", [str(_for_ctranslate2(workload)), precision, limit, str(workload.folder)]
    command = [str(python), "-m", f"benchmarks.runners.{runner}", *arguments]
    program = Program(f"{workload.task}-{name}", command, WORK, _ENVIRONMENT, piped=True)
    library = Library(name=name, program=program, encode=list, decode=list)
    return library.started(lambda: library.run([workload.texts[:1]]))


def _for_fastembed() -> Path:
    source, folder = download(*_FASTEMBED_GRAPH), CACHE / "fastembed" / "embed"

    def gather() -> None:
        for path in [source / _FASTEMBED_GRAPH[1], *source.glob("*.json")]:
            shutil.copyfile(path, folder / path.name)

    return build_once(folder, source.name, gather)


def _for_openvino(workload: Workload, python: Path) -> Path:
    folder, script = CACHE / "openvino" / workload.task, CHECKOUT / "benchmarks" / "runners" / "openvino_convert.py"
    command = [str(python), "-m", f"benchmarks.runners.{script.stem}", str(workload.folder), str(folder)]
    recipe = digest([workload.folder.name, pins("openvino").read_bytes(), script.read_bytes()])
    return build_once(folder, recipe, lambda: run(command, env=_ENVIRONMENT))


def _for_ctranslate2(workload: Workload) -> Path:
    try:
        import ctranslate2
    except ImportError as error:
        raise BenchmarkError('needs CTranslate2: pip install ".[ctranslate2]"') from error
    folder = CACHE / "ctranslate2" / workload.task

    def convert() -> None:
        ctranslate2.converters.TransformersConverter(str(workload.folder)).convert(str(folder), force=True)
        workload.tokenizer.backend_tokenizer.save(str(folder / "tokenizer.json"))

    return build_once(folder, digest([workload.folder.name, ctranslate2.__version__]), convert)
