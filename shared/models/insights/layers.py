"""The two places where an insight reaches into a transformers model."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle

from ...errors import InvalidField
from ..families import family_of


class _Reached(Exception):
    """Ends a forward pass at the layer whose output was wanted."""


def embedding_layer(model: Any) -> nn.Module:
    """The whole embedding layer, or the word table where a model has no such layer.

    The whole layer matters on RoBERTa, whose position ids change when tokens become padding.
    """
    layer = getattr(model.base_model, "embeddings", None)
    if isinstance(layer, nn.Module):
        return layer
    try:
        table: nn.Module = model.get_input_embeddings()
    except NotImplementedError:
        raise no_embedding_layer(model) from None
    return table


def no_embedding_layer(model: Any) -> InvalidField:
    return InvalidField(
        f"'insight' is not available for this round: its model ({type(model).__name__}) has no embedding "
        "layer that gives one vector per token. Leave 'insight' out, or serve an encoder such as BERT."
    )


def output_of(layer: nn.Module, forward: Callable[[], object]) -> object:
    """What `layer` first returns during `forward`, which goes no further. None if it never runs."""

    def stop(_layer: nn.Module, _inputs: object, output: object) -> None:
        raise _Reached(output)

    try:
        with layer.register_forward_hook(stop), torch.no_grad():
            forward()
    except _Reached as reached:
        return reached.args[0]
    return None


def last_layer_tail(model: Any) -> nn.Module | None:
    """The module from which on each token goes its own way to the head, in the families we know."""
    family = family_of(model.config.model_type)
    if family.layers is None:
        return None
    layers = model.base_model.get_submodule(family.layers)
    # Both of these expect every token: chunking, and DeBERTa's convolution after its first layer.
    if getattr(model.config, "chunk_size_feed_forward", 0) or len(layers) < 2:
        return None
    module: nn.Module = layers[-1].get_submodule(family.after_attention)
    return module


def one_token_only(tail: nn.Module, position: int) -> RemovableHandle:
    """Drops every other token at `tail`. That saves most of a layer, and changes no result."""
    return tail.register_forward_pre_hook(lambda _, inputs: tuple(each[:, position : position + 1] for each in inputs))
