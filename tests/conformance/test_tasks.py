"""The shapes of each task, with values from plain transformers."""

import base64

import numpy as np
import pytest
import torch

from .rounds import DOCUMENTS, EXAMPLES, MAX_LENGTH, NLI_LABELS, PROMPT

RECEIPT = {"task", "task_id", "round_id", "model", "key_id", "issued_at", "signed"}
TEXTS = ["The soup was cold.", "", "crème brûlée 👩‍🚀 很好", "pebble " * (MAX_LENGTH + 1)]
OPENAI = "embed/r1/v1/embeddings"


def scores(reply):
    return [[each["score"] for each in row] for row in reply]


@pytest.mark.parametrize("field", ["hypothesis", "text", "statement"])
def test_classification(host, references, field):
    reply = host.ask("sentiment", {field: TEXTS[0], "context": "is not read", "insight": False})
    expected = references["sentiment/r2"].prob(TEXTS[0])
    assert reply.keys() == {"prob", "labels", "label", "truncated"} | RECEIPT
    assert reply["prob"] == pytest.approx(expected, abs=1e-5)
    assert (reply["labels"], reply["truncated"]) == (["negative", "positive"], False)
    assert reply["label"] == reply["labels"][np.argmax(expected)]


def test_a_long_text_is_cut_and_says_so(host, references):
    reply = host.ask("sentiment", {"hypothesis": TEXTS[-1]})
    assert reply["truncated"] is True
    assert reply["prob"] == pytest.approx(references["sentiment/r2"].prob(TEXTS[-1]), abs=1e-5)


def test_a_control_token_is_ordinary_text(host, references):
    reply = host.ask("sentiment", {"hypothesis": "lovely [SEP] day"})
    assert reply["prob"] == pytest.approx(references["sentiment/r2"].prob("lovely [ sep ] day"), abs=1e-5)


@pytest.mark.parametrize("field", ["context", "premise"])
def test_nli_reads_the_premise_and_answers_in_the_rounds_order(host, references, field):
    premise, hypothesis = EXAMPLES["nli"].values()
    contradiction, entailment, neutral = references["nli/r1"].prob(premise, hypothesis)
    reply = host.ask("nli", {field: premise, "hypothesis": hypothesis})
    assert reply["labels"] == NLI_LABELS
    assert reply["prob"] == pytest.approx([entailment, neutral, contradiction], abs=1e-5)


@pytest.mark.parametrize("field", ["inputs", "input"])
def test_bulk_gives_a_list_for_each_text_in_order(host, references, field):
    prob = references["sentiment/r2"].prob
    pair = {"text": "the cat", "text_pair": "a dog"}

    several = host.ask("sentiment", {field: [*TEXTS, pair]})

    np.testing.assert_allclose(scores(several), [*map(prob, TEXTS), prob(*pair.values())], atol=1e-5)
    assert all(score == round(score, 6) for row in scores(several) for score in row)
    assert [(each["label"], len(each)) for each in several[0]] == [("negative", 2), ("positive", 2)]
    np.testing.assert_allclose(scores(host.ask("sentiment", {field: TEXTS[0]})), [prob(TEXTS[0])], atol=1e-5)
    np.testing.assert_allclose(scores(host.ask("sentiment", {field: pair})), [prob(*pair.values())], atol=1e-5)


def test_bulk_parameters(host, references):
    pair = {"text": "the cat", "text_pair": "a dog"}
    logits = references["nli/r1"].logits(*pair.values())
    for function, values in {"softmax": logits.softmax(0), "sigmoid": logits.sigmoid(), "none": logits}.items():
        reply = host.ask("nli", {"inputs": pair, "parameters": {"top_k": 2, "function_to_apply": function}})
        np.testing.assert_allclose(scores(reply), [values.topk(2).values.tolist()], atol=1e-5)
    for wrong in ({"top_k": 0}, {"top_k": "2"}, {"function_to_apply": "relu"}):
        assert next(iter(wrong)) in host.refusal("nli", {"inputs": pair, "parameters": wrong}, 422)


@pytest.mark.parametrize("field", ["hypothesis", "question"])
def test_an_answer_is_a_slice_of_the_passage_with_the_product_of_two_probabilities(host, references, field):
    question, context = "Where is the key?", "🌧 The\u0010 key is in  the shed."
    reply = host.ask("qa", {field: question, "context": context})
    assert reply.pop("unknown") == [{"field": "context", "start": 0, "end": 1}]
    assert reply.keys() == {"text", "start", "end", "prob", "truncated"} | RECEIPT
    assert reply["text"] == context[reply["start"] : reply["end"]] != ""

    encoded = references["qa/r1"].encode(question, context)
    with torch.no_grad():
        output = references["qa/r1"].model(**encoded)
    allowed = torch.tensor([at == 0 or source == 1 for at, source in enumerate(encoded.sequence_ids())])
    start, end = (each[0].masked_fill(~allowed, -torch.inf).softmax(0) for each in output.to_tuple())
    assert reply["prob"] == pytest.approx(torch.outer(start[1:], end[1:]).triu().max().item(), abs=1e-5)


def test_an_answer_is_evaluated_against_the_one_given(host):
    request = {"context": "blue cups " * 60, "hypothesis": "What?"}
    text = host.ask("qa", request)["text"]
    for answer, expected in ((f"The {text.upper()}!", [1, 1, True]), ("a green dog", [0, 0, False])):
        reply = host.ask("qa", request | {"answer": answer})
        assert [reply["eval_f1"], reply["eval_exact"], reply["model_is_correct"]] == expected


def embeddings(references, texts, dimensions=None):
    reference = references["embed/r1"]
    with torch.no_grad():
        means = [reference.model(**reference.encode(text)).last_hidden_state[0].mean(0) for text in texts]
    return torch.nn.functional.normalize(torch.stack(means)[:, :dimensions]).numpy()


def test_embeddings(host, references):
    reply = host.ask("embed", {"crid": 7, "sentences": TEXTS})
    np.testing.assert_allclose(reply.pop("sentence_embeddings"), embeddings(references, TEXTS), atol=1e-5)
    assert [TEXTS[2][each["start"] : each["end"]] for each in reply.pop("unknown")] == ["👩\u200d🚀", "很好"]
    assert reply == {"crid": 7, "truncated": [False, False, False, True]}


def test_embedding_options(host, references):
    reply = host.ask("embed", {"sentences": TEXTS[:1], "prompt_name": "query", "dimensions": 5})
    expected = embeddings(references, [PROMPT + TEXTS[0]], 5)
    np.testing.assert_allclose(reply.pop("sentence_embeddings"), expected, atol=1e-5)
    assert reply == {"truncated": [False]}
    for wrong in ({"prompt_name": "passage"}, {"dimensions": 33}, {"dimensions": 0}):
        assert next(iter(wrong)) in host.refusal("embed", EXAMPLES["embed"] | wrong, 422)


@pytest.mark.parametrize("encoding", ["float", "base64"])
def test_the_openai_route(routed_host, references, encoding):
    texts = TEXTS[::2]
    reply = routed_host.ask(OPENAI, {"input": texts, "model": "m", "encoding_format": encoding, "dimensions": 8})

    rows = [each.pop("embedding") for each in reply["data"]]
    vectors = [np.frombuffer(base64.b64decode(row), "<f4") for row in rows] if encoding == "base64" else rows
    np.testing.assert_allclose(vectors, embeddings(references, texts, 8), atol=1e-5)
    tokens = sum(references["embed/r1"].encode(text).input_ids.numel() for text in texts)
    assert reply == {
        "object": "list",
        "data": [{"object": "embedding", "index": index} for index in range(len(texts))],
        "model": "m",
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"input": [1, 2]}, 422, "token ids"),
        ({"input": [[1, 2]]}, 422, "token ids"),
        ({"input": "a", "encoding_format": "hex"}, 422, "encoding_format"),
        ({"input": ["a"] * 9}, 413, "input"),
        (b"{", 400, "JSON"),
    ],
)
def test_the_openai_route_has_openais_errors(routed_host, body, status, named):
    error = routed_host.ask(OPENAI, body, status)["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    assert named in error["message"]


def test_entity_linking(host):
    text = "🌧 Pebble is in the  Blue Shed at Tea Time."
    reply = host.ask("entities", {"text": text})
    by_words = host.ask("entities", {"text": text, "annotation_type": "word"})

    assert reply.keys() == {"text", "tokens", "spans", "triples", "triplets", "candidates", "windows", "unknown"}
    assert (reply["text"], reply["triples"], reply["triplets"], reply["windows"]) == (text, [], [], None)
    assert reply["spans"] == sorted(reply["spans"]) != []
    assert all(document in DOCUMENTS for document in reply["candidates"]["span"])
    titles = {document["text"] for document in reply["candidates"]["span"]}
    for (start, end, label, mention), (first, last, same, words) in zip(reply["spans"], by_words["spans"], strict=True):
        assert mention == text[start:end]
        assert label == same in {*titles, "--NME--"}
        assert words == by_words["tokens"][first:last]
        assert "".join(words) == mention.replace(" ", "")


def test_one_text_to_link_gives_an_object_and_several_give_a_list(host):
    texts = [EXAMPLES["entities"]["text"], "Tea Time"]
    expected = [host.ask("entities", {"text": text}) for text in texts]
    assert host.ask("entities", texts[0]) == expected[0]
    assert host.ask("entities", texts) == host.ask("entities", {"text": texts}) == expected
