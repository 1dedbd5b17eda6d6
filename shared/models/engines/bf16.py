"""Matrix products in bf16, on torch's oneDNN operators. All that lies between them stays in fp32."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..spec import Hardware, ModelSpec
from ..tokens import Floats, Tokens
from .base import Engine
from .batching import pack, unpack
from .dense import Dense
from .encoder import Encoder, Layer, Norm, read_encoder
from .onednn import Product, replace_linear_layers
from .torch import TorchEngine, claim, head_output, load_archived

_ALONE = 1
"""A token budget that gives each input a pass of its own."""


def open_engine(directory: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    """Rounding magnifies a change in a sum's last bit, so inputs share a pass only where that changes none."""
    claim(hardware)
    model = load_archived(directory, spec.head).requires_grad_(False)
    engine: Engine
    if encoder := read_encoder(model, spec):
        engine = Bf16Engine(encoder, spec)
        if _ignores_company(engine):
            return engine
    else:
        replace_linear_layers(model, lambda weight, bias: partial(_in_fp32, Product(weight, bias)))
        engine = TorchEngine(head_output(model, spec), spec, replace(hardware, device="cpu"))
    engine.token_budget = _ALONE
    return engine


def _in_fp32(product: Product, values: Tensor) -> Tensor:
    return product.forward(values).float()


def _ignores_company(engine: Engine) -> bool:
    """oneDNN picks its kernels by the CPU and the number of rows."""
    probe = Tokens(list(range(7)), [0] * 7, [], [])
    alone, *others = (output for count in (1, 2, 5, 19, 73) for output in engine.run_batch([probe] * count))
    return all(np.array_equal(alone, each) for each in others)


class Bf16Engine(Engine):
    """The BERT families, computed as `build/engines/packed_graph.py` describes."""

    token_budget = 512
    max_padding = None

    def __init__(self, encoder: Encoder, spec: ModelSpec) -> None:
        self._layers = [_Layer(layer, encoder.attention_heads) for layer in encoder.layers]
        self._norm = _norm(encoder.embedding_norm)
        self._encoder, self._head = replace(encoder, layers=[]), spec.head  # which lets the fp32 matrices go

    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        inputs, encoder = pack(batch), self._encoder
        embedded = encoder.words[inputs["input_ids"]] + encoder.positions[inputs["position_ids"]]
        if encoder.segments is not None:
            embedded += encoder.segments[inputs["token_type_ids"]]
        groups = inputs["group_texts"].tolist(), inputs["group_tokens"].tolist()
        with torch.inference_mode():
            hidden = self._norm(torch.from_numpy(embedded))
            for layer in self._layers:
                first_only = layer is self._layers[-1] and not self._head.per_token
                hidden = layer(hidden, *groups, torch.from_numpy(inputs["first_tokens"]) if first_only else None)
        output: Floats = hidden.numpy()
        for dense in encoder.head:
            output = dense(output)
        return unpack(output, batch, self._head)


class _Layer:
    def __init__(self, layer: Layer, heads: int) -> None:
        self._heads = heads
        self._query, self._key, self._value = map(_product, (layer.query, layer.key, layer.value))
        self._attention_out, self._attention_norm = _product(layer.attention_out), _norm(layer.attention_norm)
        self._widen, self._narrow = _product(layer.widen, gelu=True), _product(layer.narrow)
        self._output_norm = _norm(layer.output_norm)

    def __call__(self, hidden: Tensor, texts: list[int], tokens: list[int], kept: Tensor | None) -> Tensor:
        """`texts` and `tokens` count each group's. With `kept`, a row for each text, only those rows go on."""
        rounded = hidden.bfloat16()
        keys, values = (each(rounded).float().split(tokens) for each in (self._key, self._value))
        if kept is not None:
            hidden, rounded = hidden[kept], rounded[kept]
        queries = self._query(rounded).float().split(tokens if kept is None else texts)
        context = torch.cat([self._attend(*group) for group in zip(texts, queries, keys, values, strict=True)])
        hidden = self._attention_norm(hidden + self._attention_out(context))
        return self._output_norm(hidden + self._narrow(self._widen(hidden)))

    def _attend(self, texts: int, *matrices: Tensor) -> Tensor:
        shape = (texts, -1, self._heads, matrices[0].shape[1] // self._heads)
        query, key, value = (each.view(shape).transpose(1, 2) for each in matrices)
        return functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape_as(matrices[0])


def _product(dense: Dense, *, gelu: bool = False) -> Product:
    return Product(torch.from_numpy(dense.weight.T), torch.from_numpy(dense.bias), gelu=gelu)


def _norm(norm: Norm) -> Callable[[Tensor], Tensor]:
    scale, shift = torch.tensor(norm.scale), torch.tensor(norm.shift)
    return partial(functional.layer_norm, normalized_shape=scale.shape, weight=scale, bias=shift, eps=norm.epsilon)
