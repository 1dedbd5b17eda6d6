"""The schemas in /openapi.json, against what each round really takes and gives."""

import pytest

from tests.support.openapi import check_exchange, content_of

from .rounds import EXAMPLES, RECEIPTS

PAIR = {"text": "the cat", "text_pair": "a dog"}
EXCHANGES = [
    ("/predictions/sentiment/r1", EXAMPLES["sentiment"]),
    ("/predictions/sentiment/r2", "plain text"),
    ("/predictions/sentiment/r2", {"inputs": ["tea", PAIR], "parameters": {"top_k": 1, "function_to_apply": "none"}}),
    ("/explanations/sentiment/r2", EXAMPLES["sentiment"] | {"target": "positive", "steps": 4}),
    ("/predictions/qa/r1", EXAMPLES["qa"] | {"insight": True, "method": "occlusion"}),
    ("/predictions/nli/r1", EXAMPLES["nli"]),
    ("/predictions/nli/r1", {"inputs": PAIR}),
    ("/predictions/qa/r1", EXAMPLES["qa"] | {"answer": ["the shed"]}),
    ("/explanations/qa/r1", EXAMPLES["qa"] | {"steps": 4}),
    ("/explanations/qa/r1", EXAMPLES["qa"] | {"steps": 4, "compute_end_importances": True, "answer": "shed"}),
    ("/predictions/embed/r1", {"sentences": ["tea"], "crid": 7, "prompt_name": "query", "dimensions": 4}),
    ("/predictions/embed/r1/v1/embeddings", {"input": ["tea"], "encoding_format": "base64"}),
    ("/v1/embeddings", {"input": "tea", "model": "embed"}),
    ("/embed", {"inputs": ["tea"], "normalize": False, "truncate": True}),
    ("/similarity", {"inputs": {"source_sentence": "tea", "sentences": ["soup"]}}),
    ("/embed_sparse", {"inputs": "tea"}),
    ("/tokenize", {"inputs": "tea", "model": "embed"}),
    ("/rerank", {"query": "tea", "texts": ["soup"], "return_text": True}),
    ("/v2/rerank", {"query": "tea", "documents": [{"text": "soup"}], "return_documents": True}),
    ("/predictions/hs/r1/predict", {"inputs": [["tea"]]}),
    ("/predictions/hs/r1/v1/moderations", {"input": "tea"}),
    (
        "/predictions/hs/r1/v1alpha1/comments:analyze",
        {"comment": {"text": "a"}, "requestedAttributes": {"TOXICITY": {}}},
    ),
    ("/predictions/qa/r1/model/batch_evaluation", {"dataset_samples": [EXAMPLES["qa"]]}),
    ("/predictions/qa/r1/hf", {"inputs": {"question": "Where?", "context": "In the shed."}}),
    ("/predictions/topics/r1/hf", {"inputs": "tea", "parameters": {"candidate_labels": ["a", "b"]}}),
    ("/predictions/entities/r1", EXAMPLES["entities"]),
    ("/predictions/entities/r1", {"text": [EXAMPLES["entities"]["text"]], "annotation_type": "word", "top_k": 1}),
    ("/api/relik", EXAMPLES["entities"]),
    *((f"/explanations/{task}/r1", EXAMPLES[task] | {"method": "occlusion"}) for task in ("rerank", "topics", "ner")),
    ("/predictions/rerank/r1", {"inputs": [PAIR]}),
    ("/predictions/topics/r1", {"inputs": ["tea"], "parameters": {"candidate_labels": "a,b", "multi_label": True}}),
    ("/predictions/ner/r1", {"inputs": EXAMPLES["ner"]["text"], "parameters": {"ignore_labels": []}}),
    ("/predictions/sparse/r1", EXAMPLES["sparse"] | {"return_tokens": True}),
    ("/predictions/sparse/r1", {"inputs": "tea", "parameters": {"max_active_dims": 2}}),
    *((f"/{'explanations' if 'insight' in body else 'predictions'}/{task}/r1", body) for task, body in RECEIPTS),
]


@pytest.fixture
def document(documented_host):
    return documented_host.ask("/openapi.json", b"", method="GET")


def test_requests_and_replies_of_every_mode_fit_the_schemas(host, document):
    for path, body in EXCHANGES:
        check_exchange(document, path, body, host.ask(path, body))


def test_each_rounds_example_is_answered_and_fits_the_general_routes_too(host, document, built):
    for name in built[1]:
        path = f"/predictions/{name}"
        example = content_of(document, path)[0]["example"]
        reply = host.ask(path, example)
        for route in (path, "/predictions/{task}", "/predictions/{task}/{round}"):
            check_exchange(document, route, example, reply)


def test_only_rounds_that_explain_have_a_route_for_it(document):
    named = {path.removeprefix("/explanations/") for path in document["paths"] if path.startswith("/explanations/")}
    first_rounds = {f"{task}/r1" for task in ("sentiment", "nli", "hs", "qa", "rerank", "topics", "ner")}
    assert named == {*first_rounds, "sentiment/r2", "{task}", "{task}/{round}"}


def test_a_request_that_may_ask_for_a_receipt_says_so(document):
    def offers(round):
        schema = content_of(document, f"/predictions/{round}")[0]["schema"]
        return {"receipt" in each["properties"] for each in schema.get("anyOf", [schema]) if "properties" in each}

    assert all(offers(f"{task}/r1") == {True} for task, _ in RECEIPTS)
    assert offers("sentiment/r1") == {False}  # which signs for Dynabench


def test_reliks_route_refuses_a_receipt(documented_host):
    assert "gives no receipts" in documented_host.refusal("/api/relik", {"text": "tea", "receipt": True}, 422)
