"""An `Encoder` in CTranslate2's format."""

from typing import Any

import numpy as np

from ...errors import BuildError
from ...models.engines.ctranslate2 import COMPUTE_TYPES, HEAD_FILE, import_ctranslate2
from ...models.engines.dense import Dense, save_layers
from ...models.engines.encoder import Norm, read_encoder
from ...models.families import FAMILIES
from . import Export


def write(export: Export) -> None:
    encoder, directory = read_encoder(export.model, export.spec), export.path
    if encoder is None:
        raise BuildError(
            f"ctranslate2 runs {', '.join(name for name, each in FAMILIES.items() if each.parts)} models with GELU, "
            f'and {export.spec.source} is {export.model.config.model_type}; use "save_mode": "onnx"'
        )
    specs = import_ctranslate2().specs
    tables = [encoder.words] if encoder.segments is None else [encoder.words, encoder.segments]
    stack = specs.TransformerEncoderSpec(
        len(encoder.layers),
        encoder.attention_heads,
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
        num_source_embeddings=len(tables),
        embeddings_merge=specs.EmbeddingsMerge.ADD,
    )
    stack.scale_embeddings = False
    for target, table in zip(stack.embeddings, tables, strict=True):
        target.weight = table
    stack.position_encodings.encodings = encoder.positions
    _set_norm(stack.layernorm_embedding, encoder.embedding_norm)
    for target, layer in zip(stack.layer, encoder.layers, strict=True):
        _set_dense(target.self_attention.linear[0], layer.query, layer.key, layer.value)
        _set_dense(target.self_attention.linear[1], layer.attention_out)
        _set_norm(target.self_attention.layer_norm, layer.attention_norm)
        _set_dense(target.ffn.linear_0, layer.widen)
        _set_dense(target.ffn.linear_1, layer.narrow)
        _set_norm(target.ffn.layer_norm, layer.output_norm)

    model = specs.TransformerEncoderModelSpec(stack)
    # The format demands a vocabulary. The engine passes ids, so numbers do as names.
    model.register_vocabulary([str(number) for number in range(len(encoder.words))])
    model.config.unk_token = "0"
    model.config.layer_norm_epsilon = encoder.embedding_norm.epsilon
    model.validate()
    model.optimize(quantization=COMPUTE_TYPES[export.spec.precision])
    directory.mkdir(exist_ok=True)
    model.save(str(directory))
    save_layers(directory / HEAD_FILE, encoder.head)


def _set_dense(target: Any, *layers: Dense) -> None:
    target.weight = np.ascontiguousarray(np.concatenate([layer.weight.T for layer in layers]))
    target.bias = np.concatenate([layer.bias for layer in layers])


def _set_norm(target: Any, norm: Norm) -> None:
    target.gamma, target.beta = norm.scale, norm.shift
