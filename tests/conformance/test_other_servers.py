"""The routes of other servers that have no client library, on every host with routes."""

from functools import partial

import pytest

from .rounds import EXAMPLES

close = partial(pytest.approx, abs=1e-5)
PREMISE, HYPOTHESIS = EXAMPLES["nli"].values()


def at(round, path):
    return f"/predictions/{round}/{path}"


def test_dynabench_gets_a_label_and_probabilities_by_label(routed_host, references):
    names = ("contradiction", "entailment", "neutral")
    prob = dict(zip(names, references["nli/r1"].prob(PREMISE, HYPOTHESIS), strict=True))
    expected = {"label": max(prob, key=prob.get), "prob": close(prob)}
    sample = {"context": PREMISE, "hypothesis": HYPOTHESIS, "uid": 7}
    assert routed_host.ask(at("nli/r1", "model/single_evaluation"), sample) == expected
    assert routed_host.ask(at("nli/r1", "model/batch_evaluation"), {"dataset_samples": [sample] * 2}) == [expected] * 2


def test_tei_reads_two_texts_as_a_pair_and_lists_as_a_batch(routed_host, references):
    pair, alone = (sorted(references["hs/r1"].prob(*each))[::-1] for each in ([PREMISE, HYPOTHESIS], [PREMISE]))
    found = routed_host.ask(at("hs/r1", "predict"), {"inputs": [PREMISE, HYPOTHESIS]})
    assert [each["score"] for each in found] == close(pair)
    found = routed_host.ask(at("hs/r1", "predict"), {"inputs": [[PREMISE], [PREMISE, HYPOTHESIS]]})
    assert [[each["score"] for each in row] for row in found] == [close(alone), close(pair)]


def test_tei_describes_its_model_on_a_get(routed_host):
    assert routed_host.ask(at("embed/r1", "info"), b"", method="GET")["model_type"] == {
        "embedding": {"pooling": "mean"}
    }
    assert routed_host.ask(at("embed/r1", "health"), b"", method="GET") == {"status": "Ready"}


def test_perspective(routed_host, references):
    body = {"comment": {"text": PREMISE}, "requestedAttributes": {"TOXICITY": {}}}
    found = routed_host.ask(at("hs/r1", "v1alpha1/comments:analyze"), body)["attributeScores"]["TOXICITY"]
    assert found["summaryScore"]["value"] == close(references["hs/r1"].prob(PREMISE)[1])


@pytest.mark.parametrize(
    ("round", "path", "status", "keys"),
    [
        ("embed/r1", "embed", 422, {"error", "error_type"}),
        ("rerank/r1", "v2/rerank", 400, {"id", "message"}),
        ("hs/r1", "v1/moderations", 400, {"error"}),
        ("hs/r1", "v1alpha1/comments:analyze", 400, {"error"}),
        ("nli/r1", "model/single_evaluation", 422, {"detail"}),
        ("nli/r1", "hf", 400, {"error", "code", "type", "message"}),
    ],
)
def test_an_error_has_that_servers_status_and_shape(routed_host, round, path, status, keys):
    assert routed_host.ask(at(round, path), {}, status).keys() == keys


def test_at_the_root_model_picks_the_round_unless_only_one_fits(documented_host):
    host, body = documented_host, {"inputs": PREMISE}
    assert host.ask("/embed", body) == host.ask(at("embed/r1", "embed"), body)
    assert host.ask("/predict", body | {"model": "sentiment/r1"}) == host.ask(at("sentiment/r1", "predict"), body)
    assert host.ask("/predict?model=hs", body) == host.ask(at("hs/r1", "predict"), body)
    assert "sentiment" in host.ask("/predict", body, 404)["error"]
    assert {"embed/r1", "sentiment/r1"} <= {each["id"] for each in host.ask("/v1/models", b"", method="GET")["data"]}
