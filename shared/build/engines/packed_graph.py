"""An ONNX graph for the BERT families that computes nothing but what the answer needs.

- Inputs lie end to end in one ``[tokens, width]`` matrix, so no matrix product sees padding.
- Attention runs fused, once for each group of inputs of equal length. It needs no mask, and an
  input meets the same arithmetic alone and in any batch.
- For a head that reads only the first token, the last layer computes only that token.

`engines.onnx.PackedEngine` feeds it.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from ...models.engines.encoder import Encoder, Layer, Norm
from ...models.spec import Head
from .graph import Graph, as_model

_ACTIVATIONS = {"identity": "Identity", "relu": "Relu", "tanh": "Tanh"}


@dataclass(frozen=True)
class _Rows:
    """Where each group's rows start and end in a packed matrix; both are ``[groups, 1]``."""

    starts: str
    ends: str


def packed_graph(encoder: Encoder, head: Head) -> onnx.ModelProto:
    return _Writer(encoder).write(head)


class _Writer:
    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.graph = graph = Graph("packed")
        self.width = encoder.words.shape[1]
        self.groups = graph.op("Size", "group_texts")
        self.all_tokens = self._rows("group_tokens")

    def write(self, head: Head) -> onnx.ModelProto:
        graph, encoder = self.graph, self.encoder
        words = graph.op("Gather", encoder.words, "input_ids")
        if encoder.segments is not None:
            words = graph.op("Add", words, graph.op("Gather", encoder.segments, "token_type_ids"))
        positions = graph.op("Gather", encoder.positions, "position_ids")
        hidden = self._norm(graph.op("Add", words, positions), encoder.embedding_norm)
        for layer in encoder.layers:
            hidden = self._layer(hidden, layer, first_only=layer is encoder.layers[-1] and not head.per_token)
        for dense in encoder.head:
            hidden = graph.op(_ACTIVATIONS[dense.activation], graph.op("Gemm", hidden, dense.weight, dense.bias))
        graph.op("Identity", hidden, output="output")

        sizes = {"input_ids": "tokens", "position_ids": "tokens", "group_texts": "groups", "group_tokens": "groups"}
        sizes |= {"token_type_ids": "tokens"} if encoder.segments is not None else {}
        sizes |= {"first_tokens": "texts"} if not head.per_token else {}
        inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [size]) for name, size in sizes.items()]
        output = helper.make_tensor_value_info("output", TensorProto.FLOAT, [None, None])
        return as_model(graph.finish(inputs, [output]))

    def _layer(self, hidden: str, layer: Layer, *, first_only: bool) -> str:
        op = self.graph.op
        keys, values = op("MatMul", hidden, layer.key.weight), op("MatMul", hidden, layer.value.weight)
        if first_only:
            hidden = op("Gather", hidden, "first_tokens")
        queries = op("Add", op("MatMul", hidden, layer.query.weight), layer.query.bias)
        context = self._attention(queries, keys, values, self._rows("group_texts") if first_only else self.all_tokens)
        # The keys' bias shifts all of a query's scores alike, which softmax ignores. Attention's
        # weights sum to one, so the values' bias passes through it and joins the next bias.
        passed = layer.value.bias.astype(np.float64)[:, None] * layer.attention_out.weight
        bias = layer.attention_out.bias + passed.sum(axis=0)  # not `@`, whose order of adding depends on the CPU
        attended = op("Add", op("MatMul", context, layer.attention_out.weight), bias.astype(np.float32))
        hidden = self._norm(op("Add", attended, hidden), layer.attention_norm)
        wide = op("BiasGelu", op("MatMul", hidden, layer.widen.weight), layer.widen.bias)
        narrow = op("Add", op("MatMul", wide, layer.narrow.weight), layer.narrow.bias)
        return self._norm(op("Add", narrow, hidden), layer.output_norm)

    def _norm(self, values: str, norm: Norm) -> str:
        return self.graph.op("LayerNormalization", values, norm.scale, norm.shift, epsilon=norm.epsilon)

    def _rows(self, sizes: str) -> _Rows:
        op = self.graph.op
        column = op("Unsqueeze", sizes, [1])
        ends = op("CumSum", column, np.array(0, np.int64))
        return _Rows(op("Sub", ends, column), ends)

    def _attention(self, queries: str, keys: str, values: str, query_rows: _Rows) -> str:
        body = self.graph.inner()
        group, go_on, done = body.name("group"), body.name("go_on"), body.name("done")
        texts = body.op("Unsqueeze", body.op("Gather", "group_texts", group), [0])
        shape = body.op("Concat", texts, [-1, self.width], axis=0)

        def of_group(matrix: str, rows: _Rows) -> str:
            start, end = body.op("Gather", rows.starts, group), body.op("Gather", rows.ends, group)
            return body.op("Reshape", body.op("Slice", matrix, start, end), shape)

        context = body.op(
            "MultiHeadAttention",
            of_group(queries, query_rows),
            of_group(keys, self.all_tokens),
            of_group(values, self.all_tokens),
            num_heads=self.encoder.attention_heads,
        )
        more = body.op("SequenceInsert", done, body.op("Reshape", context, [-1, self.width]))
        still_go_on = body.op("Identity", go_on)
        loop = body.finish(
            [_scalar(group, TensorProto.INT64), _scalar(go_on, TensorProto.BOOL), _matrices(done)],
            [_scalar(still_go_on, TensorProto.BOOL), _matrices(more)],
        )
        op = self.graph.op
        contexts = op("Loop", self.groups, np.array(True), op("SequenceEmpty"), body=loop)
        return op("ConcatFromSequence", contexts, axis=0)


def _scalar(name: str, kind: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, [])


def _matrices(name: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_sequence_value_info(name, TensorProto.FLOAT, [None, None])
