"""Classification requests, good and bad, in this process."""

import json

import numpy as np
import pytest
import torch
from captum.attr import LayerIntegratedGradients
from hypothesis import given, settings, strategies as st

from shared import verify
from tests.support.checkpoints import Reference
from tests.support.projects import add_round, ask, ask_all, open_round
from tests.support.strategies import any_text, json_values

OWN_ORDER = ("contradiction", "ENTAILMENT", "neutral")


@pytest.fixture(scope="module")
def sentiment(module_project, checkpoint):
    return open_round(add_round(module_project, "sentiment/r1", checkpoint("roberta")))


@pytest.fixture(scope="module")
def nli(module_project, checkpoint):
    labels = ["entailment", "neutral", "contradiction"]
    return open_round(
        add_round(module_project, "nli/r1", checkpoint("bert", labels=OWN_ORDER), mode="nli", labels=labels)
    )


def test_a_reply_is_signed_over_the_whole_request(sentiment):
    request = {"hypothesis": "It is a good day", "context": "not read", "user": {"id": 7, "score": 1e20}}
    reply = ask(sentiment, request)
    assert verify(request, reply, task="sentiment", round_id=1)
    assert reply["model"] == sentiment.record.digest
    assert reply["prob"] == ask(sentiment, {"statement": "It is a good day"})["prob"]


def test_labels_are_matched_by_name_and_a_pair_gets_its_segments(nli, checkpoint):
    reply = ask(nli, {"premise": "All the cups are blue.", "hypothesis": "No cup is blue."})
    own = Reference(checkpoint("bert", labels=OWN_ORDER)).prob("All the cups are blue.", "No cup is blue.")
    assert reply["prob"] == pytest.approx([own[1], own[2], own[0]], abs=1e-5)


def test_roberta_reads_512_tokens_not_514(sentiment):
    reply = ask(sentiment, {"text": "pebble " * 900, "insight": True, "steps": 1})
    assert (len(reply["words"]), reply["truncated"]) == (512, True)


def test_bulk_keeps_order_and_blanks_and_honours_its_parameters(sentiment, checkpoint):
    reference, texts = Reference(checkpoint("roberta")), ["a good day", "", "   ", "bad"]
    reply = ask(sentiment, {"inputs": texts})
    assert [[each["label"] for each in row] for row in reply] == [["negative", "positive"]] * 4
    np.testing.assert_allclose(
        [[e["score"] for e in row] for row in reply], list(map(reference.prob, texts)), atol=2e-6
    )
    ((best,),) = ask(sentiment, {"input": "bad", "parameters": {"top_k": 1, "function_to_apply": "none"}})
    assert best["score"] == pytest.approx(float(reference.logits("bad").max()), abs=1e-5)


def test_an_insight_is_captums_for_the_named_label(nli, checkpoint):
    texts = ("All the cups are blue.", "No cup is blue.")
    reference = Reference(checkpoint("bert", labels=OWN_ORDER))
    inputs = reference.encode(*texts)
    ids, segments = inputs["input_ids"], inputs["token_type_ids"]
    special = torch.isin(ids, torch.tensor(reference.tokenizer.all_special_ids))
    captum = LayerIntegratedGradients(
        lambda ids, segments: reference.model(input_ids=ids, token_type_ids=segments).logits,
        reference.model.bert.embeddings,
    )
    expected = captum.attribute(ids, ids * special, target=0, additional_forward_args=(segments,)).sum(-1)[0]

    reply = ask(
        nli, {"context": texts[0], "hypothesis": texts[1], "target": "contradiction", "steps": 50}, explain=True
    )

    np.testing.assert_allclose(reply["importances"], (expected / expected.norm()).numpy(), atol=1e-4)
    assert (reply["target"], reply["steps"]) == (2, 50)
    assert {span["field"] for span in reply["spans"]} == {"context", "hypothesis"}


def test_an_insight_on_a_text_with_no_tokens_is_zeros(nli):
    reply = ask(nli, {"context": "\u200b", "hypothesis": "\u200b", "insight": True})
    assert reply["importances"] == [0, 0, 0]


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ({}, 422, '"hypothesis"'),
        ({"text": 7}, 422, '"text" must be a string'),
        ({"text": "   "}, 422, '"text" is empty'),
        ({"text": "a", "hypothesis": "b"}, 422, "send only one"),
        ({"text": "tea \ud83c time"}, 422, '"text" has a lone surrogate'),
        ({"inputs": ["a", {"text": "\udc00"}]}, 422, '"inputs[1].text" has a lone surrogate'),
        ({"text": "ab" * 1_000_000}, 413, "at most 100,000"),
        ({"text": "a", "insight": "false"}, 422, '"insight" must be true or false'),
        *[({"text": "a", "insight": True, "target": bad}, 422, '1 or "positive"') for bad in (2, -1, True, "good")],
        ({"text": "a", "insight": True, "steps": 0}, 422, '"steps"'),
        ({"text": "a", "user": 2**62 + 1}, 422, '"user" holds an integer too large'),
        ({"inputs": "a", "parameters": {"topk": 1}}, 422, '"topk" is not known'),
        ({"inputs": ["a"] * 2049}, 413, "at most 2,048"),
        ({"inputs": ["the " * 600] * 200}, 413, "more than 100,000 tokens"),
        (b'{"text": "a", "text": "b"}', 422, "given twice"),
        (b'{"text": "a", "n": NaN}', 400, "no NaN"),
        (b'{"text": "caf\xe9"}', 400, "not UTF-8"),
        (b'{"text": ', 400, "not valid JSON"),
        pytest.param(b"[" * 100_000, 413, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_request_fails_alone_and_says_why(sentiment, body, status, message):
    good = {"text": "good"}
    before, (found, error), after = ask_all(sentiment, [good, body, good])
    assert (before[0], found, after[0]) == (200, status, 200)
    assert error["code"] == status
    assert message in error["message"]


def test_a_body_that_is_not_json_is_the_text_of_a_one_text_task(sentiment, nli):
    expected = ask(sentiment, {"text": "{good} day"})["prob"]
    assert ask(sentiment, "\ufeff{good} day".encode(), content_type="")["prob"] == expected
    assert ask(sentiment, "{good} day")["prob"] == expected
    assert ask(sentiment, b'{"text": "{good} day"}', content_type="text/plain")["prob"] == expected
    assert "Content-Type" in ask(nli, b"good day", 400, content_type="text/plain")["message"]


NAMES = ["hypothesis", "text", "context", "inputs", "parameters", "insight", "target", "steps", "user"]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(json_values | st.dictionaries(st.sampled_from(NAMES), any_text | json_values, max_size=3))
def test_any_json_gets_a_right_answer_or_a_4xx(sentiment, nli, body):
    for service in (sentiment, nli):
        ((status, reply),) = ask_all(service, [body])
        assert status in (200, 400, 413, 422), reply
        if status == 200 and "signed" in reply:
            assert verify(json.loads(json.dumps(body)), reply, task=service.record.task, round_id=1)
            assert sum(reply["prob"]) == pytest.approx(1)
