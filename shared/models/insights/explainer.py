"""Integrated gradients on a model's embedding layer, through Captum.

Captum's LayerIntegratedGradients is its IntegratedGradients on one layer's output. We make that
second call ourselves, a slice of the path at a time. So memory is bounded, work can be cancelled,
no forward pass is repeated, and steps can be added where they are needed.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from ...errors import InvalidField
from .. import cancellation
from ..engines.onednn import speed_up_gradients
from ..tokens import Doubles, Tokens
from . import layers, quadrature
from .attribution import Attribution
from .primitives import baseline_ids, captum_sequence_forward, unit_norm

# Activations are kept for every token of a slice. This many still fill the matrix products.
SLICE_TOKENS = 512

DEFAULT_TOLERANCE = 0.05
"""Bounds the completeness error and, when steps are chosen, the estimated error of the importances."""

DEFAULT_MAX_STEPS = 128
_OUTPUT_POSITIONS = {"logits": 0, "start_logits": 0, "end_logits": 1}


class Explainer:
    """Explains a classification or question-answering model in eval mode.

    It freezes the model and hooks into it while it runs, so it needs the model to itself, and
    explains one input at a time.
    """

    def __init__(self, model: Any, *, pad_id: int, uses_segments: bool) -> None:
        # With frozen weights, autograd keeps no layer's input for a weight gradient.
        self._model = model.requires_grad_(False)
        speed_up_gradients(model)
        layers.part_tables(model)
        self._pad_id = pad_id
        self._uses_segments = uses_segments
        if getattr(model.config, "pad_token_id", None) is None and hasattr(model, "score"):
            model.config.pad_token_id = -1  # nothing is padded here, but without one a decoder refuses a batch
        self._tail = layers.last_layer_tail(model)

    def explain(
        self,
        tokens: Tokens,
        target: int,
        *,
        output: str = "logits",
        position: int | None = None,
        steps: int | None = None,
        tolerance: float | None = None,
        max_steps: int = DEFAULT_MAX_STEPS,
    ) -> Attribution:
        """Attributes one logit to the tokens.

        `target` is a label's index for "logits", and a token's position for "start_logits" and
        "end_logits". A model that labels each token also needs the `position` of one. With `steps`,
        the result is Captum's for that many. Without, steps are added until the result is within
        `tolerance` or `max_steps` are spent.
        """
        self._check(tokens, target, output, max_steps if steps is None else steps)
        tolerance = tolerance or DEFAULT_TOLERANCE
        special = [source is None for source in tokens.sources]
        if all(special):
            return Attribution([0.0] * len(tokens), steps=steps or 0, delta=0.0, converged=True)

        # Gradients are needed even when the caller's thread has turned them off.
        with torch.inference_mode(False):
            ids = torch.tensor([tokens.ids], device=self._model.device)
            segments = torch.tensor([tokens.segments], device=self._model.device)
            path = _Path(
                start=self._embed(baseline_ids(ids, special, self._pad_id), segments),
                end=self._embed(ids, segments),
                logit=partial(self._logit, ids=ids, segments=segments, output=output, target=target, at=position),
            )
            if steps is None and max_steps >= quadrature.FIRST_STEPS:
                integral = quadrature.adaptive(path.sample, tolerance, max_steps)
            else:
                integral = quadrature.gauss_legendre(path.sample, path.change(), steps or max_steps)

        # Some models pad their input before they embed it.
        importances = unit_norm(torch.from_numpy(integral.totals[: len(tokens)])).tolist()
        return Attribution(importances, integral.steps, integral.delta, integral.delta <= tolerance)

    def _check(self, tokens: Tokens, target: int, output: str, steps: int) -> None:
        if output not in _OUTPUT_POSITIONS:
            raise ValueError(f"output must be one of {', '.join(_OUTPUT_POSITIONS)}, not {output!r}")
        targets = self._model.config.num_labels if output == "logits" else len(tokens)
        if not 0 <= target < targets:
            raise InvalidField(f"'target' must be from 0 to {targets - 1}, not {target}.")
        if steps < 1:
            raise InvalidField(f"'steps' must be at least 1, not {steps}.")

    def _forward(self, ids: Tensor, segments: Tensor, position: int = 0) -> Tensor:
        more = {"token_type_ids": segments} if self._uses_segments else {}
        return captum_sequence_forward(ids, torch.ones_like(ids), position, self._model, **more)

    def _embed(self, ids: Tensor, segments: Tensor) -> Tensor:
        return layers.embed(self._model, ids, lambda: self._forward(ids, segments))

    def _logit(
        self, embedded: Tensor, *, ids: Tensor, segments: Tensor, output: str, target: int, at: int | None
    ) -> Tensor:
        """The target's logit for each row of embeddings."""
        with layers.embedded_as(self._model, embedded) as hooks:
            if self._tail is not None:
                # A classifier reads the first token. An answer's logit reads its own, which is
                # then the only one left.
                read, target = (at or 0, target) if output == "logits" else (target, 0)
                hooks.enter_context(layers.one_token_only(self._tail, read))
            rows = (len(embedded), -1)
            logits = self._forward(ids.expand(rows), segments.expand(rows), _OUTPUT_POSITIONS[output])
            return logits[:, target] if at is None else logits[:, at if self._tail is None else 0, target]


class _Path:
    """The straight line from the baseline's embeddings, at 0, to the input's, at 1."""

    def __init__(self, start: Tensor, end: Tensor, logit: Callable[[Tensor], Tensor]) -> None:
        self._start = start
        self._end = end
        self._logit = logit

    def change(self) -> float:
        """How far the logit moves from one end to the other."""
        cancellation.raise_if_cancelled()
        with torch.no_grad():
            before, after = self._logit(torch.cat([self._start, self._end])).tolist()
        return float(after - before)

    def sample(self, alphas: Doubles) -> tuple[Doubles, Doubles]:
        """The logit at each of these points, and each token's part of its slope there."""
        logits: list[Tensor] = []
        slopes: list[Tensor] = []

        def recorded_logit(embedded: Tensor) -> Tensor:
            logit = self._logit(embedded)
            logits.append(logit.detach())
            return logit

        captum = IntegratedGradients(recorded_logit)
        stride = self._end - self._start
        rows = max(1, SLICE_TOKENS // stride.shape[1])
        for some in np.array_split(alphas, -(-len(alphas) // rows)):
            cancellation.raise_if_cancelled()
            points = self._start + torch.from_numpy(some).to(stride).view(-1, 1, 1) * stride
            # One step over a stretch of length 1 around a point is Captum's term for that point,
            # before its weight.
            terms = captum.attribute(points + stride / 2, baselines=points - stride / 2, n_steps=1)
            slopes.append(terms.detach().sum(dim=-1))
        return _doubles(logits), _doubles(slopes)


def _doubles(slices: list[Tensor]) -> Doubles:
    return torch.cat(slices).cpu().double().numpy()
