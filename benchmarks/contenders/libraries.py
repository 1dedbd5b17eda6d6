"""The contenders that run in this process, with no HTTP to pay for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from captum.attr import LayerIntegratedGradients

from .. import names
from ..data import chunks
from ..errors import BenchmarkError
from ..machine import cpus
from ..processes import WORK, build_once, digest, say
from ..stats import Array
from ..workloads import Classification, Workload, save_array
from .base import InProcess

_CT2_BATCH_SIZE = 16
REFERENCE_STEPS = 200


def sentence_transformers(workload: Workload) -> InProcess:
    return InProcess(name=names.SENTENCE_TRANSFORMERS, answer=workload.plain_answers)


def plain_ctranslate2(name: str, workload: Workload) -> InProcess:
    """CTranslate2's encoder on batches of like length, then the checkpoint's head or pooling in numpy."""
    try:
        import ctranslate2
    except ImportError as error:
        raise BenchmarkError('needs CTranslate2: pip install ".[ctranslate2]"') from error

    folder = WORK / "ctranslate2" / workload.name
    converter = ctranslate2.converters.TransformersConverter(str(workload.folder))
    recipe = digest([workload.folder.name, ctranslate2.__version__])
    build_once(folder, recipe, lambda: converter.convert(str(folder), force=True))
    precision, compute_type = ("int8", "int8") if name == names.PLAIN_CT2_INT8 else ("fp32", "float32")
    encoder = ctranslate2.Encoder(str(folder), compute_type=compute_type, intra_threads=len(cpus()))
    finish = _Head(workload.model) if isinstance(workload, Classification) else _mean_pool

    def answer(texts: Sequence[str]) -> Array:
        ids = workload.tokenizer(list(texts), truncation=True, max_length=workload.max_tokens)["input_ids"]
        rows = {}
        for batch in chunks(sorted(range(len(ids)), key=lambda index: len(ids[index])), _CT2_BATCH_SIZE):
            states = np.array(encoder.forward_batch([ids[index] for index in batch]).last_hidden_state)
            for index, state in zip(batch, states, strict=True):
                rows[index] = finish(state[: len(ids[index])])
        return np.array([rows[index] for index in range(len(ids))], np.float64)

    return InProcess(name=name, precision=precision, answer=answer)


class _Head:
    """DistilBERT's classifier. einsum runs on one thread; a BLAS pool would fight CTranslate2's."""

    def __init__(self, model: Any) -> None:
        self._hidden, self._output = (
            (layer.weight.detach().numpy(), layer.bias.detach().numpy())
            for layer in (model.pre_classifier, model.classifier)
        )

    def __call__(self, states: Array) -> Array:
        hidden = np.maximum(np.einsum("oi,i->o", self._hidden[0], states[0]) + self._hidden[1], 0)
        odds = np.exp(np.einsum("oi,i->o", self._output[0], hidden) + self._output[1])
        return np.asarray(odds / odds.sum())


def _mean_pool(states: Array) -> Array:
    mean = states.mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean))


def captum_importances(
    workload: Classification, text: str, target: int, steps: int, steps_at_once: int | None = None
) -> Array:
    """Layer integrated gradients as Captum's tutorials write them: one importance for each token."""
    model = workload.model
    ids = torch.tensor([workload.token_ids(text)])
    baseline = ids.clone()
    baseline[0, 1:-1] = workload.tokenizer.pad_token_id
    method = LayerIntegratedGradients(lambda batch: model(batch).logits, model.base_model.embeddings)
    attributions = method.attribute(ids, baseline, target=target, n_steps=steps, internal_batch_size=steps_at_once)
    return np.asarray(attributions[0].sum(-1).detach(), dtype=np.float64)


def reference_importances(workload: Classification, text: str, target: int) -> Array:
    """Captum's result at 200 steps, kept on disk because it takes seconds a text."""
    key = digest([workload.folder.name, text, str(target), str(REFERENCE_STEPS)])
    path = WORK / "references" / f"insight-{key}.npy"
    if not path.exists():
        say(f"computing a {REFERENCE_STEPS}-step reference for {workload.tokens[text]} tokens")
        save_array(path, captum_importances(workload, text, target, REFERENCE_STEPS, steps_at_once=25))
    return np.asarray(np.load(path))
