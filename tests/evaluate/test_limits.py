"""The limits of `compare` on slices and on single labels, held to transformers and scikit-learn."""

import json
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, precision_recall_fscore_support, precision_score, recall_score

from shared.cli._main import parser_for
from shared.errors import DataError
from shared.evaluate.compare.floors import Floor
from shared.evaluate.labels import with_own_labels
from shared.pipelines.scorer import Columns, LabelledFile, Prediction
from shared.pipelines.sequence_classification.scoring import MultiLabel, SingleLabel
from shared.pipelines.token_classification.scoring import Found, Spans

from .conftest import ROUNDS, TEXTS, write_csv
from .test_compare import Page

NAMES = ["negative", "positive"]


@pytest.fixture
def sliced(positive, tmp_path):
    """The candidate fixes rows of "web", and breaks rows of "app" and the one row of "fax"."""
    before, after = (positive > 0.5).astype(int)
    changed = np.flatnonzero(before != after)
    source = np.array(["web", "app"] * (len(TEXTS) // 2))
    source[changed], source[changed[:2]], source[changed[2]] = "web", "app", "fax"
    true = np.where(source == "web", after, before)
    rows = [{"text": t, "label": NAMES[n], "source": s} for t, n, s in zip(TEXTS, true, source, strict=True)]
    path = write_csv(tmp_path / "in.csv", rows)
    return SimpleNamespace(path=path, true=true, before=before, after=after, source=source)


def test_a_fall_in_one_slice_fails_although_the_whole_gains(roundserve, sliced, tmp_path):
    true, app, report = sliced.true, sliced.source == "app", tmp_path / "report.html"
    assert accuracy_score(true, sliced.after) > accuracy_score(true, sliced.before)
    fall = accuracy_score(true[app], sliced.before[app]) - accuracy_score(true[app], sliced.after[app])
    words = ("compare", *ROUNDS, sliced.path, "--slice", "source", "--max-regression", 0, "--min-slice-rows", app.sum())

    ran = roundserve(*words, "--max-slice-regression", fall - 0.001, "--json", "--report", report, status=3)
    found, message = json.loads(ran.out), f"accuracy fell by {fall:.4f} in the slice 'app'"
    assert [message in each for each in found["breaches"]] == [True]
    assert message in ran.err
    verdicts = {name: (each["too_small"], each["passed"]) for name, each in found["slices"].items()}
    assert verdicts == {"web": (False, True), "app": (False, False), "fax": (True, None)}
    texts = Page(report).texts
    assert any(message in text for text in texts)
    assert {"too small to judge", "past the limit"} <= set(texts)

    ran = roundserve(*words, "--max-slice-regression", fall)  # "fax" falls by 1
    assert "too small to judge" in ran.out
    assert "not held to the limit: 1 slice ('fax')" in ran.err


def test_floors_are_on_the_candidate(roundserve, sliced, tmp_path):
    precision, recall = precision_score(sliced.true, sliced.after), recall_score(sliced.true, sliced.after, pos_label=0)
    floors = ("--min-precision", f"Positive={precision}", "--min-recall", f"negative={min(recall + 0.001, 1)}")
    report = tmp_path / "report.html"
    ran = roundserve("compare", *ROUNDS, sliced.path, *floors, "--json", "--report", report, status=3)
    found = [(each["measure"], each["label"], each["value"], each["passed"]) for each in json.loads(ran.out)["floors"]]
    assert found == [
        ("precision", "positive", pytest.approx(precision), True),
        ("recall", "negative", pytest.approx(recall), False),
    ]
    assert f"recall of negative is {recall:.4f}" in ran.err
    assert any(f"recall of negative is {recall:.4f}" in text for text in Page(report).texts)


def test_a_limit_with_nothing_to_judge_is_not_met(roundserve, tmp_path):
    words = ("compare", *ROUNDS, write_csv(tmp_path / "in.csv", [{"text": "good", "label": "positive"}]))
    assert "needs slices" in roundserve(*words, "--max-slice-regression", 0.5, status=1).err
    ran = roundserve(*words, "--max-slice-regression", 0.5, "--slice", "label", "--min-recall", "negative=0", status=3)
    assert "no slice has 30 labelled rows" in ran.err
    assert "recall of negative cannot be checked: no row has that label" in ran.err


@pytest.mark.parametrize(
    ("change", "count", "flags", "cause"),
    [
        ({"label": "fine"}, 39, ["--max-regression", 0.5], "do not fit"),
        ({"label": "fine"}, 3, ["--min-recall", "positive=0"], "3 of 40 rows could not be judged"),
        ({"label": "fine"}, 2, ["--max-regression", 0.5], None),
        ({"label": ""}, 39, ["--max-regression", 0.5], "a label is on only 1 of 40 rows"),
        ({"label": ""}, 20, ["--max-regression", 0.5], None),
        ({"text": ""}, 39, ["--max-regression", 0.5], "39 of 40 rows could not be judged"),
        ({"text": ""}, 39, ["--max-changed", 0.5], "39 of 40 rows could not be judged"),
        ({"text": "", "part": "b"}, 1, ["--slice", "part", "--max-slice-regression", 0.5], "in the slice 'b'"),
        ({"label": "", "part": "b"}, 5, ["--slice", "part", "--max-slice-regression", 0.5], "in the slice 'b'"),
    ],
)
def test_a_limit_fails_on_too_little(roundserve, tmp_path, change, count, flags, cause):
    rows = [
        {"text": TEXTS[at], "label": NAMES[at % 2], "part": "a"} | (change if at < count else {}) for at in range(40)
    ]
    ran = roundserve(
        "compare", ROUNDS[0], ROUNDS[0], write_csv(tmp_path / "in.csv", rows), *flags, status=3 * bool(cause)
    )
    assert cause is None or (cause in ran.err and "cannot be checked" in ran.err)


@pytest.mark.parametrize(
    ("labels", "cause"), [(["positiv"], "did you mean 'positive'"), (["positive", "POSITIVE"], "two floors")]
)
def test_a_floor_names_one_of_the_labels_once(labels, cause):
    with pytest.raises(DataError, match=cause):
        with_own_labels(
            [Floor("recall", each, 0.5) for each in labels], SimpleNamespace(label_names=NAMES, label_map=()), "nli"
        )


@pytest.mark.parametrize("floor", ["0.9", "hate=90", "hate=", "=0.9", "hate=nan"])
def test_a_floor_is_a_label_and_a_share(floor, capsys):
    with pytest.raises(SystemExit):
        parser_for("compare").parse_args(["compare", *ROUNDS, "in.csv", "--min-recall", floor])
    assert "write it as hate=0.9" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [SingleLabel, MultiLabel, Spans])
def test_precision_and_recall_match_scikit_learn(kind):
    labels, random = ["a", "b", "c"], np.random.default_rng(0)
    scorer = kind(
        LabelledFile(
            SimpleNamespace(labels=labels, takes_plain_text=True, gives_label_set=False),
            Columns("t", None, "l"),
            [],
            (),
        )
    )
    shape = (2, 200)
    true, got = np.eye(3)[random.integers(3, size=shape)] if kind is SingleLabel else random.random((*shape, 3)) < 0.4

    def outcome(wanted, answer):
        wanted, names = ([name for name, tick in zip(labels, each, strict=True) if tick] for each in (wanted, answer))
        if kind is Spans:
            label = scorer.label_in({"t": "word", "l": [[0, 4, name] for name in wanted]})
            return scorer.judge(label, Found({}, "", spans={(0, 4, name) for name in names})).outcome
        return scorer.judge(",".join(wanted), Prediction({}, ",".join(names), answer * 1.0, passed=answer)).outcome

    outcomes = Counter(map(outcome, true, got))
    found = [
        [Floor(measure, name, 0).reading(scorer, outcomes).value for name in labels]
        for measure in ("precision", "recall")
    ]
    assert np.allclose(found, precision_recall_fscore_support(true, got)[:2])
