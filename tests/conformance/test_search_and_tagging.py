"""Reranking, zero-shot and token classification, and sparse embeddings: signed and in the shapes of pipelines."""

import pytest
import torch
import transformers

from shared import verify

from .rounds import EXAMPLES, SECRET


def verified(host, task):
    return verify(EXAMPLES[task], host.ask(task, EXAMPLES[task]), task=task, round_id=1, secret=SECRET)


def test_rerank(host, references):
    query, documents = EXAMPLES["rerank"].values()
    expected = [references["rerank/r1"].logits(query, each).sigmoid().item() for each in documents]
    results = verified(host, "rerank")["results"]
    assert [each["score"] for each in results] == pytest.approx(sorted(expected, reverse=True), abs=1e-5)
    assert [each["score"] for each in results] == pytest.approx([expected[each["index"]] for each in results], abs=1e-5)
    pair = host.ask("rerank", {"inputs": {"text": query, "text_pair": documents[0]}})
    assert pair == [[{"label": "score", "score": pytest.approx(expected[0], abs=1e-5)}]]


def test_zero_shot(host, built):
    text, labels = EXAMPLES["topics"].values()
    expected = transformers.pipeline("zero-shot-classification", str(built[1]["topics/r1"]))(text, labels)
    reply = verified(host, "topics")
    assert (reply["labels"], reply["label"]) == (labels, expected["labels"][0])
    assert sorted(reply["prob"], reverse=True) == pytest.approx(expected["scores"], abs=1e-5)
    if "routes" not in host.cannot:  # an endpoint answers this as its own client expects
        theirs = host.ask("topics", {"inputs": text, "parameters": {"candidate_labels": labels}})
        assert theirs == expected | {"scores": pytest.approx(expected["scores"], abs=1e-5)}


def test_token_classification(host, built):
    text = EXAMPLES["ner"]["text"]
    found = transformers.pipeline("token-classification", str(built[1]["ner/r1"]), aggregation_strategy="first")(text)
    expected = [(each["start"], each["end"], each["entity_group"]) for each in found]
    assert [(each["start"], each["end"], each["label"]) for each in verified(host, "ner")["entities"]] == expected != []
    assert [
        (each["start"], each["end"], each["entity_group"]) for each in host.ask("ner", {"inputs": text})
    ] == expected


def test_sparse_embeddings(host, references):
    (text,) = EXAMPLES["sparse"]["sentences"]
    reference = references["sparse/r1"]
    weights = reference.logits(text).relu().log1p().amax(0)
    expected = [
        {"index": at, "value": pytest.approx(weights[at].item(), abs=1e-5)} for at in torch.where(weights)[0].tolist()
    ]
    assert verified(host, "sparse")["sparse_embeddings"] == [expected] == host.ask("sparse", {"inputs": text})
