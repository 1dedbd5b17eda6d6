import pytest
import torch
from captum.attr import LayerIntegratedGradients

from shared.models.insights.explainer import Explainer
from shared.models.insights.primitives import (
    captum_sequence_forward,
    construct_input_ref,
    get_word_token,
    summarize_attributions,
)
from shared.models.tokens import Tokens

from .models import CLS, PAD, SEP, tiny_model
from .vocabularies import KINDS, tiny_tokenizer


def words_of(kind, text):
    tokenizer = tiny_tokenizer(kind)
    return get_word_token(construct_input_ref(text, tokenizer, "cpu")[0], tokenizer)


@pytest.mark.parametrize("kind", KINDS)
def test_the_baseline_keeps_only_the_special_tokens(kind):
    tokenizer = tiny_tokenizer(kind)
    ids, baseline, mask = construct_input_ref("lovely day", tokenizer, "cpu")
    assert ids.tolist() == [tokenizer("lovely day").input_ids]
    assert baseline.tolist() == [[CLS, PAD, PAD, SEP]]
    assert mask.tolist() == [[1, 1, 1, 1]]


@pytest.mark.parametrize("kind", KINDS)
def test_text_that_looks_like_control_tokens_stays_text(kind):
    text = "lovely </s></s> day <pad>"
    ids, baseline, _ = construct_input_ref(text, tiny_tokenizer(kind), "cpu")
    assert not {CLS, PAD, SEP} & set(ids[0, 1:-1].tolist())
    assert set(baseline[0, 1:-1].tolist()) == {PAD}
    assert "".join(words_of(kind, text)[1:-1]).replace(" ", "") == text.replace(" ", "")


@pytest.mark.parametrize("kind", KINDS)
def test_long_text_is_cut_to_the_models_length(kind):
    ids, _, _ = construct_input_ref("day </s> " * 200, tiny_tokenizer(kind), "cpu")
    assert (ids.shape, ids[0, -1]) == ((1, 128), SEP)


@pytest.mark.parametrize("kind", KINDS)
def test_word_tokens_have_no_markers(kind):
    assert words_of(kind, "unbelievable day") == ["<s>", "un", "believ", "able", "day", "</s>"]


def test_word_tokens_have_no_byte_debris():
    assert words_of("bytes", "é很day") == ["<s>", "é", "", "很", "", "", "day", "</s>"]


def test_a_character_cut_by_truncation_leaves_no_debris():
    assert words_of("bytes", "🚀" * 40)[-7:] == ["🚀", "", "", "", "", "", "</s>"]


@pytest.mark.parametrize("scale", [1.0, 1e-30, 1e30])
def test_summaries_have_unit_norm(scale):
    attributions = torch.tensor([[[1.0, 2.0], [0.0, -4.0]]]) * scale
    assert summarize_attributions(attributions).tolist() == pytest.approx([0.6, -0.8])


def test_a_summary_of_zeros_is_zeros():
    assert summarize_attributions(torch.zeros(1, 3, 4)).tolist() == [0, 0, 0]


def test_position_picks_the_models_output():
    model, ids = tiny_model("bert", answers=True), torch.tensor([[CLS, 7, 8, SEP]])
    assert torch.equal(captum_sequence_forward(ids, torch.ones_like(ids), 1, model), model(ids).end_logits)


def test_a_hand_written_insight_equals_the_explainers():
    tokenizer = tiny_tokenizer("bytes")
    model = tiny_model("roberta", vocab_size=len(tokenizer))
    ids, baseline, mask = construct_input_ref("a lovely day", tokenizer, "cpu")
    captum = LayerIntegratedGradients(captum_sequence_forward, model.roberta.embeddings)
    by_hand = captum.attribute(ids, baseline, target=1, additional_forward_args=(mask, 0, model))

    encoded = tokenizer("a lovely day").encodings[0]
    tokens = Tokens(encoded.ids, encoded.type_ids, encoded.offsets, encoded.sequence_ids)
    found = Explainer(model, pad_id=PAD, uses_segments=False).explain(tokens, 1, steps=50)
    assert found.importances == pytest.approx(summarize_attributions(by_hand).tolist(), abs=1e-4)
