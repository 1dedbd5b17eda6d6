"""What this machine is, how fast it can multiply matrices, and what else kept it busy."""

import os
import platform
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import onnxruntime
import psutil
import torch
from onnx import TensorProto, helper, numpy_helper

from .results import Limit

_LIBRARIES = ("torch", "transformers", "onnxruntime", "ctranslate2", "torchserve", "captum")
_THREAD_SETTINGS = ("OMP_NUM_THREADS", "TORCH_NUM_THREADS", "OMP_WAIT_POLICY")
# Rows, inner size and columns of the feed-forward products in the two checkpoints.
_SHAPES = ((512, 768, 3072), (512, 3072, 768), (1024, 384, 1536))


def cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    facts = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    flags = [f for f in ("avx2", "avx512f", "avx_vnni", "avx512_vnni") if f in facts.get("flags", "").split()]
    return ", ".join([f"{len(cpus())} CPUs", facts.get("model name", platform.machine()), *flags])


def describe() -> dict[str, str]:
    settings = [f"{name}={os.environ[name]}" for name in _THREAD_SETTINGS if name in os.environ]
    return {
        "Machine": ", ".join([processor(), *settings]),
        "Software": ", ".join([f"Python {platform.python_version()}", *map(_installed, _LIBRARIES)]),
    }


def _installed(library: str) -> str:
    try:
        return f"{library} {version(library)}"
    except PackageNotFoundError:
        return f"no {library}"


def measure_limits(seconds: float) -> list[Limit]:
    """The best rate of a bare matrix product in each precision, over libraries, shapes and repeats.

    numpy is left out: its BLAS is neither engine's, and some hosts pin it to an older kernel.
    """
    ways = {
        "fp32": {"onnxruntime": _onnx_fp32, "torch": _torch_fp32},
        "int8": {"onnxruntime": _onnx_int8},
    }
    limits = []
    for precision, libraries in ways.items():
        rate, library, shape = max(
            (2 * float(np.prod(shape)) / _best_time(product(*shape), seconds), library, shape)
            for library, product in libraries.items()
            for shape in _SHAPES
        )
        limits.append(Limit(precision, library, "×".join(map(str, shape)), rate / 1e9))
    return limits


def _best_time(product: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        product()
        times.append(time.perf_counter() - started)
    return min(times)


def _torch_fp32(rows: int, inner: int, columns: int) -> Callable[[], object]:
    left, right, out = torch.rand(rows, inner), torch.rand(inner, columns), torch.empty(rows, columns)
    return lambda: torch.mm(left, right, out=out)


def _onnx_fp32(rows: int, inner: int, columns: int) -> Callable[[], object]:
    left, right = np.ones((rows, inner), np.float32), np.ones((inner, columns), np.float32)
    return _onnx_product("MatMul", left, right, TensorProto.FLOAT)


def _onnx_int8(rows: int, inner: int, columns: int) -> Callable[[], object]:
    left, right = np.ones((rows, inner), np.uint8), np.ones((inner, columns), np.int8)
    return _onnx_product("MatMulInteger", left, right, TensorProto.INT32)


def _onnx_product(operator: str, left: np.ndarray, right: np.ndarray, result: int) -> Callable[[], object]:
    graph = helper.make_graph(
        [helper.make_node(operator, ["left", "right"], ["product"])],
        "product",
        [helper.make_tensor_value_info("left", helper.np_dtype_to_tensor_dtype(left.dtype), left.shape)],
        [helper.make_tensor_value_info("product", result, None)],
        # As a constant it is packed ahead of time, like a model's weights.
        [numpy_helper.from_array(right, "right")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(cpus())
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"left": left})


@dataclass
class Interference:
    """CPU seconds during timed passes that did not go to the contender whose turn it was."""

    available: float = 0
    load_generator: float = 0
    others: float = 0

    @contextmanager
    def watch(self, server_seconds: Callable[[], float] | None) -> Iterator[None]:
        """`server_seconds` is the contender's CPU clock, or None if it runs in this process."""

        def clocks() -> np.ndarray:
            server = server_seconds() if server_seconds else 0
            return np.array([server, time.perf_counter(), time.process_time(), _busy_seconds()])

        before = clocks()
        yield
        server, wall, own, busy = clocks() - before
        self.available += wall * len(cpus())
        self.load_generator += own if server_seconds else 0
        self.others += busy - server - own

    def __str__(self) -> str:
        generator, others = self.load_generator / self.available, max(0, self.others) / self.available
        return f"load generator {generator:.1%}; idle servers and all other programs {others:.1%}"


def _busy_seconds() -> float:
    times = psutil.cpu_times(percpu=True)
    return sum(t.user + t.nice + t.system + t.steal for t in (times[cpu] for cpu in cpus()))
