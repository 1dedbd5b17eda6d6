"""`roundserve compare` against transformers and SciPy, and its report."""

import json
import re
from collections import Counter
from html.parser import HTMLParser
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy.stats import binomtest, bootstrap

from shared.evaluate.compare.comparison import Group
from shared.evaluate.compare.intervals import paired_differences, wilson
from shared.pipelines.scorer import Columns, LabelledFile
from shared.pipelines.sequence_classification.scoring import SingleLabel
from tests.evaluate.conftest import ROUNDS, TEXTS, write_jsonl
from tests.support.projects import add_round


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = Counter(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes |= set(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_findings_match_transformers_whatever_the_order_of_labels(roundserve, positive, tmp_path):
    true = np.arange(len(TEXTS)) % 2
    records = [{"text": text, "label": at % 2, "Source": "app" if at < 20 else "web"} for at, text in enumerate(TEXTS)]
    path = write_jsonl(tmp_path / "in.jsonl", records)
    found = json.loads(roundserve("compare", *ROUNDS, path, "--slice", "source", "--json", "--examples", 2).out)

    before, after = (positive > 0.5) == true
    drift = np.abs(positive[0] - positive[1])
    accuracy = found["metrics"]["accuracy"]
    assert (accuracy["before"], accuracy["after"]) == pytest.approx((before.mean(), after.mean()))
    assert accuracy["low"] < accuracy["change"] < accuracy["high"]
    assert (found["fixed"], found["broken"]) == ((after > before).sum(), (after < before).sum())
    assert found["drift"] == pytest.approx({"mean": drift.mean(), "most": drift.max()}, abs=1e-5)
    assert found["slices"]["app"]["metrics"]["accuracy"]["after"] == pytest.approx(after[:20].mean())
    strongest = np.argsort(-drift * (after < before))[:2]
    assert [each["texts"] for each in found["examples"]["broken"]] == [[TEXTS[at]] for at in strongest]


TWO_LABELS = SingleLabel(
    LabelledFile(SimpleNamespace(labels=["a", "b"], takes_plain_text=True, gives_label_set=False), Columns(), [], ())
)


def test_the_intervals_match_scipy():
    rows = {(0, 0, 0, 0): 400, (1, 1, 1, 1): 380, (0, 1, 0, 1): 60, (0, 0, 0, 1): 18, (1, 0, 1, 1): 7}
    true, first, _, second = np.array(list(Counter(rows).elements())).T
    gains = (second == true).astype(float) - (first == true)
    expected = bootstrap([gains], np.mean, method="percentile", n_resamples=5000, rng=1).confidence_interval
    found = paired_differences(TWO_LABELS.measure, rows)["accuracy"]
    assert found == pytest.approx(expected, abs=1.5 / len(true))
    for hits in (0, 7):
        assert wilson(hits, 200) == pytest.approx(binomtest(hits, 200).proportion_ci(method="wilson"), abs=1e-6)


@pytest.mark.parametrize("broken", [4, 5, 6, 12])
def test_a_loss_is_called_real_only_when_a_sign_test_agrees(broken):
    group = Group(pairs=Counter({(0, 0, 0, 0): 500, (0, 0, 0, 1): broken}))
    accuracy = group.differences(TWO_LABELS)[0]
    assert (accuracy.tone == "bad") == (binomtest(0, broken).pvalue < 0.05)


def test_the_exit_status_is_3_only_past_a_limit(roundserve, positive, tmp_path):
    labels = (positive[0] > 0.5).astype(int).tolist()  # the baseline is always right
    drop = float(np.mean((positive[1] > 0.5) != labels))
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": t, "label": n} for t, n in zip(TEXTS, labels, strict=True)])
    assert "a real loss" in roundserve("compare", *ROUNDS, path, "--max-regression", drop).out
    assert "accuracy fell by" in roundserve("compare", *ROUNDS, path, "--max-regression", drop - 0.01, status=3).err
    assert "of rows changed" in roundserve("compare", *ROUNDS, path, "--max-changed", "1%", status=3).err


def test_a_limit_is_never_met_for_want_of_labels_or_answers(roundserve, rounds, models, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["good", "a very good day"])
    assert "needs labels" in roundserve("compare", *ROUNDS, path, "--max-regression", 0.5, status=1).err
    add_round(rounds, "short/r1", models["sentiment/r1"], max_length=64, limits={"characters": 5})
    ran = roundserve("compare", "sentiment/r1", "short", path, "--max-changed", 0.5, status=3)
    assert "1 row could be scored by sentiment/r1 only" in ran.err
    write_jsonl(path, [{"text": "good", "label": "great"}])
    assert "cannot be checked" in roundserve("compare", *ROUNDS, path, "--max-regression", 0.5, status=3).err


def test_rounds_that_do_different_things_are_refused(roundserve, tmp_path):
    path = write_jsonl(tmp_path / "in.jsonl", ["good"])
    assert "different tasks" in roundserve("compare", "sentiment", "embed", path, status=1).err
    assert "different labels" in roundserve("compare", "sentiment", "tags", path, status=1).err


def test_the_report_stands_alone_and_shows_text_as_typed(roundserve, tmp_path):
    markup = "a <b>bold</b> & plain"
    records = [{"text": f"{text} {markup}", "label": 1, "<i>": "</svg><script>\x1b[2J"} for text in TEXTS]
    path, report = write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "report.html"
    ran = roundserve("compare", *ROUNDS, path, "--slice", "<i>", "--report", report, "--max-regression", 0.99)
    page = Page(report)
    assert page.tags["svg"] == 6
    assert not {"b", "i", "script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert any(text.endswith(markup) for text in page.texts)
    assert "\x1b" not in ran.out + ran.err


def test_names_of_slices_and_labels_stay_text_in_the_plots(roundserve, rounds, checkpoint, tmp_path):
    names = ["</text><script>", '"><a href="x">', "$x^2$ & $\\bad{$", "]]><!--", "&lt; {{ 7 }}", "fill: #fefe00"]
    names += ["stroke: #fefe09", "</metadata>"]
    labels = tuple(names[:2])
    for seed in (1, 2):
        add_round(rounds, f"marked/r{seed}", checkpoint("bert", labels=labels, seed=seed), max_length=64)
    records = [{"text": text, "label": labels[at % 2], "part": names[at % len(names)]} for at, text in enumerate(TEXTS)]
    path, report = write_jsonl(tmp_path / "in.jsonl", records), tmp_path / "report.html"
    roundserve("compare", "marked/r1", "marked/r2", path, "--slice", "part", "--report", report)

    plots = re.findall(r"(?s)<svg .*?</svg>", report.read_text(encoding="utf-8"))
    trees = [ElementTree.fromstring(plot.replace("<svg ", '<svg xmlns:xlink="xlink" ', 1)) for plot in plots]
    assert {each.text for tree in trees for each in tree.iter("text")} >= set(names)
    page = Page(report)
    assert not {"script", "a"} & set(page.tags)
    assert all("fill: var(--" in plot for plot in plots)
    assert set(labels) <= set(page.texts)


@pytest.mark.parametrize(
    ("round", "record"),
    [
        ("sentiment", {"text": "good day"}),
        ("tags", {"text": "good day", "labels": ["spam"]}),
        ("qa", {"context": "the key is in the shed", "question": "where", "answer": "shed"}),
        ("embed", {"text": "good day"}),
        ("embed", {"sentence1": "good day", "sentence2": "bad day", "score": 1}),
        ("entities", {"text": "The Cat And The Dog", "spans": [[4, 7, "cat"]]}),
    ],
)
def test_a_round_does_not_differ_from_itself_in_any_mode(roundserve, tmp_path, round, record):
    path, report = write_jsonl(tmp_path / "in.jsonl", [record] * 3), tmp_path / "report.html"
    ran = roundserve("compare", round, round, path, "--report", report, "--max-changed", 0)
    assert "0 of 3 rows get" in ran.out
    assert any("0 of 3 rows get" in text for text in Page(report).texts)


def test_rounds_that_differ_only_in_thresholds(roundserve, rounds, models, positive, tmp_path):
    threshold = float(np.mean(sorted(set(positive[0].round(4)))[-6:-4]))
    add_round(rounds, "strict/r2", models[ROUNDS[0]], thresholds={"positive": threshold}, max_length=64)
    path = write_jsonl(tmp_path / "in.jsonl", [{"text": text, "label": "negative"} for text in TEXTS])
    ran = roundserve("compare", ROUNDS[0], "strict/r2", path, "--json", "--report", tmp_path / "report.html")
    found, moved = json.loads(ran.out), ((positive[0] > 0.5) != (positive[0] >= threshold)).sum()
    assert found["changed"] == found["fixed"] + found["broken"] == moved > 0
    assert found["drift"]["most"] < 1e-5
    assert found["baseline"]["model"] != found["candidate"]["model"]


def test_raw_scores_are_not_plotted_as_probabilities(roundserve, rounds, models, tmp_path):
    add_round(rounds, "logits/r1", models[ROUNDS[0]], function_to_apply="none", max_length=64)
    report = tmp_path / "report.html"
    roundserve("compare", "logits", "logits", write_jsonl(tmp_path / "in.jsonl", TEXTS), "--report", report)
    assert not any("marks a changed row" in text for text in Page(report).texts)
