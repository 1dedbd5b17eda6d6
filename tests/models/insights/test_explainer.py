import json
import subprocess
import sys
from dataclasses import asdict
from threading import Event

import numpy as np
import pytest
import torch

from shared.errors import InvalidField
from shared.models import cancellation
from shared.models.insights.explainer import DEFAULT_TOLERANCE, SLICE_TOKENS, Explainer
from tests.support.projects import CHECKOUT

from .models import FAMILIES, PAD, WITH_SEGMENTS, plain_captum, some_tokens, tiny_model


def explainer_of(model):
    return Explainer(model, pad_id=PAD, uses_segments=model.config.model_type in WITH_SEGMENTS)


def assert_is_captums(model, tokens, target, steps, output="logits", layer=None):
    importances, delta = plain_captum(model, tokens, target, steps, output=output, layer=layer)
    found = explainer_of(model).explain(tokens, target, steps=steps, output=output)
    assert found.importances == pytest.approx(importances, abs=1e-4)
    assert found.delta == pytest.approx(delta, rel=1e-3, abs=1e-4)
    assert (found.steps, found.converged) == (steps, delta <= DEFAULT_TOLERANCE)


@pytest.mark.parametrize("family", FAMILIES)
def test_fixed_steps_are_captums_on_every_family(family):
    assert_is_captums(tiny_model(family), some_tokens(6, 4), target=2, steps=9)


@pytest.mark.parametrize("steps", [1, 2, 50, 101])
def test_any_number_of_steps_is_captums(steps):
    assert_is_captums(tiny_model("roberta"), some_tokens(20), target=1, steps=steps)


@pytest.mark.parametrize("output", ["start_logits", "end_logits"])
@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "deberta", "deberta-v2", "albert"])
def test_answer_logits_are_captums(family, output):
    assert_is_captums(tiny_model(family, answers=True), some_tokens(4, 9), target=8, steps=7, output=output)


@pytest.mark.parametrize(
    ("family", "settings"),
    [("bert", {"chunk_size_feed_forward": 2}), ("deberta-v2", {"num_hidden_layers": 1})],
)
def test_layers_that_need_every_token_keep_them(family, settings):
    assert_is_captums(tiny_model(family, **settings), some_tokens(6), target=0, steps=5)


def test_a_model_with_only_a_word_table_is_explained_on_that():
    model = tiny_model("gpt2", n_embd=32, n_layer=2, n_head=2)
    assert_is_captums(model, some_tokens(6), target=0, steps=5, layer=model.transformer.wte)


def test_a_model_without_a_usable_embedding_layer_is_refused():
    model = tiny_model("xlnet", d_model=32, d_head=16, n_layer=1, n_head=2, d_inner=48)
    with pytest.raises(InvalidField, match="XLNetForSequenceClassification"):
        explainer_of(model).explain(some_tokens(5), 0)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "deberta", "deberta-v2"])
def test_chosen_steps_agree_with_many_of_captums(family):
    model = tiny_model(family)
    for seed in range(3):
        tokens = some_tokens(7, 5, seed=seed)
        importances, _ = plain_captum(model, tokens, 1, steps=200)
        found = explainer_of(model).explain(tokens, 1)
        assert found.converged
        assert np.dot(found.importances, importances) > 0.99
        assert np.linalg.norm(found.importances) == pytest.approx(1)


@pytest.mark.parametrize("max_steps", [1, 2, 5, 17, 30])
def test_running_out_of_steps_is_reported(max_steps):
    found = explainer_of(tiny_model("bert")).explain(some_tokens(9), 0, tolerance=1e-12, max_steps=max_steps)
    assert (found.steps, found.converged) == (max_steps, False)


@pytest.mark.parametrize("steps", [None, 4])
def test_a_text_without_tokens_gives_zeros(steps):
    found = explainer_of(tiny_model("bert")).explain(some_tokens(0), 0, steps=steps)
    assert (found.importances, found.delta, found.converged) == ([0.0, 0.0], 0.0, True)


@pytest.mark.parametrize("steps", [None, 4])
@pytest.mark.parametrize(("weight", "converged"), [(0.0, True), (float("nan"), False)])
def test_a_flat_or_broken_model_still_gives_valid_json(weight, converged, steps):
    model = tiny_model("bert")
    torch.nn.init.constant_(model.classifier.weight, weight)
    found = explainer_of(model).explain(some_tokens(3), 0, steps=steps)
    assert json.loads(json.dumps(asdict(found), allow_nan=False))["importances"] == [0.0] * 5
    assert found.converged is converged


@pytest.mark.parametrize(
    ("arguments", "field"),
    [({"target": 3}, "target"), ({"target": -1}, "target"), ({"target": 0, "steps": 0}, "steps")],
)
def test_arguments_out_of_range_name_their_field(arguments, field):
    with pytest.raises(InvalidField, match=field):
        explainer_of(tiny_model("bert")).explain(some_tokens(3), **arguments)


@pytest.mark.parametrize("steps", [None, 12])
@pytest.mark.parametrize("length", [100, 500])
def test_no_pass_with_gradients_exceeds_the_token_budget(length, steps):
    model = tiny_model("distilbert")
    sizes = []
    model.distilbert.transformer.layer[0].register_forward_pre_hook(
        lambda _, inputs: sizes.append(inputs[0].shape[:2].numel()) if inputs[0].requires_grad else None
    )
    found = explainer_of(model).explain(some_tokens(length), 0, steps=steps, max_steps=20)
    assert max(sizes) <= SLICE_TOKENS
    assert sum(sizes) == found.steps * (length + 2)


def test_cancelling_stops_at_the_next_slice_and_leaves_the_model_whole():
    model, tokens, stop = tiny_model("bert"), some_tokens(300), Event()
    explainer = explainer_of(model)
    before = explainer.explain(tokens, 0, steps=3)
    passes = []

    def leave(*_):
        passes.append(1)
        if len(passes) == 2:
            stop.set()

    hook = model.classifier.register_forward_hook(leave)
    with hook, cancellation.cancelled_by(stop), pytest.raises(cancellation.Cancelled):
        explainer.explain(tokens, 0)
    assert len(passes) == 2
    assert explainer.explain(tokens, 0, steps=3) == before


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_does_not_matter(mode):
    explainer, tokens = explainer_of(tiny_model("bert")), some_tokens(5)
    with mode():
        found = explainer.explain(tokens, 0)
    assert found == explainer.explain(tokens, 0)


def test_the_light_modules_load_no_torch():
    modules = "shared.models.insights.occlusion, shared.models.insights.quadrature, shared.models.insights.words"
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0
