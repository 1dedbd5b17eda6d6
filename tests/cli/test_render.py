"""What `roundserve predict` and `roundserve explain` print."""

import pytest

from shared.cli._replies import insight, prediction

ANSWER = {"text": "the shed", "start": 14, "end": 22, "prob": 0.75, "truncated": False}
EFFORT = {"steps": 11, "delta": 0.01, "converged": True}


@pytest.fixture(autouse=True)
def no_colour(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")


def span(field, start, text, importance):
    return {"field": field, "start": start, "end": start + len(text), "text": text, "importance": importance}


@pytest.mark.parametrize(
    ("reply", "lines"),
    [
        (
            ANSWER | {"task": "qa", "round_id": 2, "key_id": "1f0c93ab"},
            ["the shed", "Characters 14 to 22, probability 0.7500", "Signed by qa/r2 with key 1f0c93ab"],
        ),
        (
            ANSWER | {"text": "", "truncated": True},
            ["(no answer)", "Probability 0.7500", "The question was cut to fit the model."],
        ),
        (ANSWER | {"text": "\x1b[2J"}, ["\\x1b[2J", "Characters 14 to 22, probability 0.7500"]),
        (
            {"labels": ["toxic"], "prob": [0.125], "passed": [], "window": {"field": "text", "start": 5, "end": 9}},
            ["toxic  0.1250  ███", "Passed: none", "Scored on characters 5 to 9 of the text"],
        ),
        ({"labels": ["stars"], "prob": [4.5]}, ["stars  4.5000"]),
        (
            {"sentence_embeddings": [[0.5] * 384], "truncated": [False]},
            ["[0.5000, 0.5000, 0.5000, 0.5000, 0.5000, 0.5000, …]  384 dimensions"],
        ),
        (
            {"spans": [[0, 3, "Ada Lovelace", "Ada"], [9, 17, "--NME--", "Big\nShed"]], "triples": []},
            [" 0-3  Ada       → Ada Lovelace", "9-17  Big Shed  → --NME--"],
        ),
        ({"spans": [], "triples": []}, ["(no entities)"]),
        ({"score": 1}, ['{"score": 1}']),
        ({"labels": ["a"], "start": 1}, ['{"labels": ["a"], "start": 1}']),
    ],
)
def test_a_prediction(reply, lines):
    assert prediction("a text", reply).splitlines() == lines


def test_an_answers_insight_shows_the_question_and_only_the_window_that_was_explained():
    request = {"hypothesis": "Where?", "context": "The key is in the shed, they say."}
    spans = [span("hypothesis", 0, "Where", 0.5), span("context", 14, "the", -0.25), span("context", 18, "shed", 0.75)]
    reply = ANSWER | EFFORT | {"spans": spans, "end_spans": [], "window": {"field": "context", "start": 14, "end": 22}}

    assert insight(request, reply).splitlines()[3:] == [
        "Where[+0.50]?",
        "… the[-0.25] shed[+0.75] …",
        "",
        "+ for this start, - against",
        "11 steps, completeness error 1.0%",
    ]
    assert "+ for this end" in insight(request, reply | {"end_spans": spans})


def test_a_labels_insight_keeps_the_text_between_and_around_its_words():
    reply = EFFORT | {"labels": ["bad"], "prob": [0.0], "target": 0, "spans": [span("text", 1, "tea", 1)]}
    assert "\n tea[+1.00] time\n\n+ for bad" in insight({"text": " tea time"}, reply)
    assert insight({"text": "\u200b"}, reply | {"spans": []}) == "bad  0.0000\n11 steps, completeness error 1.0%"


def test_what_the_model_could_not_read_is_marked_and_quoted():
    unknown = [{"field": "hypothesis", "start": 2, "end": 6}, {"field": "candidate_labels[1]", "start": 0, "end": 1}]
    reply = {"labels": ["tea", "😍"], "prob": [0.5, 0.5], "unknown": unknown}
    assert prediction("a bad🤮", reply).endswith("The model could not read ⟦bad🤮⟧, ⟦😍⟧.")
    spans = [span("hypothesis", 0, "a", 0.1), span("hypothesis", 2, "bad🤮", 0.2)]
    assert "a[+0.10] ⟦bad🤮⟧[+0.20]" in insight(
        {"hypothesis": "a bad🤮"}, reply | EFFORT | {"spans": spans, "target": 0}
    )
