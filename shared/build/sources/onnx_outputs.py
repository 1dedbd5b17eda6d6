"""Gives a graph that someone else exported the one output that a `Head` promises."""

from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from ...errors import BuildError
from ...models.engines.batching import INPUTS
from ...models.engines.onnx import INTEGERS
from ...models.spec import Head
from ..engines.graph import Graph

Shapes: TypeAlias = dict[str, tuple[int, ...]]

_TRIAL = (3, 7)
"""Texts and tokens. Unlike the sizes that graphs are exported at, so a fixed shape shows."""
# Vectors and logits have the same shapes, so only an output's name can tell a wrong 'mode'.
_VECTORS = ("last_hidden_state", "token_embeddings", "pooler_output", "sentence_embedding")
_LOGITS = ("logits", "start_logits", "end_logits")
_NEEDS = {
    Head.SEQUENCE: "logits of shape [texts, labels]",
    Head.TOKEN: "logits of shape [texts, tokens, labels]",
    Head.SPAN: "start_logits and end_logits of shape [texts, tokens]",
    Head.HIDDEN: "vectors of shape [texts, tokens, width]",
    Head.FIRST_HIDDEN: "vectors of shape [texts, tokens, width]",
}


def fit_output(model: onnx.ModelProto, path: Path, head: Head) -> int:
    """Change `model`, which was loaded from `path`, in place. Returns the size of its output's last axis."""
    shapes, tail = _output_shapes(path), Graph("roundserve")
    found = _span(shapes, tail) if head is Head.SPAN else _single(shapes, tail, head)
    if found is None:
        has = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise BuildError(
            f"the round needs {_NEEDS[head]}, and for {_TRIAL[0]} texts of {_TRIAL[1]} tokens {path.name} gives "
            f"{has}. Export the model for this task, or check the round's 'mode'."
        )
    name, width = found
    output = tail.op("Cast", name, to=TensorProto.FLOAT)
    model.graph.node.extend(tail.nodes)
    model.graph.initializer.extend(tail.weights)
    del model.graph.output[:]
    rank = 3 if head.per_token else 2
    model.graph.output.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, [None] * rank))
    return width


def _span(shapes: Shapes, tail: Graph) -> tuple[str, int] | None:
    names = ["start_logits", "end_logits"] if "start_logits" in shapes else list(shapes)[:2]
    if [shapes.get(name) for name in names] == [_TRIAL, _TRIAL]:
        # Reshape reads 0 as "keep", and unlike Unsqueeze it is written the same in every opset.
        return tail.op("Concat", *(tail.op("Reshape", name, [0, 0, 1]) for name in names), axis=2), 2
    return next(((name, 2) for name, shape in shapes.items() if shape == (*_TRIAL, 2)), None)


def _single(shapes: Shapes, tail: Graph, head: Head) -> tuple[str, int] | None:
    usual, wrong = (_LOGITS, _VECTORS) if head.gives_logits else (_VECTORS, _LOGITS)
    leading = _TRIAL[:1] if head is Head.SEQUENCE else _TRIAL
    for name in sorted(shapes, key=lambda name: name not in usual):
        if name in (*wrong, "start_logits", "end_logits"):
            continue
        if head is Head.SEQUENCE and shapes[name] == leading:
            return tail.op("Reshape", name, [0, 1]), 1
        if shapes[name][:-1] == leading:
            first = head is Head.FIRST_HIDDEN
            return tail.op("Gather", name, np.array(0), axis=1) if first else name, shapes[name][-1]
    return None


def _output_shapes(path: Path) -> Shapes:
    """From a trial run, since many graphs do not declare theirs."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise BuildError(f"ONNX Runtime cannot load {path}: {error}") from None
    inputs = session.get_inputs()
    if unknown := [each.name for each in inputs if each.name not in INPUTS or each.type not in INTEGERS]:
        raise BuildError(
            f"{path.name} has the input {', '.join(unknown)}; roundserve feeds only integers named {', '.join(INPUTS)}"
        )
    feed = {each.name: np.full(_TRIAL, each.name != "token_type_ids", INTEGERS[each.type]) for each in inputs}
    try:
        outputs = session.run(None, feed)
    except Exception as error:
        raise BuildError(
            f"{path.name} fails on {_TRIAL[0]} texts of {_TRIAL[1]} tokens; export it with both axes dynamic. "
            + " ".join(str(error).split())
        ) from None
    named = zip(session.get_outputs(), outputs, strict=True)
    return {each.name: output.shape for each, output in named if isinstance(output, np.ndarray)}
