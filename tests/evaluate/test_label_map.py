"""A file's own names for the labels: mapped, they score as the round's do, and unmapped they stop the command."""

import json
import shlex

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, recall_score

from tests.support.checkpoints import Reference
from tests.support.projects import add_round

from .conftest import ROUNDS, TAGS, TEXTS, write_csv, write_jsonl

TRUE = np.arange(len(TEXTS)) % 2
OURS = ["negative", "positive"]


@pytest.fixture
def metrics(roundserve, tmp_path):
    def run(round, rows, *flags):
        roundserve("score", round, write_csv(tmp_path / "in.csv", rows), "--metrics", tmp_path / "m.json", *flags)
        return json.loads((tmp_path / "m.json").read_text())

    return run


def labelled(labels):
    return [{"text": TEXTS[at % len(TEXTS)], "label": label} for at, label in enumerate(labels)]


@pytest.mark.parametrize(
    ("names", "flags"),
    [
        ([["Violating", " SPAM"], ["ok"]], ["violating=NEGATIVE,Spam=negative,OK=1"]),
        ([["positive"], ["negative"]], ["positive=negative", "negative=positive"]),
        ([["1.0", "1"], ["2"]], ["1=negative,2=positive"]),
        ([["Hate, threats"], ["Positive"]], ["hate, threats=negative"]),
    ],
)
def test_mapped_labels_score_as_the_rounds_own(metrics, positive, names, flags):
    rows = labelled(names[true][at // 2 % len(names[true])] for at, true in enumerate(TRUE))
    found = metrics(ROUNDS[0], rows, *(f"--label-map={each}" for each in flags))
    assert found["labelled"] == len(TEXTS)
    assert found["metrics"]["accuracy"] == pytest.approx(accuracy_score(TRUE, positive[0] > 0.5))


def test_the_refusal_scores_nothing_and_shows_a_flag_that_works(roundserve, positive, tmp_path):
    names = ["Violating", "it's OK", "Unsure, ask"]
    path, out = write_csv(tmp_path / "in.csv", labelled(names[at % 3] for at in range(60))), tmp_path / "out.csv"
    ran = roundserve("score", ROUNDS[0], path, "--out", out, status=1)
    assert not list(tmp_path.glob("*out.csv*"))
    (flags,) = [shlex.split(line) for line in ran.err.splitlines() if line.startswith("  --label-map")]
    assert flags[1::2] == [f"{name}=LABEL" for name in names]

    flags[1::2] = [pair.replace("LABEL", ours) for pair, ours in zip(flags[1::2], [*OURS, "-"], strict=True)]
    kept = np.arange(60) % 3 < 2
    accuracy = accuracy_score((np.arange(60) % 3)[kept], positive[0][kept] > 0.5)
    assert f"accuracy {accuracy:.4f}" in " ".join(roundserve("score", ROUNDS[0], path, *flags).err.split())
    assert len(roundserve("score", ROUNDS[0], path, "--label-column", "").table) == 60
    assert "do not fit" in roundserve("calibrate", ROUNDS[0], path, status=1).err
    assert "do not fit" in roundserve("compare", *ROUNDS, path, status=1).err


@pytest.mark.parametrize(
    ("labels", "shown"),
    [
        (OURS * 50 + ["-"] * 5, None),
        (OURS * 3 + ["oops"] * 2, None),
        (OURS * 50 + ["neutral"] * 6, "neutral=LABEL"),
        (["positive"] * 300 + ["Violating"] * 5, "Violating=LABEL"),
        ([1, 2] * 5, "1=LABEL,2=LABEL"),
        (range(2, 60), "pass --label-column NAME"),
    ],
)
def test_a_few_stray_cells_are_only_their_rows_errors(roundserve, tmp_path, labels, shown):
    ran = roundserve("score", ROUNDS[0], write_csv(tmp_path / "in.csv", labelled(labels)), status=int(bool(shown)))
    assert (shown or "had a label that the metrics leave out") in ran.err
    assert bool(ran.out) == (shown is None)


@pytest.mark.parametrize(
    ("round", "row", "flag", "cause"),
    [
        (ROUNDS[0], {"label": "OK"}, "positive=OK", "The file's name comes first: OK=positive"),
        (ROUNDS[0], {"label": "OK"}, "OK=fine", "it must be one of negative, positive"),
        (ROUNDS[0], {"label": "OK"}, "not ok=0,NOT_OK=1", "two meanings"),
        (ROUNDS[0], {"verdict": "OK"}, "OK=positive", "has no label column"),
        ("tags", {"Abuse": 1, "spam": 0}, "Abuse=rude", "There is none for off topic"),
        ("qa", {"question": "what", "context": "tea", "answer": "tea"}, "a=b", "has none here"),
    ],
)
def test_a_map_that_cannot_be_used_is_refused(roundserve, tmp_path, round, row, flag, cause):
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": "good", **row}])
    assert cause in roundserve("score", round, path, "--label-map", flag, status=1).err


@pytest.mark.parametrize("style", ["cells", "columns"])
def test_several_labels_in_a_row(metrics, models, style):
    names = ["Abuse", "Slur", "SPAM", "Derail"]
    ticks = np.array([[at >> bit & 1 for bit in range(4)] for at in range(16)])
    cells = [{"labels": "; ".join(np.compress(each, names)) or "Fine"} for each in ticks]
    columns = [dict(zip(names, each, strict=True)) for each in ticks.tolist()]
    rows = [{"text": TEXTS[at], **each} for at, each in enumerate(cells if style == "cells" else columns)]
    found = metrics("tags", rows, "--label-map", "abuse=rude,slur=rude,derail=Off Topic,fine=-")
    true, reference = np.c_[ticks[:, 0] | ticks[:, 1], ticks[:, 2:]], Reference(models["tags/r1"])
    predicted = np.array([(reference.logits(text) > 0).tolist() for text in TEXTS[:16]])
    assert found["metrics"]["micro_f1"] == pytest.approx(f1_score(true, predicted, average="micro"))
    assert [found["by_label"][tag]["recall"] for tag in TAGS] == list(recall_score(true, predicted, average=None))


def test_one_output(metrics, models):
    found = metrics("toxic", labelled(["Violating", "OK"] * 4), "--label-map", "Violating=toxic,OK=no")
    reference = Reference(models["toxic/r1"])
    predicted = [bool(reference.logits(text) > 0) for text in TEXTS[:8]]
    assert found["metrics"]["accuracy"] == accuracy_score([1, 0] * 4, predicted)


def test_a_renamed_round_is_compared_with_the_old_one(roundserve, rounds, models, positive, tmp_path):
    rename = {"negative": "Violating", "positive": "OK"}
    add_round(rounds, "renamed/r1", models[ROUNDS[1]], rename=rename, max_length=64)
    path = write_csv(tmp_path / "in.csv", labelled(rename[OURS[true]] for true in TRUE))
    flags = ("--label-map", "Violating=negative,OK=positive", "--min-recall", "violating=0", "--json")
    found = json.loads(roundserve("compare", ROUNDS[0], "renamed", path, *flags).out)
    assert found["metrics"]["accuracy"]["after"] == pytest.approx(accuracy_score(TRUE, positive[1] > 0.5))
    assert found["floors"][0]["value"] == pytest.approx(recall_score(TRUE, positive[1] > 0.5, pos_label=0))
