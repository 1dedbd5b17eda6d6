"""Insights, against Captum."""

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients

from .rounds import EXAMPLES

TEXT = "A dull plot, saved by a wonderful cast!"
INSIGHT = {"hypothesis": TEXT, "insight": True}


def captum(reference, texts, output, target, steps):
    """Each token's importance at unit norm, and the completeness error as a share of the logit's change."""
    model, encoded = reference.model, reference.encode(*texts)
    is_special = torch.tensor([source is None for source in encoded.sequence_ids()])
    baseline = torch.where(is_special, encoded.input_ids, reference.tokenizer.pad_token_id)

    def forward(ids):
        return model(ids, token_type_ids=encoded.token_type_ids.expand_as(ids))[output]

    method = LayerIntegratedGradients(forward, model.base_model.embeddings)
    sums = method.attribute(encoded.input_ids, baseline, target=target, n_steps=steps)[0].sum(-1).detach()
    change = (forward(encoded.input_ids) - forward(baseline))[0, target].item()
    return (sums / sums.norm()).numpy(), abs(1 - sums.sum().item() / change)


@pytest.mark.parametrize(("target", "index"), [(0, 0), ("positive", 1)])
def test_steps_gives_exactly_captums_result(host, references, target, index):
    reply = host.ask("sentiment", INSIGHT | {"target": target, "steps": 12})
    importances, delta = captum(references["sentiment/r2"], [TEXT], "logits", index, 12)
    np.testing.assert_allclose(reply["importances"], importances, atol=1e-4)
    assert (reply["target"], reply["steps"], reply["truncated"]) == (index, 12, False)
    assert abs(reply["delta"]) == pytest.approx(delta, abs=1e-3)


def test_without_a_target_the_predicted_label_is_explained_until_it_converges(host, references):
    reply = host.ask("sentiment", INSIGHT)
    predicted = int(np.argmax(references["sentiment/r2"].prob(TEXT)))
    assert (reply["target"], reply["converged"]) == (predicted, True)
    assert captum(references["sentiment/r2"], [TEXT], "logits", predicted, 200)[0] @ reply["importances"] > 0.99


def test_occlusion_is_what_each_word_adds_to_the_log_odds(host, references):
    words = ["a", "dull", "plot"]
    reply = host.ask("sentiment", INSIGHT | {"hypothesis": " ".join(words), "method": "occlusion", "target": 1})
    texts = [" ".join(word for word in words if word != gone) for gone in (None, *words)]
    whole, *shortened = (np.diff(references["sentiment/r2"].logits(text))[0] for text in texts)
    falls = whole - np.array(shortened)
    np.testing.assert_allclose(
        [span["importance"] for span in reply["spans"]], falls / np.linalg.norm(falls), atol=1e-3
    )


def test_words_and_spans_are_slices_of_the_text(host):
    text = "Crème brûlée 👩‍🚀 很好"
    reply = host.ask("sentiment", INSIGHT | {"hypothesis": text})

    words, importances, spans = reply["words"], reply["importances"], reply["spans"]
    assert (words[0], words[-1], len(words)) == ("[CLS]", "[SEP]", len(importances))
    assert "".join(words[1:-1]) == text.replace(" ", "")
    assert np.linalg.norm(importances) == pytest.approx(1, abs=1e-5)
    assert [span["text"] for span in spans][:3] == ["Crème", "brûlée", "👩‍🚀"]
    assert all((span["field"], span["text"]) == ("hypothesis", text[span["start"] : span["end"]]) for span in spans)
    assert spans[0]["importance"] == pytest.approx(sum(importances[1:6]), abs=1e-5)


def test_a_text_with_no_tokens_has_zeros(host):
    assert host.ask("sentiment", INSIGHT | {"hypothesis": "\u200b"})["importances"] == [0, 0]


@pytest.mark.parametrize("path", ["/explanations/sentiment", "/explanations/sentiment/r2"])
def test_the_explanations_route_is_insight_true(routed_host, path):
    expected = routed_host.ask("sentiment", INSIGHT)["importances"]
    assert routed_host.ask(path, {"hypothesis": TEXT})["importances"] == pytest.approx(expected, abs=1e-6)


def test_an_insight_that_cannot_be_given_is_422(host):
    for target in (2, -1, True, "glad"):
        message = host.refusal("sentiment", INSIGHT | {"target": target}, 422)
        assert all(name in message for name in ("target", "negative", "positive"))
    assert "steps" in host.refusal("sentiment", INSIGHT | {"steps": 0}, 422)
    for task in ("embed", "entities"):
        assert "insight" in host.refusal(task, EXAMPLES[task] | {"insight": True}, 422)


def test_an_answer_has_importances_for_its_start_and_when_asked_for_its_end(host, references):
    request = EXAMPLES["qa"] | {"insight": True, "steps": 8}
    assert host.ask("qa", request)["end_importances"] == []

    reply = host.ask("qa", request | {"compute_end_importances": True})

    texts = [request["hypothesis"], request["context"]]
    encoded = references["qa/r1"].encode(*texts)
    assert len(reply["words"]) == encoded.input_ids.numel()
    for side, character in {"start": reply["start"], "end": reply["end"] - 1}.items():
        position = encoded.char_to_token(character, sequence_index=1)
        expected, _ = captum(references["qa/r1"], texts, f"{side}_logits", position, 8)
        np.testing.assert_allclose(reply[f"{side}_importances"], expected, atol=1e-4)
