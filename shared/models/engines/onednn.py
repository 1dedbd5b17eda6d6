"""Matrix products on oneDNN, which are up to twice as fast as torch's default, and can be in bf16.

These operators are private to torch, whose compiler calls them. ``tests/models/test_onednn.py`` pins them.
"""

import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

_AVAILABLE = torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")
_ROWS_IN_STEPS_OF = 8
"""oneDNN compiles a kernel for each number of rows, and adds in another order for very few."""
_TYPICAL_ROWS = 256


class Product(nn.Module):
    """A linear layer without gradients. Inputs, weights and outputs are rounded to `rounding`, and sums are not."""

    def __init__(self, weight: Tensor, bias: Tensor | None, rounding: torch.dtype, *, gelu: bool = False) -> None:
        """`weight` is ``[outputs, inputs]``."""
        super().__init__()
        is_native = _AVAILABLE and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self._rounding, self._kernel, self._gelu = rounding, rounding if is_native else torch.float32, gelu
        self._bias = None if bias is None else self._rounded(bias)
        self._weight = self._rounded(weight).contiguous()
        if _AVAILABLE:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_ROWS)

    def forward(self, values: Tensor) -> Tensor:
        """The result may be in `rounding` or in fp32."""
        rows = self._rounded(values).reshape(-1, values.shape[-1])
        spare = -len(rows) % _ROWS_IN_STEPS_OF
        found = self._multiply(functional.pad(rows, (0, 0, 0, spare)) if spare else rows)
        return self._rounded(found[: len(rows)]).unflatten(0, values.shape[:-1])  # type: ignore[no-any-return]

    def _multiply(self, rows: Tensor) -> Tensor:
        if not _AVAILABLE:
            found = functional.linear(rows, self._weight, self._bias)
            return functional.gelu(found) if self._gelu else found
        after, form = ("gelu", "none") if self._gelu else ("none", "")  # GELU's form "none" is the exact one
        fused: Tensor = torch.ops.mkldnn._linear_pointwise(rows, self._weight, self._bias, after, [], form)
        return fused

    def _rounded(self, values: Tensor) -> Tensor:
        return values.to(self._rounding).to(self._kernel)


def replace_linear_layers(model: nn.Module, replacement: Callable[[nn.Linear], Callable[[Tensor], Tensor]]) -> None:
    """Each keeps its place, hooks and weights, which some models read. A head is too small to matter."""
    for layer in model.modules():
        if type(layer) is nn.Linear and min(layer.in_features, layer.out_features) >= 32:
            layer.forward = replacement(layer)  # type: ignore[method-assign,assignment]
