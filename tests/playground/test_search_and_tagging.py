"""Reranking, zero-shot, tagging and sparse embeddings: on the page, at a terminal, and from `Client`."""

import pytest
from playwright.sync_api import expect

from shared import Client

from .conftest import TOPICS
from .test_page import AWKWARD, marks, percentages, run as submit, settle, shading

pytestmark = pytest.mark.server

QUERY, DOCUMENTS = "where is the key", ["the <b>soup</b> was cold", "the key is in the shed"]
OCCLUSION = {"method": "occlusion"}


@pytest.fixture
def visit(page, url):
    """Occlusion spares each round's worker from loading torch."""

    def visit(task):
        page.route(
            "**/rounds",
            lambda route: route.fulfill(json=[each | {"methods": ["occlusion"]} for each in route.fetch().json()]),
        )
        page.goto(f"{url}#{task}")

    return visit


def test_documents_are_ranked_and_each_can_be_explained(page, visit, server):
    visit("rerank")
    submit(page, Query=QUERY, Documents="\n\n".join(DOCUMENTS))
    body = {"query": QUERY, "documents": DOCUMENTS}
    order = [each["index"] for each in server.ask("/predictions/rerank", body)["results"]]
    assert page.locator(".bar .name").all_text_contents() == [DOCUMENTS[index] for index in order]
    expect(page.get_by_text("Signature verified")).to_be_visible()
    page.locator(".bar").last.click()
    settle(page)
    spans = server.ask("/explanations/rerank", body | OCCLUSION | {"target": order[-1]})["spans"]
    assert marks(page) == shading(spans)


def test_zero_shot_starts_from_the_rounds_labels_and_takes_others(page, visit, server):
    visit("policy")
    expect(page.get_by_label("Labels")).to_have_value(", ".join(TOPICS))
    submit(page, Text=AWKWARD, Labels="tea, <i>cats</i>")
    reply = server.ask(
        "/explanations/policy", {"text": AWKWARD, "candidate_labels": ["tea", "<i>cats</i>"]} | OCCLUSION
    )
    assert page.locator(".bar .name").all_text_contents() == reply["labels"]
    assert percentages(page) == pytest.approx(reply["prob"], abs=6e-4)
    assert marks(page) == shading(reply["spans"])


def test_what_the_model_could_not_read_is_quoted_and_marked(page, visit):
    visit("policy")
    submit(page, Text="😍 a good🤮 day", Labels="tea, a 😡")
    assert page.locator(".note .unknown").all_text_contents() == ["😍", "good🤮", "😡"]
    assert page.locator(".passage mark.unknown").all_text_contents() == ["😍", "good🤮"]


def test_entities_are_marked_and_each_can_be_explained(page, visit, server):
    visit("ner")
    submit(page, Text=AWKWARD)
    entities = server.ask("/predictions/ner", {"text": AWKWARD})["entities"]
    shown = page.locator("mark.entity").evaluate_all("all => all.map(m => [m.textContent, m.dataset.entity])")
    assert shown == [[each["text"], each["label"]] for each in entities] != []
    page.get_by_role("group", name="Entities").get_by_role("button").last.click()
    settle(page)
    reply = server.ask("/explanations/ner", {"text": AWKWARD, "target": entities[-1]["start"]} | OCCLUSION)
    assert marks(page)[len(entities) :] == shading(reply["spans"])


def test_the_heaviest_terms_are_listed(page, visit, server):
    visit("sparse")
    submit(page, Text=QUERY)
    (terms,) = server.ask("/predictions/sparse", {"sentences": QUERY, "return_tokens": True})["sparse_embeddings"]
    assert page.locator(".strongest mark").first.text_content() == max(terms, key=lambda term: term["value"])["token"]
    expect(page.get_by_text("Signature verified")).to_be_visible()


@pytest.mark.parametrize(
    ("words", "predicted", "explained"),
    [
        (["rerank", QUERY, *(f"--document={each}" for each in (QUERY, "a key"))], "document 1", "for document"),
        (["policy", QUERY, "--labels", "tea,key", "--multi-label"], "Passed: ", "+ for "),
        (["ner", QUERY], "-", " on "),
    ],
)
def test_predict_and_explain(run, site, server, tmp_path, words, predicted, explained):
    shown = run(site, "predict", *words)
    assert predicted in shown
    assert f"Signed by {words[0]}/r1" in shown
    shown = run(site, "explain", *words, "--method", "occlusion", "--html", tmp_path / "why.html")
    assert explained in shown
    assert "key[" in shown
    assert ">key</mark>" in (tmp_path / "why.html").read_text()


def test_the_client_verifies_them(server):
    def client(task):
        return Client(server.address.url, task, 1, token=server.address.token)

    ranking = client("rerank").rerank(QUERY, DOCUMENTS, top_n=1)
    assert ranking.results == server.ask("/predictions/rerank", {"query": QUERY, "documents": DOCUMENTS})["results"][:1]
    assert list(client("policy").predict(QUERY, candidate_labels=["tea", "key"]).prob) == ["tea", "key"]
    assert client("ner").tag(QUERY).entities == server.ask("/predictions/ner", {"text": QUERY})["entities"]
