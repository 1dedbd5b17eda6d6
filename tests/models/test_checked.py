"""int8-checked: int8's answer where that is clear, and transformers' where it is not."""

import json
import shutil
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from safetensors.numpy import load_file, save_file

from shared.build.margin import drift
from shared.build.rounds import build
from shared.errors import BuildError
from shared.models.model import near_ties
from shared.models.spec import Head
from shared.models.tokens import Tokens
from shared.pipelines.question_answering.answers import best_answer, doubtful_windows
from shared.pipelines.sequence_classification.calibration import Scaling
from shared.pipelines.sequence_classification.decisions import Decider
from shared.pipelines.sequence_classification.labels import Labels
from tests.support.checkpoints import WORDS, Reference
from tests.support.manual import blocks
from tests.support.projects import add_round, ask, ask_all, open_round

TEXTS = [" ".join(np.random.default_rng(seed).choice(WORDS, 2 + seed % 30)) for seed in range(60)]
CHECKED = {"precision": "int8-checked"}
seeds = st.integers(0, 2**32)


def replies(service, texts=TEXTS):
    return [reply for _, reply in ask_all(service, [{"text": text} for text in texts])]


def gaps(service):
    return np.array([np.log(each["prob"][1] / each["prob"][0]) for each in replies(service)])


@pytest.fixture(scope="module")
def both(module_project, checkpoint):
    """The positive label's lead on each text: in int8, and by transformers."""
    int8 = open_round(add_round(module_project, "int8/r1", checkpoint("bert"), precision="int8", min_agreement=0))
    reference = Reference(checkpoint("bert"))
    return gaps(int8), np.array([float(np.diff(reference.logits(text))[0]) for text in TEXTS])


def test_only_texts_within_the_margin_run_again_alone_or_in_a_batch(project, checkpoint, both):
    rounded, exact = both
    margin = float(np.median(np.abs(rounded)))
    service = open_round(add_round(project, "t/r1", checkpoint("bert"), **CHECKED, recheck_margin=margin))

    assert np.abs(rounded - exact).max() > 1e-3
    np.testing.assert_allclose(gaps(service), np.where(np.abs(rounded) < margin, exact, rounded), atol=1e-5)
    alone = [ask(service, {"text": text})["prob"] for text in TEXTS]
    np.testing.assert_allclose(alone, [each["prob"] for each in replies(service)], atol=1e-6)


@pytest.mark.parametrize("decision", ["label", "threshold"])
def test_the_measured_margin_mends_a_decision_that_int8_gets_wrong(project, checkpoint, both, tmp_path, decision):
    rounded, exact = both
    worst = np.abs(rounded - exact).argmax()
    between, source, keys = (rounded[worst] + exact[worst]) / 2, checkpoint("bert"), {}
    if decision == "threshold":
        keys = {"thresholds": {"positive": 1 / (1 + np.exp(-between))}}
    else:
        weights = load_file((source := shutil.copytree(source, tmp_path / "shifted")) / "model.safetensors")
        weights["classifier.bias"][1] -= between
        save_file(weights, source / "model.safetensors", {"format": "pt"})
    service = open_round(add_round(project, "t/r1", source, **CHECKED, **keys))

    assert (rounded[worst] > between) != (exact[worst] > between)
    assert [each["label"] == "positive" for each in replies(service)] == (exact > between).tolist()
    assert 1e-3 < service.record.models["."].margin < 20 * np.abs(rounded - exact).max()


def test_windows_and_answers_are_those_of_fp32(project, checkpoint):
    long = [" ".join(TEXTS[start : start + 8]) for start in range(40)]
    windows = {"window_label": "positive"}, [{"text": text} for text in long], ("label", "window")
    questions = [{"context": text, "hypothesis": "who is it"} for text in long]
    answers = {"mode": "question_answering", "allow_no_answer": True}, questions, ("start", "end")
    for head, (keys, bodies, decided) in {"sequence": windows, "span": answers}.items():
        found = []
        for number, more in enumerate(({}, CHECKED), 1):
            round = add_round(project, f"{head}/r{number}", checkpoint("bert", head), max_length=48, **keys, **more)
            found.append([[reply[key] for key in decided] for _, reply in ask_all(open_round(round), bodies)])
        assert found[0] == found[1]


@pytest.mark.parametrize("own_handler", [False, True])
def test_the_two_graphs_share_what_is_not_rounded(project, checkpoint, own_handler):
    handler = {"handler": blocks("handlers.md", "python")[0]} if own_handler else {}
    build(round := add_round(project, "t/r1", checkpoint("bert"), **handler, **CHECKED))
    words = load_file(checkpoint("bert") / "model.safetensors")["bert.embeddings.word_embeddings.weight"]
    with zipfile.ZipFile(round.archive) as archive:
        assert sum(archive.read(name).count(words.tobytes()) for name in archive.namelist()) == 1
        assert json.loads(archive.read("roundserve.json"))["models"]["."]["precision"] == "int8-checked"


def test_a_round_that_decides_nothing_is_refused(project, checkpoint):
    with pytest.raises(BuildError, match="an embedding makes none; use int8"):
        build(add_round(project, "e/r1", checkpoint("bert", "hidden"), mode="embedding", **CHECKED))
    with pytest.raises(BuildError, match="one raw score makes none"):
        build(add_round(project, "t/r1", checkpoint("bert", labels=("score",)), function_to_apply="none", **CHECKED))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(seeds, st.sampled_from(["softmax", "sigmoid", "none"]), st.dictionaries(st.integers(0, 3), st.floats(0, 1)))
def test_no_drift_within_the_clearance_changes_a_decision(seed, function, thresholds):
    random = np.random.default_rng(seed)
    decider = Decider(Labels.match(list("dabc"), list("abcd")), function, thresholds)
    logits, moved = random.normal(0, 2, 4), random.normal(0, 1, 4)
    other = logits + moved * 0.999 * decider.clearance(logits) / drift(logits, logits + moved, Head.SEQUENCE)
    first, second = decider.decide(logits), decider.decide(other)
    assert (first.label, first.passed, first.scores.argmax()) == (second.label, second.passed, second.scores.argmax())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(seeds, st.sampled_from(["softmax", "sigmoid"]), st.dictionaries(st.integers(0, 3), st.floats(0, 1)))
def test_nor_does_it_change_a_calibrated_one_or_its_label_set(seed, function, thresholds):
    random = np.random.default_rng(seed)
    scales, shifts = random.lognormal(0, 1.5, 4), random.normal(0, 2, 4)
    scaling = Scaling.even(4, scales[0]) if function == "softmax" else Scaling(scales, shifts)
    decider = Decider(Labels.match(list("dabc"), list("abcd")), function, thresholds, scaling, random.random())
    logits, moved = random.normal(0, 2, 4), random.normal(0, 1, 4)
    other = logits + moved * 0.999 * decider.clearance(logits) / drift(logits, logits + moved, Head.SEQUENCE)
    first, second = decider.decide(logits), decider.decide(other)
    assert (first.label, first.passed, first.label_set) == (second.label, second.passed, second.label_set)


def test_the_clearance_is_the_distance_to_the_nearest_decision():
    labels, logits = Labels.match(None, list("abc")), np.log(np.array([0.7, 0.2, 0.1]))
    assert Decider(labels, "softmax", {}).clearance(logits) == pytest.approx(np.log(0.7 / 0.2))
    assert Decider(labels, "softmax", {1: 0.25}).clearance(logits) == pytest.approx(np.log(0.25 / 0.75 / (0.2 / 0.8)))
    assert Decider(labels, "softmax", {0: 0.99}).clearance(logits) == pytest.approx(np.log(0.2 / 0.1))


def test_one_unsure_token_puts_its_input_in_doubt():
    sure, unsure = [0.0, 3.0, 1.0], [2.5, 3.0, -9.0]
    assert near_ties([np.array([sure, sure]), np.array([sure, unsure]), np.array(unsure)], 1) == [1, 2]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(seeds, st.booleans())
def test_running_the_doubtful_windows_again_gives_the_exact_answer(seed, may_abstain):
    random, passage, margin = np.random.default_rng(seed), "x" * 12, 1.0
    windows = [
        Tokens([0] * 7, [0] * 7, [(0, 0), *((at, at + 1) for at in range(start, start + 6))], [None, *[1] * 6])
        for start in (0, 3, 6)
    ]
    exact = random.normal(0, 2, (3, 7, 2))
    rounded = (
        exact + random.uniform(-margin / 8, margin / 8, exact.shape) + random.choice([-1, 1], (3, 1, 1)) * margin / 3
    )
    assert max(drift(*each, Head.SPAN) for each in zip(exact, rounded, strict=True)) < margin
    again = doubtful_windows(passage, windows, rounded, margin, 3, may_abstain)
    rounded[again] = exact[again]
    found, expected = (
        best_answer(passage, windows, each, longest=3, may_abstain=may_abstain) for each in (rounded, exact)
    )
    assert found.bounds(passage) == expected.bounds(passage)


def test_a_clear_answer_that_two_windows_share_is_not_in_doubt():
    window = Tokens([0] * 3, [0] * 3, [(0, 0), (0, 1), (1, 2)], [None, 1, 1])
    logits = np.array([[0.0, 0], [5, 5], [0, 0]])
    assert doubtful_windows("ab", [window] * 2, [logits] * 2, 1, 3, True) == []
    assert doubtful_windows("ab", [window] * 2, [logits, logits[[0, 2, 1]]], 1, 3, True) == [0, 1]


def test_two_spans_over_the_bytes_of_one_character_hide_no_rival():
    window = Tokens([0] * 4, [0] * 4, [(0, 0), (0, 1), (0, 1), (1, 2)], [None, 1, 1, 1])
    logits = np.array([[0.0, 0], [5, 5], [0, 4.99], [0, 4.95]])
    assert doubtful_windows("雨b", [window], [logits], 1, 3, False) == [0]


def test_a_shift_of_a_whole_window_counts_as_drift():
    logits = np.random.default_rng(0).normal(size=(9, 2))
    assert drift(logits, logits + 3, Head.SPAN) == pytest.approx(6)
