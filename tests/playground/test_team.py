"""Several people, each with a token, in Chromium and behind a gateway."""

import json
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from shared.examples.records import Exchange
from shared.project.address import Address
from shared.project.tokens import add_token, revoke_token
from tests.support.checkpoints import Reference
from tests.support.servers import Server, free_ports, playground

from .conftest import GATEWAY_HOST
from .gateway import gateway
from .test_faults import without_insights
from .test_page import LABELS, download, run as submit

pytestmark = pytest.mark.server

MARKUP = "<img src=x onerror=alert(1)> '); DROP TABLE reviews; -- =1+1 &amp;"
ATTEMPT = {"round": "sentiment/r2", "request": {"hypothesis": "tea time"}, "label": "positive"}


@pytest.fixture(scope="module")
def team(site, server, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("team"), free_ports(1)
    with pytest.MonkeyPatch.context() as patch, gateway(folder, port) as outer_port:
        patch.setenv("ROUNDSERVE_TOKENS_FILE", str(folder / "tokens.json"))
        tokens = {name: add_token(name) for name in ("writer", "first", "second")}
        host = f"{GATEWAY_HOST}:{outer_port}"
        with playground(site, "--port", str(port), "--public-url", f"https://{host}/play") as url:
            calls = {name: Server(Address(url, token)) for name, token in (tokens | {"nobody": None}).items()}
            yield SimpleNamespace(host=host, url=f"https://{host}/play", tokens=tokens, **calls)


@pytest.fixture
def sign_in(new_page, team):
    def sign_in(token, place=""):
        page = without_insights(new_page())
        page.goto(f"{team.url}#{place}")
        page.get_by_label("Your token").fill(team.tokens.get(token, token))
        page.keyboard.press("Enter")
        return page

    return sign_in


def review(page, keys):
    """`keys` has the key to press for each text, in the order in which they must come."""
    for text, pressed in keys.items():
        expect(page.locator("#review .passage").last).to_have_text(text)
        page.keyboard.press(pressed)
    expect(page.locator("#review .empty")).to_be_visible()


def test_one_writes_two_review_and_the_export_holds_just_the_validated(sign_in, site, models, run, tmp_path):
    texts = [MARKUP, "good day", "cold soup", "tea time", "the key"]
    reference = Reference(models["sentiment/r2"])
    said = {text: int(reference.logits(text).argmax()) for text in texts}
    meant = {text: LABELS[said[text] if text == "good day" else 1 - said[text]] for text in texts}
    writer = sign_in("writer")
    for text in texts:
        writer.get_by_label("Text").fill(text)
        writer.get_by_role("radio", name=meant[text]).check()
        submit(writer)
        expect(writer.locator(".saved")).to_be_visible()
    writer.get_by_role("radio", name="Review").check()
    expect(writer.locator("#review .empty")).to_contain_text("Nothing of sentiment waits")

    first, second = (sign_in(name, "sentiment/review") for name in ("first", "second"))
    expect(first.locator(".meant")).to_have_text(meant[MARKUP])
    assert first.locator("main img").count() == 0
    review(first, dict(zip(texts, "aaaaa", strict=True)))
    first.keyboard.press("b")
    review(first, {"the key": "f"})
    review(second, dict(zip(texts, "aadsa", strict=True)))
    expect(second.locator("#queue")).to_have_text("1 waiting")

    second.get_by_role("radio", name="Summary").check()
    expect(second.locator(".rates p")).to_have_text(
        [
            "sentiment/r220.0%",
            "1 validated error in 5 labelled attempts",
            "5 in all: 2 validated, 1 waiting for reviews, 2 disputed",
        ]
    )
    writer.get_by_role("radio", name="Write").check()
    expect(writer.locator("#attempts li", has_text="Validated").locator(".reuse")).to_have_text(["good day", MARKUP])
    assert writer.locator("main img").count() == 0

    assert "Imported 0" in run(site, "examples", "import", download(writer, tmp_path)[0]), "it names its author"
    run(site, "examples", "export", "sentiment", "--out", tmp_path / "out")
    rows = [json.loads(line) for path in (tmp_path / "out").glob("*.jsonl") for line in path.read_text().splitlines()]
    assert sorted((row["text"], row["label"]) for row in rows) == [(text, meant[text]) for text in texts[:2]]


def test_a_new_label_drops_reviews_only_with_consent(sign_in, store):
    page = sign_in("writer")
    page.get_by_role("radio", name="positive").check()
    submit(page, Text="tea time")
    store.review(id := store.page()[0].id, "first", "agree")
    page.get_by_role("radio", name="negative").check()
    expect(page.locator("#remark")).to_contain_text("drops its 1 review")
    assert (store.get(id).label, page.locator(".saved").count()) == ("positive", 0)
    page.get_by_role("button", name="Change its label").click()
    expect(page.locator(".saved")).to_be_visible()
    assert (store.get(id).label, store.get(id).reviews) == ("negative", ())


def test_a_reviewer_labels_recorded_traffic_from_the_keyboard(sign_in, store):
    def shadowed(task, mode, request):
        replies = {"reply": {"labels": ["a"]}, "other_round": 2, "other_reply": {}, "differs": True}
        return store.save(Exchange(task=task, round=1, mode=mode, source="shadow", request=request, **replies)).id

    question = {"context": MARKUP, "question": "What?"}
    cases = [
        (("sentiment", "sequence_classification", "tea"), ["2"], "positive"),
        (("topics", "sequence_classification", {"text": "tea"}), ["1", "3", "Enter"], ["food", "pets"]),
        (("policy", "zero_shot", {"text": "tea", "candidate_labels": "<i>x</i>, y"}), ["1"], "<i>x</i>"),
        (("qa", "question_answering", question), ["t", *"src", "Enter"], "src"),
        (("nli", "nli", {"context": "All cups", "hypothesis": "No cup"}), ["3"], "contradiction"),
    ]
    page = sign_in("first", "embed/review")
    for exchange, keys, label in cases:
        id = shadowed(*exchange)
        page.get_by_role("radio", name=exchange[0]).check()
        expect(page.get_by_text("Nobody has labelled this")).to_be_visible()
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#review .empty")).to_be_visible()
        assert (store.get(id).label, store.get(id).labeller) == (label, "first")


def test_a_wrong_or_revoked_token_is_refused_at_once_and_the_draft_is_kept(sign_in, team, store):
    page = sign_in("rs_wrong")
    expect(page.get_by_role("alert")).to_contain_text("not known here")
    page.get_by_label("Your token").fill(add_token("guest"))
    page.keyboard.press("Enter")
    page.get_by_label("Text").fill("tea time")
    revoke_token("guest")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#door")).to_contain_text("revoked")
    page.get_by_label("Your token").fill(add_token("guest"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Text")).to_have_value("tea time")
    assert store.count() == 0
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Your token")).to_be_visible()


def test_what_a_reviewer_is_sent_does_not_depend_on_the_models_answer(team, store):
    seen = []
    for said in LABELS:
        reply = {"labels": [said, *set(LABELS) - {said}], "label": said}
        row = {"request": ATTEMPT["request"], "reply": reply, "author": "writer", "label": "positive"}
        id = store.save(
            Exchange(task="sentiment", round=2, mode="sequence_classification", source="playground", **row)
        ).id
        seen.append([team.first.ask(f"/{name}?task=sentiment", None, method="GET") for name in ("reviews", "summary")])
        assert team.first.ask("/attempts?task=sentiment", None, method="GET")["attempts"] == []
    assert seen[0] == seen[1] and seen[0][0]["example"]["text"] == "tea time"
    assert team.first.ask("/reviews", {"id": id, "verdict": "agree", "label": "positive"}) == {}


def test_nobody_touches_anothers_row_or_reviews_their_own(team, store):
    id = team.writer.ask("/attempts", ATTEMPT)["attempt"]["id"]
    before = store.get(id)
    for method in ("GET", "DELETE"):
        team.first.ask(f"/attempt?id={id}", None, 403, method=method)
    team.first.ask("/attempt", {"id": id, "label": "negative"}, 403, method="PATCH")
    team.writer.ask("/reviews", {"id": id, "verdict": "agree", "label": "positive"}, 403)
    team.first.ask("/reviews", {"id": id, "label": "negative"}, 409)
    team.first.ask("/reviews", {"id": id, "verdict": "agree", "label": "negative"}, 409)
    team.first.ask("/reviews", {"id": id, "verdict": "agree"}, 422)
    assert store.page() == [before]


def test_only_the_models_own_reply_is_saved_and_under_the_tokens_name(team, store, server):
    team.writer.ask("/attempts", ATTEMPT | {"reply": {"label": "forged"}, "verified": False, "author": "first"})
    (example,) = store.page()
    assert (example.author, example.verified) == ("writer", True)
    assert example.reply["prob"] == server.ask("/predictions/sentiment/r2", ATTEMPT["request"])["prob"]


@pytest.mark.parametrize(
    "change",
    [
        {"request": {"hypothesis": "\u200b"}},
        {"request": {"hypothesis": "tea", "insight": True}},
        {"request": "tea"},
        {"label": 7},
        {"round": "embed/r1"},
        {"round": None},
        {"rival": "nli/r1"},
    ],
    ids=ascii,
)
def test_an_attempt_that_the_page_would_not_send_is_refused(team, store, change):
    team.writer.ask("/attempts", ATTEMPT | change, 422)
    assert store.count() == 0


def test_every_call_needs_a_token_even_from_this_machine(team):
    for path in ("session", "rounds", "attempts?task=qa", "attempt?id=1", "reviews?task=qa", "summary?task=qa"):
        team.nobody.ask(f"/{path}", None, 401, method="GET")
    for path in ("attempts", "reviews", "predictions/qa/r1", "play/explanations/qa/r1"):
        team.nobody.ask(f"/{path}", {}, 401)


@pytest.mark.parametrize(
    ("host", "origin", "status"),
    [
        ("{host}", "https://{host}", 200),
        ("127.0.0.1:9000", "https://{host}", 200),  # the gateway names its upstream
        ("192.0.2.1:9000", "http://192.0.2.1:9000", 200),
        ("{host}", "http://{host}", 403),
        ("{host}", "https://other.example", 403),
        ("{host}", "null", 403),
        ("other.example", "http://other.example", 403),
    ],
)
def test_behind_a_gateway_that_strips_the_path_it_still_answers_only_its_own_page(team, host, origin, status):
    headers = {"Host": host, "Origin": origin, "X-Forwarded-For": "192.0.2.2"}
    headers = {name: value.format(host=team.host) for name, value in headers.items()}
    team.writer.ask("/session", None, status, method="GET", headers=headers)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--host", "0.0.0.0"], "roundserve tokens add NAME"),
        (["--team"], "roundserve tokens add NAME"),
        (["--public-url", "example.org/play"], "such as https://"),
    ],
)
def test_it_does_not_start_for_a_team_without_tokens(run, site, monkeypatch, tmp_path, words, cause):
    monkeypatch.setenv("ROUNDSERVE_TOKENS_FILE", str(tmp_path / "none.json"))
    assert cause in run(site, "playground", "--no-browser", *words, status=1)
