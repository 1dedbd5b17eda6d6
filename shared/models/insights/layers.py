"""The two places where an insight reaches into a transformers model."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from ...errors import InvalidField
from ..families import family_of


class _Reached(Exception):
    """Ends a forward pass at the layer whose output was wanted."""


def embedding_layer(model: Any) -> nn.Module:
    """The whole embedding layer, or the word table where a model has no such layer.

    The whole layer matters on RoBERTa, whose position ids change when tokens become padding.
    """
    for path in ("embeddings", "encoder.embed_tokens"):
        with suppress(AttributeError):
            layer: nn.Module = model.base_model.get_submodule(path)
            return layer
    try:
        table: nn.Module = model.get_input_embeddings()
    except NotImplementedError:
        raise no_embedding_layer(model) from None
    return table


def embed(model: Any, ids: Tensor, forward: Callable[[], object]) -> Tensor:
    """``[1, tokens, width]``, for one row of `ids`, which `forward` runs the model on.

    An encoder-decoder reads each token twice, so there a token's two vectors lie end to end.
    """
    embedded = output_of(embedding_layer(model), forward)
    if not isinstance(embedded, Tensor) or embedded.ndim != 3 or len(embedded) != 1:
        raise no_embedding_layer(model)
    if (second := _decoder_table(model)) is None:
        return embedded
    if embedded.shape[:2] != ids.shape:
        raise no_embedding_layer(model)
    return torch.cat([embedded, second(ids).detach()], dim=2)


def embedded_as(model: Any, embedded: Tensor) -> ExitStack:
    """While this is open the model reads `embedded`, which has rows such as `embed` gives, whatever its ids."""
    hooks, own = ExitStack(), embedded
    if (second := _decoder_table(model)) is not None:
        own, late = embedded.split([embedded.shape[2] - second.embedding_dim, second.embedding_dim], dim=2)
        # The decoder reads a start token, and then the text, one step late.
        hooks.push(second.register_forward_hook(lambda _, __, usual: torch.cat([usual[:, :1], late[:, :-1]], dim=1)))
    hooks.push(embedding_layer(model).register_forward_hook(lambda *_: own))
    return hooks


def part_tables(model: Any) -> None:
    """A hook cannot tell an encoder from its decoder where they share one module. The weights stay shared."""
    table = getattr(getattr(model.base_model, "decoder", None), "embed_tokens", None)
    if model.config.is_encoder_decoder and table is not None and table is embedding_layer(model):
        model.base_model.decoder.embed_tokens = deepcopy(table, {id(table.weight): table.weight})


def _decoder_table(model: Any) -> Any:
    if not model.config.is_encoder_decoder:
        return None
    try:
        return model.base_model.get_submodule("decoder.embed_tokens")
    except AttributeError:
        raise no_embedding_layer(model) from None


def no_embedding_layer(model: Any) -> InvalidField:
    return InvalidField(
        f"'insight' is not available for this round: its model ({type(model).__name__}) has no embedding "
        "layer that gives one vector per token. Send 'method': 'occlusion'."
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
