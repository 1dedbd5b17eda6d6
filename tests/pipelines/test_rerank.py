"""Reranking, held to sentence-transformers' CrossEncoder."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from captum.attr import LayerIntegratedGradients
from hypothesis import given, settings, strategies as st
from sentence_transformers import CrossEncoder

from shared import verify
from shared.errors import BuildError, ConfigError
from shared.pipelines.ranking import best_first, doubtful_ranks
from tests.support.checkpoints import SENTENCES, WORDS, Reference
from tests.support.projects import add_round, ask, ask_all, open_round

QUERY = "where is the key?"
DOCUMENTS = [*SENTENCES, " spaces at both ends ", SENTENCES[0]]
BODY = {"query": QUERY, "documents": DOCUMENTS}


def rerank_round(project, model, name="rerank/r1", **keys):
    return open_round(add_round(project, name, model, mode="rerank", **keys))


@pytest.fixture(scope="module")
def model(checkpoint):
    return checkpoint(labels=("score",))


@pytest.fixture(scope="module")
def service(module_project, model):
    return rerank_round(module_project, model)


def scores(reply):
    return [each["score"] for each in sorted(reply["results"], key=lambda each: each["index"])]


def expected(model, documents=DOCUMENTS, **options):
    return CrossEncoder(str(model), device="cpu").predict([(QUERY, each) for each in documents], **options).tolist()


def test_documents_come_best_first_with_ties_by_index_and_signed(service, model):
    reply = verify(BODY, ask(service, BODY), task="rerank", round_id=1)
    assert scores(reply) == pytest.approx(expected(model), abs=1e-5)
    assert scores(reply)[0] == scores(reply)[-1]
    assert reply["results"] == sorted(reply["results"], key=lambda each: (-each["score"], each["index"]))
    assert ask(service, BODY | {"top_n": 2})["results"] == reply["results"][:2]
    assert ask(service, BODY | {"top_n": 99})["results"] == reply["results"]
    raw = expected(model, activation_fn=torch.nn.Identity())
    assert scores(ask(service, BODY | {"raw_scores": True})) == pytest.approx(raw, abs=1e-5)


def test_a_score_is_the_same_alone_and_in_any_company(service):
    together = scores(ask(service, BODY))
    alone = ask_all(service, [{"query": QUERY, "documents": [each]} for each in DOCUMENTS])
    assert [scores(reply)[0] for _, reply in alone] == pytest.approx(together, abs=1e-6)


def edited(model, folder, **keys):
    shutil.copytree(model, folder)
    (folder / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | keys))
    return folder


@pytest.mark.parametrize(
    "keys",
    [
        {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"},
        {"sentence_transformers": {"activation_fn": "torch.nn.modules.activation.Tanh"}},
    ],
)
def test_an_activation_in_the_configuration_is_kept(project, model, tmp_path, keys):
    folder = edited(model, tmp_path / "model", **keys)
    assert expected(folder) != expected(model)
    assert scores(ask(rerank_round(project, folder), BODY)) == pytest.approx(expected(folder), abs=1e-5)


def test_a_model_saved_to_read_lower_case_does(project, checkpoint, tmp_path):
    source, folder, documents = checkpoint("roberta", labels=("score",)), tmp_path / "saved", ["İt IS IN THE Shed"]
    CrossEncoder(str(source)).save(str(folder))
    settings = folder / "sentence_bert_config.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"do_lower_case": True}))
    assert expected(folder, documents) != expected(source, documents)
    service, body = rerank_round(project, folder), {"query": QUERY, "documents": documents}
    assert scores(ask(service, body)) == pytest.approx(expected(folder, documents), abs=1e-5)
    last = ask(service, body | {"insight": True})["spans"][-1]
    assert documents[0][last["start"] : last["end"]] == "Shed"


def test_rounding_is_gated_on_the_order_of_scores(project, model):
    with pytest.raises(BuildError, match=r"correlation 0\.9"):
        rerank_round(project, model, precision="int8", min_agreement=1)


def test_what_a_cross_encoder_saves_today_is_kept(project, checkpoint, tmp_path):
    options = {"activation_fn": torch.nn.Identity(), "prompts": {"ask": "who: "}, "default_prompt_name": "ask"}
    CrossEncoder(str(checkpoint("roberta", labels=("score",))), max_length=40, **options).save(str(tmp_path / "saved"))
    service = rerank_round(project, tmp_path / "saved")
    reply = ask(service, BODY)
    assert scores(reply) == pytest.approx(expected(tmp_path / "saved"), abs=1e-5)
    assert {each["truncated"] for each in reply["results"]} == {False, True}


def test_the_document_is_cut_before_the_query(service, model):
    query, document = " ".join((WORDS * 9)[:400]), " ".join((WORDS[::-1] * 9)[:300])
    reference = Reference(model)
    with torch.no_grad():
        logit = reference.model(**reference.tokenizer(query, document, truncation="only_second", return_tensors="pt"))
    (result,) = ask(service, {"query": query, "documents": [document], "raw_scores": True})["results"]
    assert result == {"index": 0, "score": pytest.approx(logit.logits.item(), abs=1e-4), "truncated": True}


def test_a_query_longer_than_the_model_leaves_room_to_tell_documents_apart(service):
    reply = ask(service, {"query": "good " * 900, "documents": SENTENCES[:2]})
    assert len(set(scores(reply))) == 2
    assert all(each["truncated"] for each in reply["results"])


def test_a_thousand_long_documents_pass_unless_the_round_has_a_limit(service, project, model):
    body = {"query": QUERY, "documents": ["good day " * 300] * 1000}
    assert service.pipeline.parse(body, insight=False).size == 512_000
    limited = rerank_round(project, model, limits={"tokens": 100_000})
    assert "100,000 tokens" in ask(limited, body, 413)["message"]


def test_inputs_has_the_shape_of_transformers_pipeline(service, model):
    pairs = [{"text": QUERY, "text_pair": each} for each in SENTENCES]
    theirs = transformers.pipeline("text-classification", str(model), top_k=None)(pairs)
    assert ask(service, {"inputs": pairs}) == [[pytest.approx(each, abs=1e-5)] for (each,) in theirs]


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"query": QUERY}, "documents"),
        (BODY | {"query": " "}, "query"),
        (BODY | {"documents": "one"}, "must be a list"),
        (BODY | {"documents": []}, "empty"),
        (BODY | {"documents": ["a", {"text": "b"}]}, "documents[1]"),
        (BODY | {"top_n": 0}, "top_n"),
        (BODY | {"raw_scores": "yes"}, "raw_scores"),
        (BODY | {"insight": True, "target": len(DOCUMENTS)}, "a document's index"),
        ({"inputs": ["one"]}, "must be a pair"),
        ({"inputs": {"text": "a", "text_pair": "b"}, "insight": True}, "in place of"),
    ],
)
def test_mistakes_are_named(service, body, named):
    assert named in ask(service, body, 422)["message"]


def test_an_insight_is_captums_for_the_document_asked_for(service, model):
    reference = Reference(model)
    encoded = reference.encode(QUERY, DOCUMENTS[2])
    baseline = encoded.input_ids.masked_fill(torch.tensor([each == 1 for each in encoded.sequence_ids()]), 0)

    def logit(ids):
        return reference.model(ids, token_type_ids=encoded.token_type_ids.expand_as(ids)).logits[:, 0]

    captum = LayerIntegratedGradients(logit, reference.model.bert.embeddings)
    totals = captum.attribute(encoded.input_ids, baseline, n_steps=8)[0].sum(-1)
    reply = ask(service, BODY | {"insight": True, "target": 2, "steps": 8})
    assert reply["importances"] == pytest.approx((totals / totals.norm()).tolist(), abs=1e-4)
    assert {span["field"] for span in reply["spans"]} == {"documents[2]"}
    assert ask(service, BODY | {"insight": True, "steps": 2})["target"] == reply["results"][0]["index"]


def test_int8_checked_keeps_the_order_of_fp32(project, service, model):
    checked = rerank_round(project, model, precision="int8-checked")
    for top_n in (1, 3, None):
        body = {"query": QUERY, "documents": [" ".join(WORDS[at : at + 5]) for at in range(30)], "top_n": top_n}
        ours, exact = ([each["index"] for each in ask(one, body)["results"]] for one in (checked, service))
        assert ours == exact


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.tuples(st.floats(-5, 5), st.floats(-0.29, 0.29)), min_size=1, max_size=12), st.integers(1, 13))
def test_rechecking_the_doubtful_gives_the_exact_order(values, top):
    exact, drift = np.array(values).T
    found = exact + drift
    again = doubtful_ranks(found, 0.3, top)
    found[again] = exact[again]
    assert best_first(found)[:top] == best_first(exact)[:top]


def test_what_cannot_be_a_reranker_is_refused_with_its_cause(project, checkpoint, model, tmp_path):
    with pytest.raises(BuildError, match="one output"):
        rerank_round(project, checkpoint())
    with pytest.raises(BuildError, match=r"mine\.Squash; set 'function_to_apply'"):
        rerank_round(project, edited(model, tmp_path / "own", sbert_ce_default_activation_function="mine.Squash"))
    with pytest.raises(ConfigError, match="dynabench-sha1 cannot sign"):
        rerank_round(project, model, signature="dynabench-sha1")


@pytest.mark.checkpoint
def test_the_starter_round_equals_the_cross_encoder(project):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    documents = [*DOCUMENTS, "The key is in the shed. " * 200]
    reply = ask(rerank_round(project, name), {"query": QUERY, "documents": documents})
    assert scores(reply) == pytest.approx(expected(name, documents), abs=1e-4)
    assert reply["results"][0]["index"] == len(DOCUMENTS)
