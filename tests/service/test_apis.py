"""Each option of another server's API is honoured, or refused by name."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from shared.service.apis import APIS
from tests.support.checkpoints import Reference
from tests.support.projects import add_round, as_request, ask, open_round

TEXT, OTHER = "The soup was cold.", "The key is in the shed."
LONG = "good tea " * 30 + "cold rain " * 30
ANALYZE = "v1alpha1/comments:analyze"
HARMS = ("toxic", "identity hate", "threat")
close = partial(pytest.approx, abs=1e-5)


@pytest.fixture(scope="module")
def sources(checkpoint):
    return {
        "embed": checkpoint("bert", "hidden"),
        "rerank": checkpoint("bert", labels=("score",)),
        "harms": checkpoint("bert", labels=HARMS, problem_type="multi_label_classification"),
        "mood": checkpoint("bert"),
    }


@pytest.fixture(scope="module")
def call(module_project, sources):
    keys = {
        "embed": {"mode": "embedding", "prompts": {"query": "where is: "}},
        "rerank": {"mode": "rerank", "function_to_apply": "none"},
        "harms": {"thresholds": {"toxic": 0.0001, "threat": 0.9999}, "languages": ["en", "fr"]},
    }
    services = {
        task: open_round(add_round(module_project, f"{task}/r1", source, max_length=64, **keys.get(task, {})))
        for task, source in sources.items()
    }

    def call(task, path, body, status=200):
        return ask(services[task], body, status, path=path)

    call.services = services
    return call


@pytest.fixture(scope="module")
def pooled(sources):
    reference = Reference(sources["embed"], "hidden")

    @torch.no_grad()
    def pooled(text, side="right"):
        reference.tokenizer.model_max_length, reference.tokenizer.truncation_side = 64, side
        return reference.model(**reference.encode(text)).last_hidden_state[0].mean(0).numpy()

    return pooled


def unit(vector):
    return close((vector / np.linalg.norm(vector)).tolist())


VALID = {
    "embed": ("embed", {"inputs": TEXT}),
    "similarity": ("embed", {"inputs": {"source_sentence": TEXT, "sentences": [OTHER]}}),
    "tokenize": ("embed", {"inputs": TEXT}),
    "hf": ("embed", {"inputs": TEXT}),
    "rerank": ("rerank", {"query": TEXT, "texts": [OTHER]}),
    "v1/rerank": ("rerank", {"query": TEXT, "documents": [OTHER]}),
    "v2/rerank": ("rerank", {"query": TEXT, "documents": [OTHER]}),
    "predict": ("mood", {"inputs": TEXT}),
    "v1/moderations": ("harms", {"input": TEXT}),
    ANALYZE: ("harms", {"comment": {"text": TEXT}, "requestedAttributes": {"TOXIC": {}}}),
    "model/batch_evaluation": ("mood", {"dataset_samples": [{"statement": TEXT}]}),
}


def response_to(call, task, path, body):
    return call.services[task].answer([as_request(body, path=path)])[0]


@pytest.mark.parametrize("path", VALID)
def test_an_unknown_option_is_refused_unless_it_is_null(call, path):
    task, body = VALID[path]
    call(task, path, body | {"colour": None})
    refusal = response_to(call, task, path, body | {"colour": "blue"})
    assert refusal.status in (400, 422)
    assert b"colour" in refusal.body


@pytest.mark.parametrize("path", VALID)
@pytest.mark.parametrize(
    "wrong", [None, 7, True, "", [], {}, [[]], [None], {"text": 7}, [{"text": []}], "\ud800"], ids=ascii
)
def test_no_value_of_a_field_is_a_fault_of_the_server(call, path, wrong):
    task, body = VALID[path]
    request = APIS[path].translators[call.services[task].record.mode].request
    names = {name for shape in getattr(request, "__args__", [request]) for name in shape.__dataclass_fields__}
    for changed in (wrong, *(body | {name: wrong} for name in names)):
        assert response_to(call, task, path, changed).status < 500, changed


@pytest.mark.parametrize(
    ("path", "body", "status", "named"),
    [
        ("predict", {"inputs": [TEXT, None]}, 422, "a pair [a, b]"),
        ("hf", {"inputs": [{"text": TEXT, "pair": OTHER}]}, 400, "is not supported"),
        ("model/batch_evaluation", {"dataset_samples": [{"text": TEXT}, {}]}, 422, "dataset_samples[1]: add"),
    ],
)
def test_a_faulty_input_is_named_and_not_read_in_part(call, path, body, status, named):
    assert named in str(call("mood", path, body, status))


class TestTextEmbeddingsInference:
    def test_embed(self, call, pooled):
        assert call("embed", "embed", {"inputs": TEXT}) == [unit(pooled(TEXT))]
        assert call("embed", "embed", {"inputs": [TEXT], "normalize": False}) == [close(pooled(TEXT).tolist())]
        found = call("embed", "embed", {"inputs": TEXT, "dimensions": 4, "prompt_name": "query"})
        assert found == [unit(pooled(f"where is: {TEXT}")[:4])]

    def test_a_long_text_is_cut_only_on_request_and_from_either_end(self, call, pooled, monkeypatch):
        assert "input 1 has over 64 tokens" in call("embed", "embed", {"inputs": [TEXT, LONG]}, 413)["error"]
        assert call("embed", "embed", {"inputs": LONG, "truncate": True}) == [unit(pooled(LONG))]
        body = {"inputs": LONG, "truncate": True, "truncation_direction": "Left"}
        assert call("embed", "embed", body) == [unit(pooled(LONG, "left"))]
        monkeypatch.setenv("ROUNDSERVE_AUTO_TRUNCATE", "1")
        assert response_to(call, "embed", "embed", {"inputs": [LONG, TEXT, LONG]}).headers["X-Truncated"] == "2"
        call("embed", "embed", {"inputs": LONG, "truncate": False}, 413)

    def test_a_header_counts_the_inputs_with_unknown_text(self, call):
        pairs = [["😍 tea 😡", "😍"], [TEXT, OTHER], [TEXT, "a🤮"]]
        assert response_to(call, "mood", "predict", {"inputs": pairs}).headers["X-Unknown"] == "2"
        assert response_to(call, "mood", "", {"inputs": ["😍", TEXT]}).headers["X-Unknown"] == "1"
        assert "X-Unknown" not in response_to(call, "mood", "", {"inputs": [TEXT]}).headers

    def test_a_classifier_can_lose_the_start_too(self, call, sources):
        reference = Reference(sources["mood"])
        reference.tokenizer.model_max_length, reference.tokenizer.truncation_side = 64, "left"
        body = {"inputs": LONG, "truncate": True, "truncation_direction": "left", "raw_scores": True}
        found = [each["score"] for each in call("mood", "predict", body)]
        assert found == close(sorted(reference.logits(LONG).tolist(), reverse=True))

    def test_rerank_gives_a_sigmoid_unless_asked_for_logits(self, call, sources):
        logit, body = Reference(sources["rerank"]).logits(TEXT, OTHER), VALID["rerank"][1]
        assert call("rerank", "rerank", body) == [{"index": 0, "score": close(logit.sigmoid().item())}]
        found = call("rerank", "rerank", body | {"raw_scores": True, "return_text": True})
        assert found == [{"index": 0, "score": close(logit.item()), "text": OTHER}]

    def test_tokenize_counts_bytes(self, call, sources):
        text = "Café tea"
        (found,) = call("embed", "tokenize", {"inputs": text})
        assert [each["id"] for each in found] == Reference(sources["embed"], "hidden").tokenizer(text)["input_ids"]
        assert [each["special"] for each in found] == [True, *[False] * (len(found) - 2), True]
        assert all(text.encode()[each["start"] : each["stop"]].decode() == each["text"] for each in found[1:-1])
        assert found[-2]["stop"] == 9


class TestCohere:
    def test_fields_are_read_and_documents_returned(self, call, sources):
        document = {"title": "tea", "body": OTHER, "id": 7}
        body = {"query": TEXT, "documents": [document], "rank_fields": ["title", "body"], "return_documents": True}
        score = Reference(sources["rerank"]).logits(TEXT, f"title: tea\nbody: {OTHER}").sigmoid().item()
        found = call("rerank", "v1/rerank", body)["results"]
        assert found == [{"index": 0, "relevance_score": close(score), "document": document}]

    def test_a_document_is_cut_to_its_most_tokens_with_a_warning(self, call, sources):
        reference = Reference(sources["rerank"])
        body = {
            "query": TEXT,
            "documents": ["tea", LONG],
            "max_tokens_per_doc": len(reference.tokenizer.tokenize("good tea")),
        }
        reply = call("rerank", "v2/rerank", body)
        scores = {each["index"]: each["relevance_score"] for each in reply["results"]}
        assert scores[1] == close(reference.logits(TEXT, "good tea").sigmoid().item())
        assert reply["meta"]["warnings"][0].endswith("[1]")


class TestOpenAI:
    def test_a_batch_as_large_as_openai_allows_is_accepted(self, call, pooled):
        """The round cuts each text to 64 tokens, so this one has 131,072: more than the round's own URL takes."""
        texts = [LONG] * 2048
        call("embed", "", {"sentences": texts}, 413)
        reply = call("embed", "v1/embeddings", {"input": texts})
        assert (len(reply["data"]), reply["usage"]["total_tokens"]) == (2048, 2048 * 64)
        assert reply["data"][-1] == {
            "object": "embedding",
            "index": 2047,
            "embedding": unit(pooled(LONG)),
            "truncated": True,
        }

    def test_moderations_flag_by_the_rounds_thresholds(self, call, sources):
        scores = Reference(sources["harms"]).logits(f"{TEXT}\n{OTHER}").sigmoid().tolist()
        parts = [{"type": "text", "text": each} for each in (TEXT, OTHER)]
        (found,) = call("harms", "v1/moderations", {"input": parts})["results"]
        assert found["category_scores"] == close(dict(zip(HARMS, scores, strict=True)))
        assert (found["flagged"], found["categories"]["toxic"], found["categories"]["threat"]) == (True, True, False)

    def test_moderations_need_to_know_which_labels_flag(self, call):
        assert "thresholds" in call("mood", "v1/moderations", {"input": TEXT}, 400)["error"]["message"]

    @pytest.mark.parametrize(
        ("names", "keys", "flagging"),
        [
            (["nothate", "hate"], {"thresholds": {"nothate": 1}}, ["hate"]),
            (["nothate", "hate"], {"thresholds": {"nothate": 0}}, []),
            (["fine", "nonsense"], {"thresholds": {"nonsense": 0}, "harmless_labels": ["Fine"]}, ["nonsense"]),
            (["safe", "nonsense"], {"thresholds": {"nonsense": 0}}, None),
            (["safe", "clean"], {"function_to_apply": "sigmoid"}, None),
        ],
    )
    def test_moderations_never_pass_every_text_in_silence(self, call, monkeypatch, names, keys, flagging):
        pipeline = call.services["mood"].pipeline
        settings = replace(pipeline.settings, **keys)
        decider = settings.decider(replace(pipeline.model.spec, labels=names))
        for name, value in {"settings": settings, "decider": decider, "labels": decider.labels}.items():
            monkeypatch.setattr(pipeline, name, value)
        if flagging is None:
            assert "harmless_labels" in call("mood", "v1/moderations", {"input": TEXT}, 400)["error"]["message"]
        else:
            (found,) = call("mood", "v1/moderations", {"input": TEXT})["results"]
            assert [name for name, flags in found["categories"].items() if flags] == flagging

    def test_an_image_is_refused(self, call):
        body = {"input": [{"type": "image_url", "image_url": {"url": "cat.png"}}]}
        assert "no images" in call("harms", "v1/moderations", body, 400)["error"]["message"]


class TestPerspective:
    def analyze(self, call, status=200, text=TEXT, **fields):
        return call(
            "harms", ANALYZE, {"comment": {"text": text}, "requestedAttributes": {"TOXIC": {}}} | fields, status
        )

    def test_spans_count_utf16_and_the_token_is_echoed(self, call, sources):
        score = {
            "value": close(Reference(sources["harms"]).logits("tea 🍵").sigmoid()[1].item()),
            "type": "PROBABILITY",
        }
        found = self.analyze(call, text="tea 🍵", requestedAttributes={"IDENTITY_HATE": {}}, client_token="c")
        scores = {"summaryScore": score, "spanScores": [{"begin": 0, "end": 6, "score": score}]}
        assert found == {"attributeScores": {"IDENTITY_HATE": scores}, "languages": ["en", "fr"], "clientToken": "c"}

    @pytest.mark.parametrize("keeps_end", [False, True])
    def test_the_span_is_the_part_that_was_read(self, call, monkeypatch, keeps_end):
        monkeypatch.setattr(call.services["harms"].pipeline.model.tokenizer, "keeps_end", keeps_end)
        (span,) = self.analyze(call, text="tea " * 99 + "tea")["attributeScores"]["TOXIC"]["spanScores"]
        assert (span["begin"], span["end"]) == ((38 * 4, 399) if keeps_end else (0, 62 * 4 - 1))

    def test_attributes_are_left_out_only_on_request(self, call):
        asked = {"TOXIC": {}, "THREAT": {"scoreThreshold": 1}, "SPAM": {}}
        message = self.analyze(call, 400, requestedAttributes=asked)["error"]["message"]
        assert message.endswith('"SPAM"; harms/r1 has TOXIC, IDENTITY_HATE, THREAT')
        assert self.analyze(call, requestedAttributes=asked, dropUnsupportedAttributes=True)[
            "attributeScores"
        ].keys() == {"TOXIC"}

    def test_a_language_must_be_one_of_the_rounds(self, call):
        assert self.analyze(call, languages=["fr-CA"])["languages"] == ["fr-CA"]
        assert "en, fr" in self.analyze(call, 400, languages=["de"])["error"]["message"]
