"""Leaving words out, against Captum's FeatureAblation, and against transformers on the shortened texts."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from captum.attr import FeatureAblation
from hypothesis import given, settings, strategies as st

from shared.export.folder import PLATFORMS, export
from shared.models.insights.occlusion import DEFAULT_TOKENS, occlude
from shared.models.tokens import Tokens
from tests.support.checkpoints import WORDS, Reference
from tests.support.projects import add_round, ask, open_round

OCCLUSION = {"insight": True, "method": "occlusion"}
TEXT = "a dull plot, saved by a wonderful cast"


def assert_proportional(spans, falls):
    found = np.array([span["importance"] for span in spans])
    np.testing.assert_allclose(found / np.linalg.norm(found), falls / np.linalg.norm(falls), atol=2e-4)


@pytest.fixture(scope="module")
def service(module_project, checkpoint):
    return open_round(add_round(module_project, "t/r1", checkpoint("bert", labels=("a", "b", "c")), labels=list("cab")))


def test_a_word_counts_for_the_log_odds_that_go_with_it(service, checkpoint):
    reply, reference = (
        ask(service, {"text": TEXT, "target": "b", **OCCLUSION}),
        Reference(checkpoint("bert", labels=("a", "b", "c"))),
    )
    words = [span["text"] for span in reply["spans"]]

    def log_odds(present):
        kept = " ".join(word for word, is_there in zip(words, present[0], strict=True) if is_there)
        return reference.logits(kept).double().softmax(-1)[1:2].logit()

    assert words == ["a", "dull", "plot", ",", "saved", "by", "a", "wonderful", "cast"]
    assert_proportional(reply["spans"], FeatureAblation(log_odds).attribute(torch.ones(1, len(words)))[0].numpy())
    assert [reply[key] for key in ("method", "steps", "delta", "converged", "target")] == [
        "occlusion",
        9,
        None,
        True,
        2,
    ]
    assert np.linalg.norm(reply["importances"]) == pytest.approx(1)
    assert len(reply["importances"]) == len(reply["words"])
    assert reply["prob"] == ask(service, {"text": TEXT})["prob"]


def test_an_answers_logits_are_read_where_its_tokens_have_moved_to(project, checkpoint):
    source, words = checkpoint("bert", "span"), "who is it the key is in the red shed".split()  # noqa: SIM905
    service, reference = (
        open_round(add_round(project, "qa/r1", source, mode="question_answering")),
        Reference(source, "span"),
    )
    body = {"hypothesis": " ".join(words[:3]), "context": " ".join(words[3:]), "compute_end_importances": True}
    reply = ask(service, body | OCCLUSION)

    def logit(side, word, gone=None):
        question, context = (" ".join(words[at] for at in part if at != gone) for part in (range(3), range(3, 10)))
        outputs = reference.model(**reference.encode(question, context))
        return outputs[side][0, 2 + word - (gone is not None and gone < word)].item()

    for side, (spans, offset) in enumerate([(reply["spans"], reply["start"]), (reply["end_spans"], reply["end"])]):
        word = 3 + body["context"][:offset].count(" ")
        assert_proportional(spans, np.array([logit(side, word) - logit(side, word, gone) for gone in range(10)]))


def test_a_long_text_costs_no_more_than_the_budget(service):
    reply = ask(service, {"text": " ".join(np.random.default_rng(0).choice(WORDS, 2000)), **OCCLUSION})
    assert (len(reply["spans"]), reply["converged"], reply["truncated"]) == (510, False, True)
    assert DEFAULT_TOKENS // 2 < reply["steps"] * 512 <= DEFAULT_TOKENS


def added_up(values, steps):
    """Explain a model whose score is the sum of its words' values."""
    count, sizes = len(values), []

    def run(inputs):
        sizes.append(len(inputs))
        return [np.array([sum(values[at] for at in tokens.ids[1:])]) for tokens in inputs]

    tokens = Tokens(list(range(-1, count)), [0] * (count + 1), [(0, 0)] * (count + 1), [None] + [0] * count)
    (found,) = occlude(tokens, [[at + 1] for at in range(count)], run, lambda output, _: output, steps)
    return found, sizes


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-9, 9), max_size=60), st.integers(1, 70))
def test_steps_bound_the_work_and_enough_of_them_are_exact_in_one_batch(values, steps):
    found, sizes = added_up(values, steps)
    assert sum(sizes) == found.steps + 1 <= steps + 1
    assert found.converged == (steps >= len(values))
    if found.converged:
        assert len(sizes) == 1
        np.testing.assert_allclose(found.importances[1:], np.array(values) / (np.linalg.norm(values) or 1))


def test_few_steps_still_find_the_word_that_matters():
    values = np.random.default_rng(0).normal(0, 0.01, 500)
    values[321] = 5
    found, _ = added_up(values, 32)
    assert found.importances[322] > 0.99


@pytest.mark.parametrize("text", ["tea", "\u200b"])
def test_one_word_or_none(service, text):
    reply = ask(service, {"text": text, **OCCLUSION})
    assert [abs(span["importance"]) for span in reply["spans"]] == [1.0] * (text == "tea")


def test_an_unknown_method_is_refused_and_gradients_stay_the_default(service):
    assert '"occlusion"' in ask(service, {"text": "tea", "insight": True, "method": "lime"}, 422)["message"]
    assert ask(service, {"text": "tea", "insight": True})["method"] == "integrated_gradients"


def test_an_export_without_torch_explains(module_project, service, tmp_path):
    export(module_project.round("t/r1"), PLATFORMS["lambda"], tmp_path)
    script = f"""import sys; sys.modules["torch"] = sys.modules["captum"] = None
import handler; print(handler.handler({{"text": {TEXT!r}, **{OCCLUSION}}}, None)["importances"])"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == str(ask(service, {"text": TEXT, **OCCLUSION})["importances"]), done.stderr
