"""How fast this machine can multiply matrices, which bounds every contender."""

import time
from collections.abc import Callable

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

from .machine import cpus

Product = Callable[[], object]

# Rows, inner size and columns of the feed-forward products in the two checkpoints.
_SHAPES = ((512, 768, 3072), (512, 3072, 768), (1024, 384, 1536))


def operations_per_second(arithmetic: str, seconds: float = 0.1) -> float:
    """The best rate of a bare matrix product, over libraries, shapes and repeats.

    numpy is left out: its BLAS is no engine's, and some hosts pin it to an older kernel.
    """
    ways = {"fp32": [_onnx_fp32, _torch_fp32], "bf16": [_torch_bf16], "int8": [_onnx_int8]}[arithmetic]
    return max(2 * float(np.prod(shape)) / _best_time(way(*shape), seconds) for way in ways for shape in _SHAPES)


def _best_time(product: Product, seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        product()
        times.append(time.perf_counter() - started)
    return min(times)


def _torch_fp32(rows: int, inner: int, columns: int) -> Product:
    return _torch_product(torch.rand(rows, inner), torch.rand(inner, columns))


def _torch_bf16(rows: int, inner: int, columns: int) -> Product:
    return _torch_product(torch.rand(rows, inner).bfloat16(), torch.rand(inner, columns).bfloat16())


def _torch_product(left: torch.Tensor, right: torch.Tensor) -> Product:
    out = left @ right
    return lambda: torch.mm(left, right, out=out)


def _onnx_fp32(rows: int, inner: int, columns: int) -> Product:
    left, right = np.ones((rows, inner), np.float32), np.ones((inner, columns), np.float32)
    return _onnx_product("MatMul", left, right, TensorProto.FLOAT)


def _onnx_int8(rows: int, inner: int, columns: int) -> Product:
    left, right = np.ones((rows, inner), np.uint8), np.ones((inner, columns), np.int8)
    return _onnx_product("MatMulInteger", left, right, TensorProto.INT32)


def _onnx_product(operator: str, left: np.ndarray, right: np.ndarray, result: int) -> Product:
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
