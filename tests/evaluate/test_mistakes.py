"""Slices, ids and the worst mistakes, held to transformers and scikit-learn."""

import html
import json
import re

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support

from shared.evaluate.score import scoring
from shared.local.service import open_service
from tests.support.projects import add_round, ask

from .conftest import ROUNDS, TEXTS, write_csv, write_jsonl
from .test_compare import Page

NAMES = ["negative", "positive"]
PLACES = np.arange(len(TEXTS))
TRUE = PLACES // 2 % 2
ROWS = [
    {"Ticket": f"<i>{at}", "text": text, "label": NAMES[TRUE[at]], "source": ["web", "app"][at % 2], "day": at % 3}
    for at, text in enumerate(TEXTS)
]
MARKS = ("--slice", "Source", "--slice", "day", "--id-column", "ticket")


def passages(report):
    found = re.findall(r'(?s)<p class="passage" dir="auto">(.*?)</p>', report.read_text(encoding="utf-8"))
    return [(html.unescape(re.sub("<.*?>", "", each)), each) for each in found]


def check_by_label(found, predicted):
    assert found["confusion"] == {"labels": NAMES, "matrix": confusion_matrix(TRUE, predicted).tolist()}
    scores = [[found["by_label"][name][key] for name in NAMES] for key in ("precision", "recall", "f1", "true")]
    np.testing.assert_allclose(scores, precision_recall_fscore_support(TRUE, predicted, zero_division=0))


def test_score_gives_slices_and_explains_the_most_confident_mistakes(roundserve, rounds, positive, tmp_path):
    path, report, metrics = write_csv(tmp_path / "in.csv", ROWS), tmp_path / "r.html", tmp_path / "m.json"
    ran = roundserve("score", ROUNDS[0], path, *MARKS, "--report", report, "--metrics", metrics, "--examples", 3)
    found, predicted = json.loads(metrics.read_text()), (positive[0] > 0.5).astype(int)
    check_by_label(found, predicted)
    for column, value, rows in (("source", "app", PLACES % 2 == 1), ("day", "2", PLACES % 3 == 2)):
        accuracy = accuracy_score(TRUE[rows], predicted[rows])
        assert found["slices_by"][column][value]["metrics"]["accuracy"] == pytest.approx(accuracy)
        assert f"{value} {rows.sum()} 0 {rows.sum()} {accuracy:.4f}" in " ".join(ran.err.split())

    confidence = np.maximum(positive[0], 1 - positive[0]) * (predicted != TRUE)
    worst = [int(each["id"].removeprefix("<i>")) for each in found["worst_mistakes"]]
    assert found["mistakes"] == (predicted != TRUE).sum()
    assert confidence[worst] == pytest.approx(sorted(confidence, reverse=True)[:3], abs=1e-5)
    assert [each["line"] for each in found["worst_mistakes"]] == [at + 2 for at in worst]
    assert [text for text, _ in passages(report)] == [TEXTS[at] for at in worst]

    served = ask(open_service(rounds.round(ROUNDS[0]).archive), {"text": TEXTS[worst[0]], "insight": True})
    shown = re.findall(r'title="(.*?)"', passages(report)[0][1])
    assert list(map(float, shown)) == pytest.approx([each["importance"] for each in served["spans"]], abs=0.006)
    page = Page(report)
    assert {f"<i>{worst[0]}", "By source", "By day"} <= set(page.texts)
    assert not {"script", "link", "img"} & set(page.tags) and not {"src", "href"} & page.attributes


def test_compare_keeps_every_slice_and_names_its_examples(roundserve, positive, tmp_path):
    path, report = write_csv(tmp_path / "in.csv", ROWS), tmp_path / "r.html"
    found = json.loads(roundserve("compare", *ROUNDS, path, *MARKS, "--json", "--report", report).out)
    before, after = (positive > 0.5).astype(int)
    check_by_label(found["baseline"], before)
    check_by_label(found["candidate"], after)
    web = found["slices_by"]["source"]["web"]["metrics"]["accuracy"]["after"]
    assert web == pytest.approx(accuracy_score(TRUE[::2], after[::2]))
    assert found["slices"] == found["slices_by"]["day"]
    examples = [each for kept in found["examples"].values() for each in kept]
    assert examples and all(each["id"] == f"<i>{each['line'] - 2}" for each in examples)
    assert {examples[0]["id"], "By source", "By day"} <= set(Page(report).texts)


@pytest.mark.parametrize("has_insights", [True, False])
def test_text_stays_text_and_what_was_not_read_is_marked(roundserve, rounds, models, tmp_path, has_insights):
    add_round(rounds, "silent/r1", models[ROUNDS[0]], insights=False, max_length=64)
    texts = ["a <script>good</script> 🤮 day", "tea " * 20_000]
    rows = [{"text": text, "label": name} for text in texts for name in NAMES]
    path, report = write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "r.html"
    roundserve("score", ROUNDS[0] if has_insights else "silent", path, "--report", report)
    (text, marked), (start, _) = sorted(passages(report))
    assert text == texts[0] and "script" not in Page(report).tags
    assert re.findall(r'unknown"[^>]*>(.*?)<', marked) == ["🤮"]
    assert ("--strength" in marked) == has_insights
    assert len(start) < 2100 and start.endswith("…")


@pytest.mark.parametrize(
    ("round", "row", "count", "has_heat_map"),
    [
        ("nli", {"premise": "good day", "hypothesis": "bad tea", "label": ["neutral", "entailment"]}, 2, True),
        ("tags", {"text": "good day", "labels": ["spam", "rude"]}, 1, True),
        ("toxic", {"text": "good day", "label": [0, 1]}, 1, True),
        ("qa", {"context": "the key is in the shed", "question": "where", "answer": ["zebra"]}, 2, True),
        (ROUNDS[0], {"text": "good day", "text_pair": "tea", "label": [0, 1]}, 2, False),
        ("entities", {"text": "The Cat And The Dog", "spans": [[[0, 1, "nothing"]]]}, 1, False),
    ],
)
def test_a_mistake_is_shown_in_each_mode(roundserve, tmp_path, round, row, count, has_heat_map):
    *_, column = row
    path, report = write_jsonl(tmp_path / "in.jsonl", [row | {column: each} for each in row[column]]), tmp_path / "r"
    roundserve("score", round, path, "--report", report, "--examples", 1)
    assert [text for text, _ in passages(report)] == list(row.values())[:count]
    assert any("--strength" in marked for _, marked in passages(report)) == has_heat_map


def test_a_file_with_no_labels_says_so(roundserve, tmp_path):
    path, report = write_csv(tmp_path / "in.csv", [{"text": "good", "verdict": "OK"}]), tmp_path / "r.html"
    assert "No label column was found" in roundserve("score", ROUNDS[0], path, "--report", report).err
    assert any("No label column was found" in text for text in Page(report).texts)
    assert "No label column was found" in roundserve("compare", *ROUNDS, path).err
    assert "No label column" not in roundserve("score", ROUNDS[0], path, "--label-column", "").err
    assert "No label column" not in roundserve("score", "embed", path).err


@pytest.mark.parametrize("first_flags", [(*MARKS, "--examples", 2), ()], ids=["same flags", "flags added"])
def test_a_resumed_run_reports_on_the_whole_file(roundserve, monkeypatch, tmp_path, first_flags):
    path, run, scored = write_csv(tmp_path / "in.csv", ROWS * 5), scoring.run, []

    def finish(name):
        out, report, metrics = (tmp_path / f"{name}.{suffix}" for suffix in ("csv", "html", "json"))
        flags = ("--out", out, "--report", report, "--metrics", metrics, *MARKS, "--examples", 2)
        return roundserve("score", ROUNDS[0], path, *flags).out, *(each.read_text() for each in (out, report, metrics))

    def run_and_stop_once(service, scorer, rows):
        scored.append(len(rows))
        if len(scored) == 2:
            raise KeyboardInterrupt
        return run(service, scorer, rows)

    whole = finish("whole")
    monkeypatch.setattr(scoring, "run", run_and_stop_once)
    roundserve("score", ROUNDS[0], path, "--out", tmp_path / "resumed.csv", *first_flags, status=130)
    assert finish("resumed") == whole
    assert scored[2:] == ([44] if first_flags else [256, 44])
