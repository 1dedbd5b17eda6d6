"""Every engine and precision against plain transformers, alone and in a batch."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from shared.models.engines.batching import even_shares, plan
from shared.models.tokens import Tokens
from tests.support.checkpoints import FAMILIES, SENTENCES, WORDS, Reference
from tests.support.projects import add_round, ask, ask_all, open_round

EXACT = [(family, "onnx") for family in FAMILIES] + [
    ("bert", "torchscript"),
    ("roberta", "torchscript"),
    ("roberta", "pretrained"),
    ("bert", "ctranslate2"),
    ("roberta", "ctranslate2"),
    ("distilbert", "ctranslate2"),
]
LONG = "the pebble is blue " * 100


def alone_and_batched(service, texts):
    bodies = [{"text": text} for text in texts]
    return [ask(service, body)["prob"] for body in bodies], [reply["prob"] for _, reply in ask_all(service, bodies)]


@pytest.mark.parametrize(("family", "engine"), EXACT)
def test_fp32_matches_transformers_alone_batched_and_in_pairs(project, checkpoint, family, engine):
    service = open_round(add_round(project, "t/r1", checkpoint(family), save_mode=engine))
    reference = Reference(checkpoint(family))
    texts = [*SENTENCES, LONG, "pebble " * 900]

    alone, batched = alone_and_batched(service, texts)

    np.testing.assert_allclose(alone, [reference.prob(text) for text in texts], atol=1e-5)
    np.testing.assert_allclose(batched, alone, atol=1e-5)
    pairs = [(SENTENCES[0], SENTENCES[2]), (LONG, LONG + "day")]
    reply = ask(service, {"inputs": [{"text": first, "text_pair": second} for first, second in pairs]})
    scores = [[each["score"] for each in row] for row in reply]
    np.testing.assert_allclose(scores, [reference.prob(*pair) for pair in pairs], atol=1e-5)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert", "deberta-v2"])
def test_onnx_int8_is_near_transformers_and_ignores_its_batch_mates(project, checkpoint, family):
    service = open_round(add_round(project, "t/r1", checkpoint(family), precision="int8", min_agreement=0.8))
    texts = [*SENTENCES, LONG, LONG + "day"]

    alone, batched = alone_and_batched(service, texts)

    drift = np.abs(np.array(alone) - [Reference(checkpoint(family)).prob(text) for text in texts]).max()
    assert 1e-5 < drift < 0.03, "int8 must be in effect, and close"
    np.testing.assert_allclose(batched, alone, atol=1e-6)


def test_ctranslate2_int8_is_near_transformers(project, checkpoint):
    round = add_round(project, "t/r1", checkpoint("bert"), save_mode="ctranslate2", precision="int8", min_agreement=0.8)
    _, batched = alone_and_batched(open_round(round), SENTENCES)
    reference = Reference(checkpoint("bert"))
    assert 1e-5 < np.abs(np.array(batched) - [reference.prob(text) for text in SENTENCES]).max() < 0.03


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(2, 600)), st.sampled_from([None, 0, 0.1]))
def test_a_plan_runs_each_input_once_within_its_budget_and_padding(lengths, max_padding):
    batches = plan(lengths, 512, max_padding)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    for sizes in ([lengths[index] for index in batch] for batch in batches if len(batch) > 1):
        computed = sum(sizes) if max_padding is None else len(sizes) * max(sizes)
        assert computed <= 512
        assert computed - sum(sizes) <= (max_padding or 0) * computed


def test_a_plan_keeps_short_inputs_away_from_a_long_one():
    assert plan([10, 400, 11, 10], 512, 0.1) == [[0, 3, 2], [1]]


def test_shares_are_even_and_none_is_empty():
    assert even_shares([60, 20, 40, 20, 60], 2) == [[1, 3, 2], [0, 4]]
    assert even_shares([400, 10, 10], 4) == [[1, 2], [0]]
    assert even_shares([], 1) == []


@pytest.mark.parametrize(("family", "threads"), [("bert", 1), ("bert", 2), ("bert", 5), ("deberta-v2", 3)])
def test_passes_side_by_side_match_transformers_from_several_callers(project, checkpoint, monkeypatch, family, threads):
    monkeypatch.setenv("TORCH_NUM_THREADS", str(threads))
    service, reference = open_round(add_round(project, "t/r1", checkpoint(family))), Reference(checkpoint(family))
    texts = [" ".join(np.random.default_rng(seed).choice(WORDS, 1 + seed % 50)) for seed in range(120)]
    expected = [reference.prob(text) for text in texts]
    with ThreadPoolExecutor(3) as callers:
        for reply in callers.map(lambda _: ask(service, {"inputs": texts}), range(6)):
            np.testing.assert_allclose([[each["score"] for each in row] for row in reply], expected, atol=1e-5)


@pytest.mark.parametrize("length", [60, 70], ids=["on another thread", "on the caller's"])
def test_a_pass_that_fails_raises_and_the_engine_goes_on(project, checkpoint, monkeypatch, length):
    monkeypatch.setenv("TORCH_NUM_THREADS", "2")
    engine = open_round(add_round(project, "t/r1", checkpoint("bert"))).pipeline.model.engine
    sound, unknown = Tokens([5] * 65, [0] * 65, [], []), Tokens([10**6] * length, [0] * length, [], [])
    with pytest.raises(Exception, match="out of data bounds"):
        engine.run([sound, unknown])
    np.testing.assert_array_equal(engine.run([sound, sound]), engine.run([sound]) * 2)
