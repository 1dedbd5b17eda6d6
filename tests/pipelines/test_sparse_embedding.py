"""Sparse embeddings, held to sentence-transformers' SparseEncoder."""

import json
import zipfile

import numpy as np
import pytest
from sentence_transformers import SparseEncoder
from sentence_transformers.base.modules import Transformer
from sentence_transformers.sparse_encoder.modules import SpladePooling

from shared import verify
from shared.errors import BuildError
from shared.export.requirements import libraries
from shared.models import projection
from shared.pipelines.sparse_embedding import pipeline
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import add_round, ask, ask_all, open_round

TEXTS = [*SENTENCES, "", "good day " * 300]


def sparse_round(project, model, name="sparse/r1", **keys):
    return open_round(add_round(project, name, model, mode="sparse_embedding", **keys))


@pytest.fixture(scope="module")
def model(checkpoint):
    return checkpoint("bert", "masked")


@pytest.fixture(scope="module")
def service(module_project, model):
    return sparse_round(module_project, model)


def assert_same(vectors, model, texts=TEXTS, tolerance=1e-5, **options):
    expected = SparseEncoder(str(model), device="cpu").encode(texts, **options).to_dense().numpy()
    found = np.zeros_like(expected)
    for row, terms in zip(found, vectors, strict=True):
        indices = [term["index"] for term in terms]
        assert indices == sorted(set(indices))
        assert all(term["value"] > 0 for term in terms)
        row[indices] = [term["value"] for term in terms]
    np.testing.assert_allclose(found, expected, atol=tolerance, rtol=tolerance)


def test_vectors_are_the_sparse_encoders_and_unsigned(service, model):
    reply = ask(service, {"sentences": TEXTS})
    assert_same(reply.pop("sparse_embeddings"), model)
    assert {each["field"] for each in reply.pop("unknown")} == {"sentences[4]"}
    assert reply == {"truncated": [False] * (len(TEXTS) - 1) + [True]}
    assert_same(ask(service, {"inputs": TEXTS, "parameters": {"max_active_dims": 5}}), model, max_active_dims=5)


@pytest.mark.parametrize(
    ("family", "engine"), [("roberta", "onnx"), ("distilbert", "pretrained"), ("bert", "torchscript")]
)
def test_other_families_and_engines(project, checkpoint, family, engine):
    service = sparse_round(project, checkpoint(family, "masked"), save_mode=engine)
    assert_same(ask(service, {"sentences": TEXTS})["sparse_embeddings"], checkpoint(family, "masked"))
    assert "onnxruntime" in libraries(service.record, insights=False)


def test_what_was_saved_with_the_model_is_kept(project, model, tmp_path, monkeypatch):
    modules = [Transformer(str(model), transformer_task="fill-mask"), SpladePooling("sum", "log1p_relu")]
    options = {
        "prompts": {"query": "who: ", "document": "a "},
        "default_prompt_name": "document",
        "max_active_dims": 40,
    }
    saved = SparseEncoder(modules=modules, **options)
    saved.max_seq_length = 24
    saved.save(str(folder := tmp_path / "saved"))
    monkeypatch.setattr(projection, "_LOGITS_AT_ONCE", 1000)  # a text then spans several slices
    service = sparse_round(project, folder)
    assert_same(ask(service, {"sentences": TEXTS})["sparse_embeddings"], folder)
    asked = ask(service, {"sentences": TEXTS, "prompt_name": "query"})
    assert_same(asked["sparse_embeddings"], folder, prompt_name="query")


def test_logits_are_made_a_few_tokens_at_a_time(service, module_project, monkeypatch):
    monkeypatch.setattr(projection, "_LOGITS_AT_ONCE", 5000)
    head = projection.Projection(module_project.root / "unpacked/sparse/r1", service._round.hardware)
    parts = list(head.logits([np.ones((length, 32), np.float32) for length in (3, 500, 1)]))
    assert max(logits.size for _, logits, _ in parts) <= 5000
    assert [sum(len(logits) for at, logits, _ in parts if at == index) for index in range(3)] == [3, 500, 1]
    assert [at for at, _, is_last in parts if is_last] == [0, 1, 2]


def test_a_receipt_and_the_terms_names_on_request(service, model):
    body = {"sentences": SENTENCES[0], "receipt": True, "return_tokens": True}
    (terms,) = verify(body, ask(service, body), task="sparse", round_id=1)["sparse_embeddings"]
    names = Reference(model, "masked").tokenizer.convert_ids_to_tokens([term["index"] for term in terms])
    assert [term["token"] for term in terms] == names


def test_too_many_terms_fail_only_their_own_request(service, monkeypatch):
    monkeypatch.setattr(pipeline, "_MOST_TERMS", 400)
    (first, refusal), (second, _) = ask_all(service, [{"sentences": SENTENCES * 2}, {"sentences": "tea"}])
    assert (first, second) == (413, 200)
    assert "max_active_dims" in refusal["message"]


def test_the_table_of_words_is_stored_once(service, module_project, model):
    words = Reference(model, "masked").model.get_input_embeddings().weight.detach().numpy()
    with zipfile.ZipFile(module_project.round("sparse/r1").archive) as archive:
        held = b"".join(map(archive.read, archive.namelist()))
    assert held.count(words.tobytes("C")) + held.count(words.tobytes("F")) == 1


def test_other_kinds_of_model_are_refused_with_their_cause(project, checkpoint, tmp_path):
    with pytest.raises(BuildError, match=r"needs a masked language model, and .* lacks cls\."):
        sparse_round(project, checkpoint("bert", "hidden"))
    (folder := tmp_path / "routed").mkdir()
    (folder / "modules.json").write_text(json.dumps([{"type": "sentence_transformers.models.Router", "path": ""}]))
    with pytest.raises(BuildError, match="its stack is Router"):
        sparse_round(project, folder)
