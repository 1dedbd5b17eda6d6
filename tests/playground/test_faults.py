"""What a writer does that is out of the ordinary, in Chromium: double-clicks, odd texts, reloads and small screens."""

import json

import pytest
from playwright.sync_api import expect

from shared.pipelines.question_answering import squad
from tests.support.checkpoints import Reference
from tests.support.projects import CHECKOUT

from .test_page import LABELS, download, percentages, run, settle

pytestmark = pytest.mark.server

FORMS = {
    "sentiment": {"Text": "tea"},
    "nli": {"Premise": "All cups", "Hypothesis": "No cup"},
    "qa": {"Passage": "The key is in the shed.", "Question": "Where?"},
    "embed": {"Sentences": "tea\ncat"},
    "rerank": {"Query": "tea", "Documents": "cat"},
    "policy": {"Text": "tea", "Labels": "food"},
    "ner": {"Text": "tea"},
    "entities": {"Text": "tea"},
    "sparse": {"Text": "tea"},
}


def without_insights(page):
    """They are slow, and the tests of the heat maps have them."""
    page.route("**/explanations/**", lambda route: route.fulfill(status=422, json={"message": "not now"}))
    return page


@pytest.fixture
def page(page):
    return without_insights(page)


def posts(page):
    """The URLs that will be sent a text to run, from now on."""
    sent = []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    return sent


def verdict(page):
    return page.locator(".result .badge:not(.verified)")


def test_a_double_click_or_a_second_run_makes_one_attempt(page, either_url, tmp_path):
    page.goto(either_url)
    page.get_by_label("Text").fill("tea time")
    page.get_by_role("radio", name="negative").check()
    sent = posts(page)
    page.get_by_role("button", name="Run").dblclick()
    settle(page)
    assert len([each for each in sent if "explanations" not in each]) == 1
    run(page)
    expect(page.locator("#tally")).to_contain_text("of 1 fooled")
    assert (page.locator("#attempts li").count(), len(download(page, tmp_path)[1])) == (1, 1)


def test_an_old_attempt_opens_as_it_was_and_its_verdict_follows_the_label(page, either_url, models, tmp_path):
    probs = [Reference(models[name]).prob("cold soup") for name in ("sentiment/r1", "sentiment/r2")]
    wrong, right = LABELS if probs[0][1] > probs[0][0] else LABELS[::-1]
    page.goto(either_url)
    page.get_by_label("Round").first.select_option("sentiment/r1")
    page.get_by_label("Compare with").select_option("sentiment/r2")
    page.get_by_role("radio", name=wrong).check()
    run(page, Text="cold soup")
    page.get_by_label("Compare with").select_option("")
    page.get_by_label("Round").first.select_option("sentiment/r2")
    page.get_by_role("radio", name="not saying").check()
    run(page, Text="tea time")

    page.reload()
    sent = posts(page)
    page.get_by_role("button", name="cold soup").click()
    expect(page.locator(".passage")).to_have_text(["cold soup"] * 2)
    assert [percentages(card) for card in page.locator(".result").all()] == [pytest.approx(p, abs=6e-4) for p in probs]
    assert [each.input_value() for each in page.locator("select").all()] == ["sentiment/r1", "sentiment/r2"]
    expect(verdict(page).first).to_have_text("Fooled")
    page.get_by_role("radio", name=right).check()
    expect(verdict(page).first).to_have_text("Not fooled")
    expect(page.locator("#tally")).to_have_text("0 of 1 fooled the model")
    assert [row.get("label") for row in download(page, tmp_path)[1]] == [right, right, None]
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#tally")).to_have_text("1 of 1 fooled the model")

    page.get_by_label("Text").fill("another text")
    page.get_by_role("radio", name=right).check()
    expect(page.locator("#remark")).to_have_text("The result below is of the text before your edit.")
    assert (verdict(page).count(), download(page, tmp_path)[1][0]["label"], sent) == (0, wrong, [])

    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete").last.click()
    expect(page.locator(".empty")).to_be_visible()
    assert [row["hypothesis"] for row in download(page, tmp_path)[1]] == ["tea time"]


def test_rounds_and_drafts_outlast_a_change_of_round_or_task_and_a_reload(page, url):
    def with_a_third_round(route):
        rounds = route.fetch().json()
        route.fulfill(json=[*rounds, next(each for each in rounds if each["task"] == "sentiment") | third])

    def choices():
        return [each.input_value() for each in page.locator("select, textarea").all()]

    third = {"name": "sentiment/r3", "version": "r3"}
    page.route("**/rounds", with_a_third_round)
    page.goto(url)
    page.get_by_label("Text").fill("half a thought")
    page.get_by_role("radio", name="positive").check()
    page.get_by_label("Compare with").select_option("sentiment/r1")
    page.get_by_label("Round").first.select_option("sentiment/r3")
    assert choices() == ["sentiment/r3", "sentiment/r1", "half a thought"]
    page.get_by_label("Round").first.select_option("sentiment/r1")
    page.get_by_role("radio", name="rerank").check()
    page.get_by_label("Query").fill("tea")
    page.reload()
    expect(page.get_by_label("Query")).to_have_value("tea")
    page.get_by_role("radio", name="sentiment").check()
    assert choices() == ["sentiment/r1", "sentiment/r3", "half a thought"], "the two have changed places"
    expect(page.get_by_role("radio", name="positive")).to_be_checked()


def test_no_box_of_any_mode_sends_an_unseen_or_overlong_text(page, url):
    # By a script, since it is slow to type and lay out so many long texts.
    submit = """(form, texts) => {
        const boxes = form.querySelectorAll("#fields textarea");
        boxes.forEach((box, at) => (box.value = texts[at]));
        form.requestSubmit();
        boxes.forEach((box) => (box.value = ""));
        return document.querySelector("#results").textContent;
    }"""
    page.goto(url)
    sent, form = posts(page), page.locator("#form")
    for task, texts in FORMS.items():
        page.locator(f"#tasks [value={task}]").dispatch_event("click")
        for title in texts:
            unseen, long = ([*(texts | {title: each}).values()] for each in ("\u200b\n\u2060\u3164", "a" * 150_000))
            assert form.evaluate(submit, unseen).startswith("Write "), (task, title)
            said = form.evaluate(submit, [f"{long[0]}\ncat"] if task == "embed" else long)
            assert f"{title.lower()} has 150,000 characters" in said and "Try again" not in said
            assert f"at most {500 if task == 'sentiment' else 100_000:,}." in said
    assert sent == []


def test_a_limit_that_only_the_server_knows_is_told_in_the_pages_words(page, url):
    def with_no_limit(route):
        route.fulfill(json=[each | {"characters": 10**6} for each in route.fetch().json()])

    page.route("**/rounds", with_no_limit)
    page.goto(url)
    run(page, Text="a" * 501)
    said = page.get_by_role("alert").inner_text()
    assert "“Text” has 501 characters" in said and "hypothesis" not in said and "Try again" not in said


def test_a_long_text_is_clipped_where_it_is_a_label(page, url):
    long = "the soup was cold " * 100
    page.set_viewport_size({"width": 375, "height": 667})
    page.goto(url)
    for task, form, labels in [
        ("embed", {"Sentences": f"{long}\ncat"}, "tbody tr"),
        ("rerank", {"Query": "tea", "Documents": long}, ".bar"),
        ("policy", {"Text": "tea", "Labels": f"{long[:170]}, cat"}, ".bar"),
        ("qa", {"Passage": "tea", "Question": long, "The right answer": long}, "#attempts li"),
    ]:
        page.get_by_role("radio", name=task).check()
        run(page, **form)
        assert page.locator(labels).first.bounding_box()["height"] < 150, task
        assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_on_a_phone_the_answer_or_the_refusal_comes_into_view(page, url):
    page.set_viewport_size({"width": 340, "height": 500})
    page.goto(f"{url}#qa")
    run(page)
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
    run(page, **FORMS["qa"])
    expect(page.locator(".found")).to_be_in_viewport(ratio=0.99)


def test_no_answer_can_be_meant_and_is_judged(page, url, store, tmp_path):
    page.goto(f"{url}#qa")
    page.get_by_role("checkbox", name="no answer").check()
    run(page, **FORMS["qa"])
    expect(page.locator("#attempts li")).to_contain_text("you meant no answer")
    (example,), (row,) = store.page(), download(page, tmp_path)[1]
    assert (example.label, example.fooled, row["label"], row["fooled"]) == ("", True, "", True)

    page.get_by_role("checkbox", name="no answer").uncheck()
    page.get_by_label("The right answer").fill(example.reply["text"])
    expect(verdict(page)).to_have_text("Not fooled")
    expect(page.locator(".saved")).to_be_visible()
    run(page)
    assert [(each.label, each.fooled) for each in store.page()] == [(example.reply["text"], False)]


def test_an_empty_or_faint_answer_is_shown_as_none(page, url):
    """The tiny model always answers. The real one's silence is tested with its pipeline."""
    assert json.loads((CHECKOUT / "tasks/qa/r2/setup_config.json").read_text())["allow_no_answer"]
    replies = [{"text": "", "start": 0, "end": 0, "prob": 0.9}, {"text": "key", "start": 4, "end": 7, "prob": 1e-5}]
    page.route("**/attempts", lambda route: route.fulfill(json={"answers": [{"reply": replies.pop(0)}]}))
    page.goto(f"{url}#qa")
    page.get_by_role("checkbox", name="no answer").check()
    for shown in (["No answer", "Not fooled"], ["No answer is likely", "Fooled"]):
        run(page, **FORMS["qa"])
        assert [page.locator(".found.none").text_content(), verdict(page).text_content()] == shown


def test_the_page_judges_an_answer_as_the_server_does(page, url):
    texts = [
        "",
        "The",
        "the shed.",
        "a Shed, shed",
        "in the-shed",
        "thé é a",
        "éa the\u00a0key",
        "key\x1fshed",
        "_a_ 1a",
    ]
    page.goto(url)
    judge = """async (texts) => {
        const { judge } = (await import("./question_answering.js")).default;
        return texts.flatMap((text) => texts.map((meant) => judge({ reply: { text }, meant })));
    }"""
    expected = [squad.evaluate(text, [meant]) for text in texts for meant in texts]
    assert [(each["fooled"], each["detail"]) for each in page.evaluate(judge, texts)] == [
        (not each["model_is_correct"], f"F1 {each['eval_f1']:.2f} against yours") for each in expected
    ]
