"""Heads, thresholds and windows of a classifier, against transformers."""

import shutil

import numpy as np
import pytest
import torch
import transformers

from shared.build.rounds import build
from shared.errors import BuildError, ConfigError
from shared.verification import verify
from tests.support.checkpoints import SENTENCES, WORDS, Reference
from tests.support.projects import SECRET, add_round, ask, ask_all, open_round

TOPICS = ("toxic", "insult", "threat")
LENGTH = 34
LONG = " ".join(np.random.default_rng(1).choice(WORDS, 200))


def with_logits(source, directory, logits):
    """A copy of the checkpoint that gives these logits for every text."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(source)
    model.classifier.weight.data.zero_()
    model.classifier.bias.data = torch.tensor(logits)
    model.save_pretrained(shutil.copytree(source, directory))
    return directory


@pytest.mark.parametrize(
    ("labels", "problem_type", "has_passed"),
    [(("relevant",), None, True), (("stars",), "regression", False), (("warmth", "anger"), "regression", False)],
)
def test_a_head_scores_as_transformers_pipeline_does(project, checkpoint, labels, problem_type, has_passed):
    source = checkpoint("bert", labels=labels, problem_type=problem_type)
    service = open_round(add_round(project, "t/r1", source))
    rows = transformers.pipeline("text-classification", str(source), top_k=None)(SENTENCES)
    expected = [[{each["label"]: each["score"] for each in row}[label] for label in labels] for row in rows]

    single = ask(service, {"text": SENTENCES[0]})
    bulk = ask(service, {"inputs": SENTENCES})

    np.testing.assert_allclose(single["prob"], expected[0], atol=1e-5)
    np.testing.assert_allclose([[each["score"] for each in row] for row in bulk], expected, atol=1e-5)
    assert ("passed" in single) == has_passed
    assert set(bulk[0][0]) == {"label", "score"}


def test_a_round_may_ask_for_a_cross_encoders_raw_score(project, checkpoint):
    source = checkpoint("bert", labels=("relevant",), problem_type=None)
    round = add_round(project, "t/r1", source, mode="nli", function_to_apply="none", thresholds={"relevant": -40})
    reply = ask(open_round(round), {"premise": SENTENCES[0], "hypothesis": SENTENCES[1]})
    np.testing.assert_allclose(reply["prob"], Reference(source).logits(*SENTENCES[:2]), atol=1e-5)
    assert reply["passed"] == ["relevant"]


def test_int8_on_a_regression_head_is_held_to_a_correlation(project, checkpoint):
    source = checkpoint("bert", labels=("stars",), problem_type="regression")
    with pytest.raises(BuildError, match=r"correlation (0\.9|1\.0)\d+.*below 'min_agreement'"):
        build(add_round(project, "t/r1", source, precision="int8", min_agreement=1))


def test_multi_label_scores_are_independent_and_thresholds_are_signed_and_in_the_digest(project, checkpoint, tmp_path):
    source = checkpoint("bert", labels=TOPICS, problem_type="multi_label_classification")
    source = with_logits(source, tmp_path / "fixed", [3.0, 3.0, -3.0])
    request = {"text": "The soup was cold."}
    plain = ask(open_round(add_round(project, "plain/r1", source)), request)
    service = open_round(add_round(project, "t/r1", source, thresholds={"TOXIC": 0.99, "threat": 0.04}))

    tuned = ask(service, request)

    assert plain["prob"] == tuned["prob"] == pytest.approx([0.953, 0.953, 0.047], abs=1e-3)
    assert (plain["passed"], plain["label"]) == (["toxic", "insult"], "toxic")
    assert (tuned["passed"], tuned["label"]) == (["insult", "threat"], "insult")
    assert tuned["model"] != plain["model"]
    verify(request, tuned, task="t", round_id=1, secret=SECRET)
    (row,) = ask(service, {"inputs": "tea", "parameters": {"function_to_apply": "none"}})
    assert [(each["score"], each["passed"]) for each in row] == [(3, False), (3, True), (-3, True)]


@pytest.mark.parametrize(
    ("logits", "threshold", "label", "passed"),
    [([0.5, 0.0], 0.3, "hate", ["hate"]), ([0.0, 0.5], 0.9, "fine", []), ([0.0, 0.0], 0.5, "hate", ["hate"])],
)
def test_a_threshold_moves_a_softmax_decision_either_way(
    project, checkpoint, tmp_path, logits, threshold, label, passed
):
    source = with_logits(checkpoint("bert", labels=("fine", "hate")), tmp_path / "fixed", logits)
    round = add_round(project, "t/r1", source, labels=["hate", "fine"], thresholds={"hate": threshold})
    reply = ask(open_round(round), {"text": "tea"})
    assert (reply["label"], reply["passed"]) == (label, passed)


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        (TOPICS, {"thresholds": {"toxik": 0.5}}, "'thresholds' names 'toxik'.*'toxic', 'insult'"),
        (TOPICS, {"thresholds": {"toxic": 0.5, "Toxic": 0.6}}, "twice"),
        (TOPICS, {"thresholds": {"toxic": 50}}, "from 0 to 1, not 50"),
        (TOPICS, {"thresholds": {"toxic": "high"}}, "'thresholds.toxic' must be a number"),
        (TOPICS, {"window_label": "hate"}, "'window_label' names 'hate'"),
        (TOPICS, {"window_label": "toxic", "window_overlap": 128}, "from 0 to 0.5"),
        (TOPICS, {"function_to_apply": "none", "signature": "dynabench-sha1"}, "signs probabilities"),
        (("relevant",), {"function_to_apply": "softmax"}, "always 1"),
    ],
)
def test_a_wrong_setting_fails_the_build(project, checkpoint, labels, keys, message):
    round = add_round(project, "t/r1", checkpoint("bert", labels=labels), **keys)
    with pytest.raises((BuildError, ConfigError), match=message):
        build(round)
    assert not round.archive.exists()


@pytest.fixture(scope="module")
def windowed(module_project, checkpoint):
    source = checkpoint("bert", labels=TOPICS)
    keys = {"labels": list(reversed(TOPICS)), "window_label": "toxic", "max_length": LENGTH, "limits": {"tokens": 500}}
    return open_round(add_round(module_project, "t/r1", source, **keys)), Reference(source)


def most_toxic(reference, lay_out, size):
    """Every word of LONG is one token, so a window is a run of words."""
    words = LONG.split()
    texts = [" ".join(words[at : at + size]) for at in range(0, len(words) - size // 4, size - size // 4)]
    best = max(texts, key=lambda text: reference.prob(*lay_out(text))[0])
    assert best != texts[0], "cutting the text must not give the same result"
    return best, reference.prob(*lay_out(best))[::-1]


def test_the_reply_is_that_of_the_window_that_scores_highest_on_the_label(windowed):
    service, reference = windowed
    text, prob = most_toxic(reference, lambda text: [text], LENGTH - 2)

    (_, short), (_, long), (_, bulk) = ask_all(
        service, [{"text": "tea"}, {"text": LONG}, {"inputs": ["", LONG, "tea"]}]
    )

    window = {"field": "text", "start": LONG.index(text), "end": LONG.index(text) + len(text)}
    assert (long["window"], long["truncated"]) == (window, False)
    assert long["prob"] == pytest.approx(prob, abs=1e-5)
    assert short["prob"] == pytest.approx(reference.prob("tea")[::-1], abs=1e-5)
    assert [row[0]["window"] for row in bulk] == [{"field": "text", "start": 0, "end": 0}, window, short["window"]]
    assert [each["score"] for each in bulk[1]] == pytest.approx(prob, abs=1e-5)


@pytest.mark.parametrize(("field", "order"), [("text", 1), ("text_pair", -1)])
def test_windows_move_over_the_longer_text_of_a_pair(windowed, field, order):
    service, reference = windowed
    text, prob = most_toxic(reference, lambda text: [text, "blue cup"][::order], LENGTH - 5)
    (row,) = ask(service, {"inputs": dict(zip(("text", "text_pair"), [LONG, "blue cup"][::order], strict=True))})
    assert row[0]["window"] == {"field": field, "start": LONG.index(text), "end": LONG.index(text) + len(text)}
    assert [each["score"] for each in row] == pytest.approx(prob, abs=1e-5)


def test_an_insight_explains_the_reported_window_with_offsets_into_the_whole_text(windowed):
    service, reference = windowed
    text, _ = most_toxic(reference, lambda text: [text], LENGTH - 2)
    whole, alone = (ask(service, {"text": each, "target": "toxic", "steps": 6}, explain=True) for each in (LONG, text))
    assert whole["words"] == ["[CLS]", *text.split(), "[SEP]"]
    assert whole["importances"] == pytest.approx(alone["importances"], abs=1e-5)
    assert [span["start"] - LONG.index(text) for span in whole["spans"]] == [span["start"] for span in alone["spans"]]


def test_windows_count_every_token_towards_the_limit(windowed):
    service, _ = windowed
    assert len(ask(service, {"inputs": [LONG] * 2})) == 2
    assert "500 tokens" in ask(service, {"inputs": [LONG] * 3}, 413)["message"]


@pytest.mark.parametrize("limit", [64, 12])
def test_a_tokenizer_that_cuts_on_the_left_keeps_the_end(project, checkpoint, tmp_path, limit):
    source = shutil.copytree(checkpoint("bert"), tmp_path / "left")
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, truncation_side="left", model_max_length=limit)
    tokenizer.save_pretrained(source)
    text = "good day " * 40 + "awful cold soup " * 30
    reply = ask(open_round(add_round(project, "t/r1", source)), {"text": text, "insight": True, "method": "occlusion"})
    assert reply["prob"] == pytest.approx(Reference(source).prob(text), abs=1e-5)
    assert [each["text"] for each in reply["spans"]] == text.split()[2 - limit :]


def test_outputs_that_share_a_name_must_be_named(project, checkpoint, tmp_path):
    source = with_logits(checkpoint("bert", labels=("ok", "bad", "bad")), tmp_path / "twins", [0.0, 1.5, 0.5])
    with pytest.raises(BuildError, match=r"share a name.*under 'labels'"):
        build(add_round(project, "t/r1", source, thresholds={"bad": 0.5}))
    named = add_round(project, "t/r1", source, labels=["ok", "rude", "vile"], thresholds={"rude": 0.5})
    assert ask(open_round(named), {"text": "tea"})["passed"] == ["rude"]
