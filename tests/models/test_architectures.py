"""Decoders, encoder-decoders and the traced encoders, against plain transformers."""

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients

from shared.errors import BuildError
from shared.models.engines.onnx import OnnxEngine
from tests.build.converting import convert, load
from tests.support.checkpoints import SENTENCES, WORDS, Reference
from tests.support.projects import add_round, ask, open_round

# Texts and pairs have other numbers of end-of-text tokens, which transformers refuses in one batch.
INPUTS = [*([text] for text in SENTENCES), SENTENCES[:2], SENTENCES[2:4], ["a"]]
DEBERTA_V3 = {
    "position_buckets": 8,
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}
SETTINGS = {"deberta-v2": DEBERTA_V3, "electra": {"embedding_size": 16}, "modernbert": {"classifier_pooling": "mean"}}


def expected_of(source):
    reference = Reference(source)
    return [reference.logits(*texts).numpy() for texts in INPUTS]


@pytest.mark.parametrize(
    ("family", "engine", "settings"),
    [
        ("bart", "torchscript", {}),
        ("t5", "onnx", {}),
        ("t5", "pretrained", {}),
        ("gpt2", "torchscript", {}),
        ("qwen2", "onnx", {}),
        ("qwen3", "pretrained", {"pad_token_id": None}),
        ("qwen3", "pretrained", {"pad_token_id": 13}),  # a full stop, which transformers then passes over
        ("llama", "pretrained", {}),
    ],
)
def test_a_ragged_batch_matches_transformers_on_each_input_alone(checkpoint, tmp_path, family, engine, settings):
    model = convert(source := checkpoint(family, **settings), tmp_path, engine)
    found = model.engine.run_batch(model.tokenizer.encode_all(INPUTS))
    np.testing.assert_allclose(found, expected_of(source), atol=1e-4)


@pytest.mark.parametrize("family", ["bart", "t5", "gpt2", "qwen3", "deberta-v2", "modernbert", "mpnet", "electra"])
def test_int8_and_fp32_side_by_side_match_and_hardly_pad(checkpoint, tmp_path, monkeypatch, family):
    monkeypatch.setattr("shared.build.margin._BLENDS", 4)
    model = convert(source := checkpoint(family, **SETTINGS.get(family, {})), tmp_path, precision="int8-checked")
    inputs, expected = model.tokenizer.encode_all(INPUTS), np.array(expected_of(source))

    np.testing.assert_allclose(model.engine.exact.run(inputs), expected, atol=1e-4)
    rounded = model.engine.run(inputs * 2)[: len(inputs)]
    assert 1e-4 < np.abs(rounded - expected).max() < 0.15 * np.abs(expected).max(), "int8 must be in effect, and close"
    np.testing.assert_allclose(rounded, [model.engine.run([tokens])[0] for tokens in inputs], atol=1e-5)

    masks, feed = [], OnnxEngine.feed
    monkeypatch.setattr(OnnxEngine, "feed", lambda *given: masks.append((fed := feed(*given))["attention_mask"]) or fed)
    many = model.tokenizer.encode_all([[" ".join(WORDS[: 3 + count % 40])] for count in range(0, 200, 3)])
    for engine, most in ((model.engine, 0), (model.engine.exact, 0.1)):
        masks.clear()
        engine.run(many)
        assert 0 < len(masks) < len(many)
        assert max(1 - mask.mean() for mask in masks) <= most + 1e-9


@pytest.mark.parametrize("family", ["t5", "gpt2"])
def test_bf16_is_in_effect_and_close(checkpoint, tmp_path, family):
    model, expected = convert(checkpoint(family), tmp_path, precision="bf16"), np.array(expected_of(checkpoint(family)))
    assert 1e-4 < np.abs(model.run(model.tokenizer.encode_all(INPUTS)) - expected).max() < 0.1 * np.abs(expected).max()


def captums(reference, text, target, pad_id):
    """On the word table; in an encoder-decoder on both, of which the second reads each token one step late."""
    model, encoded = reference.model, reference.tokenizer(text, return_special_tokens_mask=True, return_tensors="pt")
    ids, is_double = encoded.input_ids, model.config.is_encoder_decoder
    body = model.base_model
    layers = [body.encoder.embed_tokens, body.decoder.embed_tokens] if is_double else [model.get_input_embeddings()]
    captum = LayerIntegratedGradients(lambda each: model(each, attention_mask=torch.ones_like(each)).logits, layers)
    baseline = torch.where(encoded.special_tokens_mask.bool(), ids, pad_id)
    first, *late = captum.attribute(ids, baseline, target=target, n_steps=6, internal_batch_size=1)
    totals = first.sum(-1)[0] + sum(each.sum(-1)[0].roll(-1) for each in late)
    return (totals / totals.norm()).detach().numpy()


@pytest.mark.filterwarnings("ignore:Multiple layers provided")
@pytest.mark.parametrize("family", ["bart", "t5", "gpt2", "llama"])
def test_gradients_are_captums(checkpoint, tmp_path, family):
    model = convert(checkpoint(family), tmp_path, "pretrained")
    model.require_explainer()
    found = model.explainer.explain(model.tokenizer.encode(SENTENCES[1]), 1, steps=6)
    expected = captums(Reference(checkpoint(family)), SENTENCES[1], 1, model.spec.pad_id)
    assert found.importances == pytest.approx(expected, abs=1e-4)


def test_without_special_tokens_an_empty_text_is_read_as_the_end_of_text(project, checkpoint):
    service = open_round(add_round(project, "t/r1", checkpoint("gpt2"), save_mode="pretrained", max_length=64))
    reference = Reference(checkpoint("gpt2"))

    scores = [[each["score"] for each in row] for row in ask(service, {"inputs": ["", "tea", "</s><|endoftext|>"]})]
    np.testing.assert_allclose(scores[:2], [reference.prob("<|endoftext|>"), reference.prob("tea")], atol=1e-5)

    def odds(text):
        return float(reference.logits(text).diff())

    for text, without in (("tea", ["<|endoftext|>"]), ("tea time", [" time", "tea"])):
        reply = ask(service, {"text": text, "insight": True, "method": "occlusion", "target": 1})
        found, falls = [each["importance"] for each in reply["spans"]], [odds(text) - odds(each) for each in without]
        np.testing.assert_allclose(found / np.linalg.norm(found), falls / np.linalg.norm(falls), atol=1e-4)


def test_gradients_are_refused_at_once_where_no_layer_embeds_each_token(project, checkpoint, monkeypatch):
    monkeypatch.setattr("shared.models.insights.layers.embedding_layer", lambda model: model.base_model)
    service = open_round(add_round(project, "t/r1", checkpoint("gpt2"), save_mode="pretrained", max_length=16))
    assert "needs an embedding layer" in ask(service, {"text": "tea", "insight": True}, 422)["message"]
    assert service.record.interface.insight_methods == ["occlusion"]


@pytest.mark.parametrize(("family", "head"), [("t5", "token"), ("gpt2", "token"), ("bart", "span")])
def test_heads_that_read_every_token(checkpoint, tmp_path, family, head):
    model, reference = convert(checkpoint(family, head), tmp_path, head=head), Reference(checkpoint(family, head), head)
    *found, blank = model.run(model.tokenizer.encode_all([*INPUTS, [""]]))
    for texts, output in zip(INPUTS, found, strict=True):
        with torch.no_grad():
            expected = reference.model(**reference.encode(*texts))
        expected = expected.logits[0] if head == "token" else torch.cat([expected.start_logits, expected.end_logits]).T
        np.testing.assert_allclose(output, expected, atol=1e-4)
    assert blank.shape == (len(reference.tokenizer("").input_ids), 2)


def test_a_limit_that_attention_could_not_hold_is_not_the_default(checkpoint, capsys):
    loaded = load(checkpoint("qwen3", max_position_embeddings=32768))
    loaded.tokenizer.model_max_length = 131072
    assert [loaded.spec("onnx", given).max_length for given in (None, 20_000)] == [2048, 20_000]
    assert "can read 32,768 tokens and will read 2,048" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("family", "head", "settings", "engine", "message"),
    [
        ("bart", "sequence", {}, "ctranslate2", "ctranslate2 runs bert, .* is bart"),
        ("bart", "sequence", {"eos_token_id": 3}, "onnx", "does not run on a text alone.* <eos>"),
        ("marian", "hidden", {"decoder_layers": 1, "decoder_start_token_id": 0}, "onnx", r"encoder-decoder \(marian\)"),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(checkpoint, tmp_path, family, head, settings, engine, message):
    with pytest.raises(BuildError, match=message):
        convert(checkpoint(family, head, **settings), tmp_path, engine, head=head)
