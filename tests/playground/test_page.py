"""The page in Chromium. What it shows is held to transformers, or to what the server says when asked directly."""

import json
import re

import pytest
import torch
from playwright.sync_api import expect

from tests.support.checkpoints import Reference
from tests.support.servers import playground, roundserve

from .conftest import TOPICS

pytestmark = pytest.mark.server

AWKWARD = "👩‍🚀 a <b>good</b> &amp;  crème\n🌧 day </p><script>"
LABELS = ["negative", "positive"]


def run(page, **texts):
    for title, text in texts.items():
        page.get_by_label(title.replace("_", " ")).first.fill(text)
    page.get_by_role("button", name="Run").click()
    settle(page)


def settle(page):
    expect(page.locator(".waiting")).to_have_count(0)


def marks(page):
    """The text, side and strength of each shaded word."""
    read = "all => all.map(m => [m.textContent, m.classList[0], +m.style.getPropertyValue('--strength')])"
    return page.locator(".passage mark").evaluate_all(read)


def shading(spans):
    """What `marks` must give. The context is shown above the hypothesis."""
    strongest = max(abs(span["importance"]) for span in spans)
    return [
        [span["text"], "against" if span["importance"] < 0 else "for", pytest.approx(strength, abs=1e-3)]
        for span in sorted(spans, key=lambda span: span["field"])
        for strength in [abs(span["importance"]) / strongest]
    ]


def percentages(scope):
    return [float(text.removesuffix("%")) / 100 for text in scope.locator(".figure").all_text_contents()]


def download(page, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path, [json.loads(line) for line in path.read_bytes().splitlines()]


def test_the_api_page_shows_each_rounds_shapes_and_loads_nothing(page, server, models):
    loaded = []
    page.on("request", lambda request: loaded.append(request.url))
    page.goto(url := f"{server.address.url}/docs", wait_until="networkidle")
    assert {f"POST /predictions/{name}" for name in models} <= set(page.locator("summary").all_inner_texts())
    entry = page.locator("details", has=page.get_by_text("POST /predictions/qa/r1", exact=True))
    assert {"context", "hypothesis", "start", "end", "signed"} <= set(entry.locator("b").all_text_contents())
    assert loaded == [url]
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_bars_and_a_heat_map_for_each_label_over_the_text_as_typed(page, url, server, models):
    page.goto(url)
    expect(page.locator(".empty")).to_be_visible()
    run(page, Text=AWKWARD)
    assert percentages(page) == pytest.approx(Reference(models["sentiment/r2"]).prob(AWKWARD), abs=6e-4)
    expect(page.get_by_text("Signature verified")).to_be_visible()
    for label in LABELS:
        page.locator(".bar", has_text=label).click()
        expect(page.locator(".legend b")).to_have_text(label)
        expect(page.locator(".bar[aria-pressed=true] .name")).to_have_text(label)
        insight = server.ask("/explanations/sentiment/r2", {"hypothesis": AWKWARD, "target": label})
        assert marks(page) == shading(insight["spans"])
        assert page.locator(".passage").text_content() == AWKWARD
    assert [each.startswith("The model could not read 👩") for each in page.locator(".note").all_text_contents()] == [
        True
    ]


def test_it_says_that_the_text_was_cut_and_that_the_attribution_did_not_converge(page, url):
    def in_one_step(route):
        route.continue_(post_data={**route.request.post_data_json, "steps": 1})

    page.route("**/explanations/**", in_one_step)
    page.goto(url)
    page.get_by_label("Round").first.select_option("sentiment/r1")
    run(page, Text="pebble " * 30 + "tea time")
    expect(page.locator(".note")).to_contain_text(["did not converge", "was cut"])
    assert page.locator(".unread").text_content() == " tea time"


def test_occlusion_is_a_choice_that_lasts(page, url, server, models):
    words, reference = ["a", "good", "cold", "soup"], Reference(models["sentiment/r2"])
    text = " ".join(words)

    def odds(kept):
        return float(reference.logits(" ".join(kept)).diff())

    falls = [odds(words) - odds(words[:at] + words[at + 1 :]) for at in range(len(words))]
    spans = [{"field": "", "text": word, "importance": fall} for word, fall in zip(words, falls, strict=True)]
    page.goto(url)
    run(page, Text=text)
    page.locator(".bar", has_text="positive").click()
    page.get_by_role("button", name="Occlusion").click()
    expect(page.locator(".effort")).to_have_text("Occlusion, 4 shortened texts")
    assert (marks(page), page.locator(".note").count()) == (shading(spans), 0)
    expect(page.get_by_role("button", name="Occlusion", pressed=True)).to_be_focused()

    page.get_by_role("button", name="Integrated gradients").click()
    expect(page.locator(".effort")).to_contain_text("completeness error")
    gradients = server.ask("/explanations/sentiment/r2", {"hypothesis": text, "target": "positive"})
    assert marks(page) == shading(gradients["spans"])

    page.get_by_role("button", name="Occlusion").click()
    page.get_by_role("radio", name="qa").check()
    run(page, Passage=AWKWARD, Question="Who?")
    page.get_by_role("button", name="Why it ends").click()
    expect(page.locator(".effort")).to_contain_text("Occlusion")
    request = {"context": AWKWARD, "hypothesis": "Who?", "method": "occlusion", "compute_end_importances": True}
    assert marks(page) == shading(server.ask("/explanations/qa", request)["end_spans"])


@pytest.mark.parametrize("has_archive", [True, False])
def test_a_round_from_an_onnx_file_shows_occlusion_unasked(page, url, server, has_archive):
    def with_no_methods(route):
        route.fulfill(json=[each | {"methods": []} for each in route.fetch().json()])

    if not has_archive:
        page.route("**/rounds", with_no_methods)
    page.goto(f"{url}#graph")
    run(page, Text=AWKWARD)
    expect(page.locator(".effort")).to_contain_text("Occlusion")
    insight = server.ask("/explanations/graph", {"hypothesis": AWKWARD, "method": "occlusion"})
    assert (marks(page), page.get_by_role("group", name="Method").count()) == (shading(insight["spans"]), 0)


def test_page_and_file_say_when_words_were_left_out_in_runs(page, url, site, tmp_path):
    def in_four_steps(route):
        route.continue_(post_data={**route.request.post_data_json, "steps": 4})

    text, file = "the soup was cold and the tea was not good", tmp_path / "why.html"
    page.route("**/explanations/**", in_four_steps)
    page.goto(f"{url}#graph")
    run(page, Text=text)
    said = page.locator(".effort, .note").all_text_contents()
    assert said[0] == "Occlusion, 4 shortened texts" and "left out in runs" in said[1]
    shades = [[word, side, pytest.approx(strength, abs=1e-3)] for word, side, strength in marks(page)]
    done = roundserve(site.root, "explain", "graph", text, "--steps", 4, "--html", file)
    assert done.stdout.splitlines()[-2:] == [
        said[0],
        "The weaker words were left out in runs; ask for more with --steps.",
    ]
    page.goto(file.as_uri())
    assert (page.locator(".effort, .note").all_text_contents(), marks(page)) == (said, shades)


def test_two_rounds_leave_a_history_that_verify_and_score_read(page, url, site, models, tmp_path):
    text, names = "The soup was 🌧 cold.", ["sentiment/r2", "sentiment/r1"]
    references = {name: Reference(models[name]) for name in names}
    probs = {name: references[name].prob(text) for name in names}
    page.goto(url)
    page.get_by_label("Compare with").select_option("sentiment/r1")
    texts = dict(zip((f"{text}!", f"{text}?", text), (*LABELS, None), strict=True))
    for each, meant in texts.items():
        page.get_by_label("Text").fill(each)
        page.get_by_role("radio", name=meant or "not saying").check()
        run(page)
    cards = page.locator(".result").all()
    assert [percentages(card) for card in cards] == [pytest.approx(probs[name], abs=6e-4) for name in names]
    assert cards[0].bounding_box()["y"] == cards[1].bounding_box()["y"]

    page.reload()
    said = {(name, each): LABELS[references[name].logits(each).argmax()] for name in names for each in texts}
    expected = {(name, texts[each], texts[each] and texts[each] != label) for (name, each), label in said.items()}
    fooled = sum(name == names[0] and bool(is_fooled) for name, _, is_fooled in expected)
    expect(page.locator("#tally")).to_have_text(f"{fooled} of 2 fooled the model")
    path, rows = download(page, tmp_path)
    assert list(rows[0]) == ["format", "hypothesis", "label", "fooled", "round", "request", "reply"]
    assert {(row["round"], row.get("label"), row["fooled"]) for row in rows} == expected
    verified = roundserve(site.root, "verify", "sentiment", "--rows", path)
    assert (verified.returncode, verified.stdout.count("Verified 3:")) == (0, 2)
    scored = roundserve(site.root, "score", "sentiment/r2", path)
    assert scored.returncode == 0, scored.stderr
    assert [json.loads(line)["prediction"] for line in scored.stdout.splitlines()] == [
        said[names[0], row["hypothesis"]] for row in rows
    ]


def test_a_pair_by_keyboard_alone(page, url, models):
    page.goto(f"{url}#nli")
    expect(page.get_by_label("Premise")).to_be_visible()
    for _ in ("task", "view", "round", "premise"):
        page.keyboard.press("Tab")
    page.keyboard.type("All cups")
    page.keyboard.press("Tab")
    page.keyboard.type("No cup")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".passage")).to_have_text(["All cups", "No cup"])
    assert percentages(page) == pytest.approx(Reference(models["nli/r1"]).prob("All cups", "No cup"), abs=6e-4)
    assert "weak dynabench-sha1" in page.get_by_text("Signature verified").get_attribute("title")
    for _ in ("meant", "example", "run", "first label", "second label"):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".legend b")).to_have_text("neutral")


def test_a_multi_label_round_is_fooled_by_any_wrong_label(page, url, models, tmp_path):
    prob = Reference(models["topics/r1"]).logits("cat soup").sigmoid().tolist()
    passed = [label for label, each in zip(TOPICS, prob, strict=True) if each >= 0.5]
    page.goto(f"{url}#topics")
    for label in ("none of these", *passed):
        page.get_by_role("checkbox", name=label).check()
    run(page, Text="cat soup")
    assert percentages(page) == pytest.approx(prob, abs=6e-4)
    _, (right,) = download(page, tmp_path)
    assert (right["label"], right["fooled"]) == (sorted(passed), False)
    page.get_by_role("checkbox", name="none of these").set_checked(bool(passed))
    page.get_by_role("checkbox", name="pets").set_checked(not passed)
    expect(page.locator("#tally")).to_have_text("1 of 1 fooled the model")


def test_the_answer_is_marked_in_its_passage(page, url, server, site, tmp_path):
    request = {"context": AWKWARD, "hypothesis": "Where is the key?"}
    insight = server.ask("/explanations/qa", {**request, "compute_end_importances": True})
    page.goto(f"{url}#qa")
    run(page, Passage=AWKWARD, Question=request["hypothesis"], The_right_answer="the shed")
    assert page.locator("mark.answer").text_content() == insight["text"]
    assert page.locator(".passage").text_content() == AWKWARD
    expect(page.locator(".result .badge")).to_have_text(["Fooled", "Signature verified"])
    for button, spans in (("Why it starts", "spans"), ("Why it ends", "end_spans")):
        page.get_by_role("button", name=button).click()
        settle(page)
        assert marks(page) == shading(insight[spans])
    path, _ = download(page, tmp_path)
    scored = roundserve(site.root, "score", "qa", path)
    assert json.loads(scored.stdout)["prediction"] == insight["text"], scored.stderr


def test_entities_are_marked_inline(page, url, server):
    spans = server.ask("/predictions/entities", {"text": AWKWARD, "annotation_type": "char"})["spans"]
    page.goto(f"{url}#entities")
    run(page, Text=AWKWARD)
    shown = page.locator("mark.entity").evaluate_all("all => all.map(m => [m.dataset.entity, m.textContent])")
    assert shown == [[label.replace("--NME--", "not linked"), text] for _, _, label, text in spans]
    assert ["<i>The Shed</i>", "crème"] in shown
    assert page.locator(".passage").text_content() == AWKWARD
    expect(page.locator(".entities > *")).to_have_text(["<i>The Shed</i>", "where the key is"])
    assert "relations" not in page.locator(".result").text_content(), "this round lists none"


def test_embeddings_give_a_grid_of_cosines(page, url, models):
    sentences, reference = ["The soup was cold.", "<b>cat</b>", "tea time"], Reference(models["embed/r1"], "hidden")
    vectors = torch.cat([reference.model(**reference.encode(each)).last_hidden_state.mean(1) for each in sentences])
    page.goto(f"{url}#embed")
    run(page, Sentences="only one")
    expect(page.get_by_role("alert")).to_contain_text("Write 2 to 8 sentences")
    run(page, Sentences="\n\n".join(sentences))
    cosines = torch.cosine_similarity(vectors[:, None], vectors[None], dim=-1).flatten().tolist()
    assert list(map(float, page.locator("tbody td").all_text_contents())) == pytest.approx(cosines, abs=6e-3)
    expect(page.locator("tbody bdi")).to_have_text(sentences)


def test_waiting_and_failures_lose_no_text(page, url):
    page.goto(url)
    run(page, Text="  ")
    expect(page.get_by_role("alert")).to_contain_text("Write the text first")
    run(page, Text="a" * 501)
    expect(page.get_by_role("alert")).to_contain_text("500")

    held = []
    page.route("**/attempts", lambda route: held.append(route), times=1)
    page.get_by_label("Text").fill("tea time")
    with page.expect_request("**/attempts"):
        page.get_by_role("button", name="Run").click()
    expect(page.locator(".waiting")).to_have_text("Asking sentiment/r2…")
    held[0].abort()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".passage")).to_have_text("tea time")
    for task in ("qa", "sentiment"):
        page.get_by_role("radio", name=task).check()
    expect(page.get_by_label("Text")).to_have_value("tea time")


def test_a_reply_of_a_handlers_own_shape_is_shown_as_it_is(page, url):
    answer = {"reply": {"mood": "<b>"}, "signature": None}
    page.route("**/attempts", lambda route: route.fulfill(json={"answers": [answer]}))
    page.goto(url)
    run(page, Text="tea time")
    assert json.loads(page.locator(".passage").text_content()) == {"mood": "<b>"}


def test_a_signature_that_does_not_verify_is_flagged(page, site, server, url, store, tmp_path):
    with playground(site, ROUNDSERVE_SECRET="another-secret-than-the-server-has") as other:
        page.goto(other)
        page.get_by_role("radio", name="negative").check()
        run(page, Text="tea time")
    expect(page.locator(".result .badge")).to_have_text("Signature not verified")
    expect(page.locator(".note")).to_contain_text("unknown key")

    page.goto(url)
    expect(page.locator("#attempts .badge")).to_have_text("Bad signature")
    _, (row,) = download(page, tmp_path)
    assert (row["verified"], row["fooled"], page.locator("#tally").text_content()) == (False, None, "")
    assert ([each.status for each in store.page()], store.to_review("other")) == (["failed"], [])


def test_every_example_runs_and_fits_a_dark_phone(page, url):
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(url)
    for task in ("sentiment", "nli", "topics", "qa", "entities", "embed"):
        page.get_by_role("radio", name=task).check()
        page.get_by_role("button", name="Try an example").click()
        settle(page)
        assert (page.locator(".result").count(), page.get_by_role("alert").count()) == (1, 0)
        assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/g).every(each => each < 50)")


def test_explain_writes_the_pages_heat_map_as_one_file(page, url, site, tmp_path):
    page.goto(url)
    page.get_by_label("Round").first.select_option("sentiment/r1")
    run(page, Text=AWKWARD)
    look = "all => all.map(each => [each.tagName, each.className, each.textContent])"
    parts = ".figure, .passage, .passage *, .scale, .strongest li, .note"
    on_page = page.locator(parts).evaluate_all(look)
    shades = [[text, side, pytest.approx(strength, abs=1e-3)] for text, side, strength in marks(page)]
    done = roundserve(site.root, "explain", "sentiment/r1", AWKWARD, "--html", tmp_path / "why.html")
    assert done.returncode == 0, done.stderr
    page.goto((tmp_path / "why.html").as_uri())
    assert sorted(page.locator(parts).evaluate_all(look)) == sorted(on_page)
    assert marks(page) == shades
    assert page.locator("script, link").count() == 0


def test_explain_writes_an_answer_too(page, site, server, tmp_path):
    insight = server.ask("/explanations/qa", {"context": AWKWARD, "hypothesis": "Who?", "steps": 1})
    file = tmp_path / "why.html"
    done = roundserve(site.root, "explain", "qa", "Who?", "--context", AWKWARD, "--steps", 1, "--html", file)
    assert done.returncode == 0, done.stderr
    page.goto(file.as_uri())
    assert "did not converge" in page.locator("main").text_content()
    assert (page.locator(".found").text_content(), marks(page)) == (insight["text"], shading(insight["spans"]))
    refused = roundserve(site.root, "explain", "sentiment", "tea", "--html", tmp_path)
    assert (refused.returncode, "needs the name of a file" in refused.stderr) == (1, True)


def test_the_fastapi_host_serves_the_same_page_and_stores_nothing(page, server, models, store):
    page.goto(re.search(r"Playground: (\S+)", server.banner)[1])
    run(page, Text="good day")
    assert percentages(page) == pytest.approx(Reference(models["sentiment/r2"]).prob("good day"), abs=6e-4)
    expect(page.get_by_text("Signature verified")).to_be_visible()
    assert marks(page) == shading(server.ask("/explanations/sentiment/r2", {"hypothesis": "good day"})["spans"])
    expect(page.locator("#keeping")).to_contain_text("Attempts last as long as this tab")
    assert store.count() == page.locator(".saved").count() == page.get_by_role("radio", name="Review").count() == 0
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Clear").click()
    expect(page.locator("#history")).to_be_hidden()
