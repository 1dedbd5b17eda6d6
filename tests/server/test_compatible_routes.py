"""The routes at which OpenAI's and ReLiK's clients expect a server, and the playground with auth off."""

import json
from urllib.parse import urlencode

import jsonschema
import openai
import pytest
import torch

from shared.build.rounds import build
from shared.errors import ConfigError
from shared.server.asgi import relik
from tests.support.checkpoints import Reference
from tests.support.projects import add_round
from tests.support.servers import free_ports, roundserve, serving

from .calls import TEXT

pytestmark = pytest.mark.server

TEXTS = ["Pebble is in the Blue Shed.", "Crème & tea = 100% good"]
DOCUMENTS = [{"id": number, "text": name} for number, name in enumerate(("Blue Shed", "Pebble", "Tea Time"))]


@pytest.fixture(scope="module")
def server(module_project, checkpoint):
    (module_project.root / "documents.jsonl").write_text("\n".join(map(json.dumps, DOCUMENTS)))
    encoder = checkpoint("bert", "hidden")
    linker = {"retriever": str(encoder), "reader": str(checkpoint("bert", labels=("score",))), "min_score": -1000}
    tagger = checkpoint("bert", "token", ("O", "B-PER", "I-PER", "B-LOC", "I-LOC"))
    build(add_round(module_project, "entities/r1", tagger, mode="entity_linking", **linker))
    build(add_round(module_project, "embed/r1", encoder, mode="embedding"))
    options = ("--all", "--backend", "fastapi", "--no-auth")
    with serving(module_project, *options, RELIK_PRETRAINED="entities/r1") as server:
        yield server


def test_openais_client_works_at_the_root(server, checkpoint):
    reference = Reference(checkpoint("bert", "hidden"), "hidden")
    with torch.no_grad():
        expected = reference.model(**reference.encode(TEXT)).last_hidden_state[0].mean(0)
    with openai.OpenAI(base_url=f"{server.address.url}/v1", api_key="unused", max_retries=0) as client:
        for model in ("embed", "embed/r1", "text-embedding-3-small", "entities"):
            found = torch.tensor(client.embeddings.create(model=model, input=TEXT).data[0].embedding)
            assert torch.cosine_similarity(found, expected, dim=0) == pytest.approx(1, abs=1e-5)
        with pytest.raises(openai.NotFoundError) as caught:
            client.embeddings.create(model="embed/r9", input=TEXT)
    assert "embed/r9" in caught.value.body["message"]
    assert "JSON" in server.ask("/v1/embeddings", b"{", 400)["error"]["message"]


@pytest.mark.parametrize("options", [{}, {"top_k": 1, "annotation_type": "word"}], ids=str)
def test_relik_takes_texts_and_options_from_the_body_or_the_query(server, options):
    expected = server.ask("/predictions/entities", {"text": TEXTS, **options})
    assert any(each["spans"] for each in expected)
    assert server.ask("/api/relik", {"text": TEXTS, **options}) == expected
    assert server.ask(f"/api/relik?{urlencode(options)}", TEXTS) == expected
    query = urlencode({"text": TEXTS, "reader_batch_size": 32, "is_split_into_words": False, **options}, doseq=True)
    assert server.ask(f"/api/relik?{query}", None, method="GET") == expected


def test_one_text_in_the_query_gives_one_object_even_if_it_is_a_number(server):
    assert server.ask("/api/relik?text=1984", None, method="GET")["text"] == "1984"


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("", 422, "text"),
        ("text=a&top_k=x", 422, "top_k"),
        ("text=a&top_k=1&top_k=2", 422, "twice"),
        ("text=%ff", 400, "UTF-8"),
    ],
)
def test_a_bad_query_is_refused_by_name(server, query, status, words):
    assert words in server.ask(f"/api/relik?{query}", None, status, method="GET")["message"]


def test_relik_pretrained_must_name_a_served_round(server, module_project):
    words = ("serve", "entities", "--backend", "fastapi", "--port", free_ports())
    done = roundserve(module_project.root, *words, RELIK_PRETRAINED="sapienzanlp/relik-entity-linking-large")
    assert done.returncode == 1
    assert "RELIK_PRETRAINED must name a served task" in done.stderr


def test_a_setting_gives_reliks_own_reply_at_its_route_alone(server, module_project):
    """The shape is that of `RelikOutput.to_dict` in ReLiK 1.0.7."""
    ours = server.ask("/api/relik", TEXTS)
    assert [(each["triplets"], each["triples"], each["windows"]) for each in ours] == [([], [], None)] * 2
    with serving(module_project, "entities", "--backend", "fastapi", ROUNDSERVE_RELIK_EXACT="1") as exact:
        one, both = (
            exact.ask(f"/api/relik?{urlencode({'text': texts}, doseq=True)}", None, method="GET")
            for texts in (TEXTS[0], TEXTS)
        )
        assert exact.ask("/predictions/entities", TEXTS) == ours
        assert "top_k" in exact.ask("/api/relik?top_k=0", TEXTS, 422)["message"]
        responses = exact.ask("/openapi.json", None, method="GET")["paths"]["/api/relik"]["get"]["responses"]
    assert one == both[:1]
    for found, own in zip(both, ours, strict=True):
        assert list(found) == ["text", "tokens", "spans", "triplets", "candidates"]
        assert list(found.values())[:4] == [own["text"], own["tokens"], own["spans"], []]
        assert found["candidates"] == {"span": [[own["candidates"]["span"]]], "triplet": []}
    assert list(one[0]["candidates"]["span"][0][0][0]) == ["text", "id", "metadata"]
    jsonschema.validate(both, responses["200"]["content"]["application/json"]["schema"])


def test_reliks_own_reply_has_the_relations_by_window_too():
    spans, relation = [[0, 3, "Ann", "Ann"], [7, 11, "Rome", "Rome"]], {"text": "Live_In", "id": 0, "metadata": {}}
    triplets = [[spans[0], "Live_In", spans[1], 0.9]]
    ours = {"text": "Ann of Rome", "tokens": ["Ann", "of", "Rome"], "spans": spans, "triples": triplets}
    (found,) = json.loads(relik.exactly(json.dumps(ours | {"candidates": {"span": [], "triplet": [relation]}})))
    assert (found["triplets"], found["candidates"]["triplet"]) == (triplets, [[[relation]]])


def test_a_misspelt_switch_stops_the_start(monkeypatch):
    monkeypatch.setenv("ROUNDSERVE_RELIK_EXACT", "ture")
    with pytest.raises(ConfigError, match="ROUNDSERVE_RELIK_EXACT cannot be 'ture'"):
        relik.check_variable(None)


def test_without_auth_the_playground_has_a_plain_path(server):
    assert f"Playground: {server.address.url}/playground/\n" in server.banner
    assert server.send("/playground", method="GET")[1]["Location"] == "/playground/"
    assert len(server.ask("/playground/rounds", None, method="GET")) == 2
