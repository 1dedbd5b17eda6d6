"""Matrix products on oneDNN, which has bf16, and uses AVX-512 on every CPU that has it.

These operators are private to torch, whose compiler calls them. ``tests/models/test_onednn.py`` pins them.
"""

import platform
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_ROWS_IN_STEPS_OF = 8
"""oneDNN compiles a kernel for each number of rows, and adds in another order for very few."""
_TYPICAL_ROWS = 256


class Product(nn.Module):
    """A linear layer in bf16, without gradients. Inputs, weights and outputs are rounded, and sums are not.

    Where oneDNN has no bf16, the rounded values are multiplied in fp32.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, *, gelu: bool = False) -> None:
        """`weight` is ``[outputs, inputs]``."""
        super().__init__()
        is_native = _AVAILABLE and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self._kernel, self._gelu = torch.bfloat16 if is_native else torch.float32, gelu
        self._bias = None if bias is None else self._rounded(bias)
        self._weight = _packed(self._rounded(weight)) if _AVAILABLE else self._rounded(weight)

    def forward(self, values: Tensor) -> Tensor:
        """The result may be in bf16 or in fp32."""
        rows = self._rounded(values).reshape(-1, values.shape[-1])
        spare = -len(rows) % _ROWS_IN_STEPS_OF
        found = self._multiply(functional.pad(rows, (0, 0, 0, spare)) if spare else rows)
        return self._rounded(found[: len(rows)]).unflatten(0, values.shape[:-1])  # type: ignore[no-any-return]

    def _multiply(self, rows: Tensor) -> Tensor:
        if _AVAILABLE:
            return _linear(rows, self._weight, self._bias, gelu=self._gelu)
        found = functional.linear(rows, self._weight, self._bias)
        return functional.gelu(found) if self._gelu else found

    def _rounded(self, values: Tensor) -> Tensor:
        return values.bfloat16().to(self._kernel)


class Frozen:
    """A linear layer in fp32 whose backward pass gives only the input's gradient."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    def __call__(self, values: Tensor) -> Tensor:
        return _FrozenLinear.apply(values, self)  # type: ignore[no-untyped-call,no-any-return]

    @cached_property
    def for_outputs(self) -> Tensor:
        """Like `for_gradients` a copy, so it is made only once an insight is asked for."""
        return _packed(self.weight)

    @cached_property
    def for_gradients(self) -> Tensor:
        return _packed(self.weight.T)


class _FrozenLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, layer: Frozen) -> Tensor:
        context.layer = layer
        return _linear(values, layer.for_outputs, layer.bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return _linear(gradients[0], context.layer.for_gradients), None


def speed_up_gradients(model: Any) -> None:
    """torch's default products leave AVX-512 unused on AMD's CPUs. With AVX2 alone they are the faster."""
    if _AVAILABLE and model.device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512":
        replace_linear_layers(model, Frozen)


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return packed


def _linear(values: Tensor, packed: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Tensor:
    after, form = ("gelu", "none") if gelu else ("none", "")  # GELU's form "none" is the exact one
    found: Tensor = torch.ops.mkldnn._linear_pointwise(values, packed, bias, after, [], form)
    return found


def replace_linear_layers(
    model: Any, replacement: Callable[[Tensor, Tensor | None], Callable[[Tensor], Tensor]]
) -> None:
    """Each keeps its place, hooks and weights, which some models read. A head is too small to matter."""
    for layer in model.modules():
        is_transposed = type(layer).__name__ == "Conv1D"  # GPT-2's linear layer
        if (is_transposed or type(layer) is nn.Linear) and min(layer.weight.shape) >= 32:
            layer.forward = replacement(layer.weight.T if is_transposed else layer.weight, layer.bias)
