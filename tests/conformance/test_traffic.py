"""Every mode's replies are counted in the metrics, and can be held against a shadow's, on whichever route."""

import pytest

from shared.server.traffic.answers import answers_in, disagree
from tests.server.calls import eventually, reading

from .hosts import HttpServer
from .rounds import EXAMPLES

TWO = ["The soup was cold.", "Pebble is in the Blue Shed."]
QUERY, QUESTION = {"query": "Where?"}, {"context": TWO[1], "question": "Where?"}
ROUTES = [
    *((task, "", body, 1) for task, body in EXAMPLES.items()),
    *((task, path, {"inputs": TWO}, 2) for task in ("hs", "ner") for path in ("", "hf")),
    *(("topics", path, {"inputs": TWO, "parameters": {"candidate_labels": ["a", "b"]}}, 2) for path in ("", "hf")),
    ("hs", "", {"inputs": TWO, "receipt": True}, 2),
    ("hs", "predict", {"inputs": TWO}, 1),
    ("hs", "v1/moderations", {"input": TWO}, 2),
    ("hs", "v1alpha1/comments:analyze", {"comment": {"text": TWO[0]}, "requestedAttributes": {"TOXICITY": {}}}, 1),
    ("nli", "model/batch_evaluation", {"dataset_samples": [EXAMPLES["nli"]] * 2}, 2),
    ("qa", "model/single_evaluation", QUESTION, 1),
    ("qa", "hf", {"inputs": QUESTION}, 1),
    ("embed", "embed", {"inputs": TWO}, 2),
    *(("embed", "v1/embeddings", {"input": TWO, "encoding_format": each}, 2) for each in ("float", "base64")),
    ("sparse", "embed_sparse", {"inputs": TWO}, 2),
    ("rerank", "rerank", QUERY | {"texts": TWO}, 1),
    ("rerank", "v2/rerank", QUERY | {"documents": TWO}, 1),
    ("embed", "tokenize", {"inputs": TWO}, 0),
]


def test_a_reply_has_an_answer_for_each_text(documented_host, built):
    for task, path, body, count in ROUTES:
        reply = documented_host.ask(f"/predictions/{task}/r1/{path}".rstrip("/"), body)
        answers = answers_in(built[0].round(f"{task}/r1").config().mode, reply)
        assert len(answers) == count, (task, path)
        assert not any(map(disagree, answers, answers))
        if body.get("inputs", body.get("input")) == TWO and task in ("embed", "sparse") and answers:
            assert answers[0].scores != answers[1].scores


@pytest.mark.parametrize("task", ["sentiment", "nli", "qa", "rerank", "topics", "ner"])
def test_scores_and_a_rounds_own_labels_are_counted(host, task):
    if not isinstance(host, HttpServer):
        pytest.skip("only a server has metrics")
    host.ask(f"/predictions/{task}/r1", EXAMPLES[task])
    eventually(lambda: reading(host.server, "roundserve_scores_total", task=task, round="r1"), 30)
    has_own_labels = task in ("sentiment", "nli", "ner")  # those of topics are the client's, and without number
    assert bool(reading(host.server, "roundserve_labels_total", task=task)) == has_own_labels
