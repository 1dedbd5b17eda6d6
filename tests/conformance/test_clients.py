"""Other servers' real clients, with only their URL and token changed, against the reference models."""

import os
import socket
from functools import partial
from importlib import import_module

import numpy as np
import openai
import pytest
import transformers
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from sentence_transformers import SentenceTransformer

from tests.support.checkpoints import SENTENCES
from tests.support.manual import blocks

from .rounds import EXAMPLES, MAX_LENGTH

QUERY = "Where is the key?"
TEXTS = ["The soup was cold.", "The key is in the shed.", "All the cups are blue."]
LONG = "tea " * 80
QUIET = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false"}
close = partial(pytest.approx, abs=1e-5)


@pytest.fixture(autouse=True)
def on_loopback(monkeypatch):
    """Several of these clients call out unless they are told not to. Here they cannot."""
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **options):
        assert host == "127.0.0.1", f"a client asked for {host}"
        return look_up(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)


def library(name):
    if os.environ.get("CI") == "true":
        return import_module(name)
    return pytest.importorskip(name, reason="needs the clients: pip install -e '.[clients]'")


@pytest.fixture(scope="module")
def embedder(built):
    model = SentenceTransformer(str(built[1]["embed/r1"]), device="cpu")
    model.max_seq_length = MAX_LENGTH
    return partial(model.encode, normalize_embeddings=True)


@pytest.fixture(scope="module")
def ranking(references):
    """Each text's place in TEXTS and its score, the best first."""
    scores = [references["rerank/r1"].logits(QUERY, each).sigmoid().item() for each in TEXTS]
    return [(at, close(scores[at])) for at in np.argsort(scores)[::-1].tolist()]


class TestInferenceClient:
    @pytest.fixture
    def client(self, site):
        return lambda round: InferenceClient(site.at(round, "hf"), token=site.token)

    def test_classification_gives_the_best_label_first(self, client, built):
        places = set()
        reference = transformers.pipeline("text-classification", str(built[1]["hs/r1"]), top_k=None)
        for text in SENTENCES:
            (expected,) = reference(text)
            found = client("hs/r1").text_classification(text)
            assert [(each.label, each.score) for each in found] == [
                (each["label"], close(each["score"])) for each in expected
            ]
            assert client("hs/r1").text_classification(text, top_k=1) == found[:1]
            places.add(reference.model.config.label2id[found[0].label])
        assert places != {0}, "the rounds' own order would pass"

    @pytest.mark.parametrize("options", [{}, {"multi_label": True, "hypothesis_template": "It is {}."}], ids=str)
    def test_zero_shot(self, client, built, options):
        text, labels = EXAMPLES["topics"].values()
        expected = transformers.pipeline("zero-shot-classification", str(built[1]["topics/r1"]))(
            text, labels, **options
        )
        found = client("topics/r1").zero_shot_classification(text, labels, **options)
        assert [each.label for each in found] == expected["labels"]
        assert [each.score for each in found] == close(expected["scores"])

    def test_token_classification(self, client, built):
        text = EXAMPLES["ner"]["text"]
        expected = transformers.pipeline("ner", str(built[1]["ner/r1"]), aggregation_strategy="first")(text)
        found = client("ner/r1").token_classification(text)
        assert [(each.start, each.end, each.entity_group, each.score) for each in found] == [
            (each["start"], each["end"], each["entity_group"], close(each["score"])) for each in expected
        ]
        assert found

    def test_question_answering(self, client, references):
        context, reference = EXAMPLES["qa"]["context"], references["qa/r1"]
        tokens = reference.encode(QUERY, context)
        output = reference.model(**tokens)
        inside = [at for at, part in enumerate(tokens.sequence_ids()) if part == 1]
        pairs = [(first, last) for first in inside for last in inside if first <= last]
        first, last = max(pairs, key=lambda pair: output.start_logits[0, pair[0]] + output.end_logits[0, pair[1]])
        start, end = tokens.token_to_chars(first).start, tokens.token_to_chars(last).end
        found = client("qa/r1").question_answering(QUERY, context)
        assert (found.answer, found.start, found.end) == (context[start:end], start, end)

    def test_feature_extraction(self, client, site, embedder):
        options = {} if site.has_routes else {"truncate": True}  # or export with --bare-embeddings
        found = client("embed/r1").feature_extraction(TEXTS[0], **options)
        np.testing.assert_allclose(found, embedder(TEXTS[0]), atol=1e-5)
        found = client("embed/r1").feature_extraction([*TEXTS, LONG], normalize=True)
        np.testing.assert_allclose(found, embedder([*TEXTS, LONG]), atol=1e-5)

    def test_sentence_similarity(self, client, embedder):
        expected = (embedder(TEXTS) @ embedder(QUERY)).tolist()
        assert client("embed/r1").sentence_similarity(QUERY, TEXTS) == close(expected)

    def test_an_option_that_cannot_be_honoured_is_refused_by_name(self, client):
        with pytest.raises(HfHubHTTPError, match="doc_stride"):
            client("qa/r1").question_answering(QUERY, TEXTS[1], doc_stride=3)


class TestOpenAI:
    @pytest.fixture
    def client(self, routed_site):
        return lambda round: openai.OpenAI(base_url=routed_site.at(round, "v1"), api_key=routed_site.token)

    def test_embeddings_say_which_text_was_cut(self, client, embedder):
        found = client("embed/r1").embeddings.create(model="any", input=[TEXTS[0], LONG]).data
        np.testing.assert_allclose([each.embedding for each in found], embedder([TEXTS[0], LONG]), atol=1e-5)
        assert [getattr(each, "truncated", False) for each in found] == [False, True]

    def test_moderations(self, client, references):
        for text, found in zip(TEXTS, client("hs/r1").moderations.create(input=TEXTS).results, strict=True):
            harmless, hateful = references["hs/r1"].prob(text)
            assert found.category_scores.to_dict() == {"not-hateful": close(harmless), "hateful": close(hateful)}
            assert found.flagged == found.categories.hateful == (hateful > harmless)

    def test_the_model_list(self, client):
        assert [each.id for each in client("embed/r1").models.list()] == ["embed/r1"]


class TestCohere:
    @pytest.mark.parametrize("kind", ["Client", "ClientV2"])
    def test_rerank(self, routed_site, ranking, kind):
        cohere = library("cohere")
        client = getattr(cohere, kind)(routed_site.token, base_url=routed_site.at("rerank/r1"))
        found = client.rerank(model="any", query=QUERY, documents=TEXTS, top_n=2).results
        assert [(each.index, each.relevance_score) for each in found] == ranking[:2]
        with pytest.raises(cohere.BadRequestError, match="documents"):
            client.rerank(model="any", query=QUERY, documents=[])

    def test_litellm(self, routed_site, ranking):
        options = {"api_base": routed_site.at("rerank/r1"), "api_key": routed_site.token}
        found = library("litellm").rerank(model="cohere/rerank", query=QUERY, documents=TEXTS, **options).results
        assert [(each["index"], each["relevance_score"]) for each in found] == ranking


def test_langchain(routed_site, embedder, ranking):
    site = routed_site
    embeddings = library("langchain_openai").OpenAIEmbeddings(
        base_url=site.at("embed/r1", "v1"), api_key=site.token, check_embedding_ctx_length=False
    )
    np.testing.assert_allclose(embeddings.embed_documents(TEXTS), embedder(TEXTS), atol=1e-5)
    reranker = library("langchain_cohere").CohereRerank(
        base_url=site.at("rerank/r1"), cohere_api_key=site.token, model="rerank"
    )
    documents = [library("langchain_core.documents").Document(each) for each in TEXTS]
    found = reranker.compress_documents(documents, QUERY)
    assert [(TEXTS.index(each.page_content), each.metadata["relevance_score"]) for each in found] == ranking


def test_llamaindex(routed_site, embedder, ranking):
    site, schema = routed_site, library("llama_index.core.schema")
    embeddings = library("llama_index.embeddings.text_embeddings_inference").TextEmbeddingsInference(
        "embed", base_url=site.at("embed/r1"), auth_token=site.token
    )
    expected = embedder([*TEXTS, LONG])
    np.testing.assert_allclose(embeddings.get_text_embedding_batch([*TEXTS, LONG]), expected, atol=1e-5)
    reranker = library("llama_index.postprocessor.tei_rerank").TextEmbeddingInference(
        base_url=site.at("rerank/r1"), auth_token=f"Bearer {site.token}", top_n=3
    )
    nodes = [schema.NodeWithScore(node=schema.TextNode(text=each)) for each in TEXTS]
    found = reranker.postprocess_nodes(nodes, query_str=QUERY)
    assert [(TEXTS.index(each.text), each.score) for each in found] == ranking


class TestHaystack:
    @pytest.fixture
    def parts(self, routed_site):
        haystack = library("haystack")
        token = haystack.utils.Secret.from_token(routed_site.token)
        return [haystack.Document(content=each) for each in TEXTS], token

    def test_embedder(self, routed_site, parts, embedder):
        kind = library("haystack_integrations.components.embedders.huggingface_api").HuggingFaceAPIDocumentEmbedder
        component = kind("text_embeddings_inference", {"url": routed_site.at("embed/r1", "embed")}, token=parts[1])
        found = [each.embedding for each in component.run(parts[0])["documents"]]
        np.testing.assert_allclose(found, embedder(TEXTS, normalize_embeddings=False), atol=1e-5)

    def test_ranker(self, documented_host, site, parts, ranking):
        """It drops the path of its URL, so it needs the routes at the root."""
        kind = library("haystack_integrations.components.rankers.huggingface_api").HuggingFaceTEIRanker
        found = kind(url=site.url, token=parts[1]).run(QUERY, parts[0])["documents"]
        assert [(TEXTS.index(each.content), each.score) for each in found] == ranking


def test_googles_client_for_perspective(documented_host, site, references):
    discovery, errors = library("googleapiclient.discovery"), library("googleapiclient.errors")
    options = {"developerKey": site.token, "static_discovery": False, "cache_discovery": False}
    url = site.at("hs/r1", "$discovery/rest?version=v1alpha1")
    with discovery.build("commentanalyzer", "v1alpha1", discoveryServiceUrl=url, **options) as client:

        def analyze(attribute):
            body = {"comment": {"text": TEXTS[0]}, "requestedAttributes": {attribute: {}}}
            return client.comments().analyze(body=body).execute()["attributeScores"][attribute]["summaryScore"]

        assert analyze("TOXICITY") == {"value": close(references["hs/r1"].prob(TEXTS[0])[1]), "type": "PROBABILITY"}
        with pytest.raises(errors.HttpError, match=r"THREAT.*has TOXICITY"):
            analyze("THREAT")


def test_the_manuals_way_from_documents_to_hits(routed_site, embedder, references):
    library("cohere")
    names = {"token": routed_site.token}
    exec("".join(blocks("other-servers.md", "python")).replace("http://localhost:8080", routed_site.url), names)
    documents, query = names["documents"], names["query"]
    nearest = np.argsort(-embedder(documents) @ embedder(query))[:3]
    scores = {documents[at]: references["rerank/r1"].logits(query, documents[at]).sigmoid().item() for at in nearest}
    assert names["hits"] == [(each, close(scores[each])) for each in sorted(scores, key=scores.get, reverse=True)[:2]]
