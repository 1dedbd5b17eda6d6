"""The fits and measures against scikit-learn, and the promises against a population whose truth is known."""

import re

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.calibration import CalibratedClassifierCV, calibration_curve
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, log_loss, precision_recall_curve

from shared.errors import DataError
from shared.evaluate.calibrate import bounds
from shared.evaluate.calibrate.calibrating import calibrate, decider_of
from shared.evaluate.calibrate.findings import Findings
from shared.evaluate.calibrate.fitting import cross_fitted, fit, scores_of
from shared.evaluate.calibrate.promises import Wish
from shared.evaluate.calibrate.quality import BINS, quality
from shared.evaluate.calibrate.sample import Sample
from shared.pipelines.sequence_classification.calibration import Calibration
from shared.pipelines.sequence_classification.labels import Labels

FILES = 1000


def population(function, labels, rows=2000, seed=0, spread=2.5):
    """Of a model that is twice too sure. Its labels are "a", "b" and so on."""
    random = np.random.default_rng(seed)
    true = random.normal(0, spread, (rows, labels))
    if function == "sigmoid":
        return Sample(list("abc")[:labels], function, 2 * true + 1, random.random(true.shape) < expit(true))
    drawn = (true + random.gumbel(size=true.shape)).argmax(axis=1)
    return Sample(list("abc")[:labels], function, 2 * true, np.eye(labels, dtype=bool)[drawn])


def calibrated(sample, *wishes, **settings):
    return calibrate(sample, wishes, settings, Calibration())


def scikit_learns(logits, truth, method):
    """Its calibration of a classifier that passes its inputs on as logits."""
    model, width = LogisticRegression().fit(logits, truth), logits.shape[1]
    model.coef_, model.intercept_ = np.eye(width), np.zeros(width)
    return CalibratedClassifierCV(FrozenEstimator(model), method=method).fit(logits, truth).predict_proba(logits)


def test_the_temperature_is_scikit_learns():
    sample = population("softmax", 3)
    expected = scikit_learns(sample.logits, sample.truth.argmax(axis=1), "temperature")
    np.testing.assert_allclose(scores_of(sample, fit(sample)), expected, atol=1e-5)
    assert calibrated(sample).calibration.temperature == pytest.approx(2, rel=0.1)


def test_each_labels_line_is_scikit_learns():
    sample = population("sigmoid", 2)
    for at, scores in enumerate(scores_of(sample, fit(sample)).T):
        expected = scikit_learns(sample.logits[:, [at]], sample.truth[:, at], "sigmoid")
        np.testing.assert_allclose(scores, expected[:, 1], atol=1e-5)


def calibration_error(came_true, stated):
    observed, means = calibration_curve(came_true, stated, n_bins=BINS)
    rows = np.histogram(stated, BINS, (0, 1))[0]
    return np.average(np.abs(observed - means), weights=rows[rows > 0])


@pytest.mark.parametrize(("function", "labels"), [("softmax", 2), ("softmax", 3), ("sigmoid", 1), ("sigmoid", 3)])
def test_the_measures_are_scikit_learns(function, labels):
    sample = population(function, labels, spread=1.5)
    if function == "softmax":
        scores, true = softmax(sample.logits, axis=1), sample.truth.argmax(axis=1)
        error = calibration_error(scores.argmax(axis=1) == true, scores.max(axis=1))
        expected = [log_loss(true, scores), brier_score_loss(true, scores), error]
    else:
        scores, measures = expit(sample.logits), (log_loss, brier_score_loss, calibration_error)
        expected = [np.mean(list(map(measure, sample.truth.T, scores.T))) for measure in measures]
    assert list(quality(sample, scores).values()) == pytest.approx(expected)


@pytest.mark.parametrize("function", ["softmax", "sigmoid"])
def test_a_rows_own_label_has_no_say_in_its_held_out_score(function):
    sample = population(function, 2, rows=60)
    before = cross_fitted(sample)
    sample.truth[0] = ~sample.truth[0]
    after = cross_fitted(sample)
    assert (before[0] == after[0]).all()
    assert (before != after).mean() > 0.8


def test_with_three_labels_the_rows_that_test_a_promise_have_no_say_in_the_fit():
    sample = population("softmax", 3, rows=600)
    first = calibrated(sample, Wish("coverage", 0.9))
    tested = np.isin(sample.logits[:, 0], first.tested.logits[:, 0])
    sample.truth[tested] = np.roll(sample.truth[tested], 1, axis=1)
    assert tested.sum() == 400
    assert calibrated(sample, Wish("coverage", 0.9)).calibration.temperature == first.calibration.temperature


def is_kept(promise, scores, truth):
    if promise.kind == "coverage":
        return ((scores >= promise.threshold) | ~truth).all(axis=1)[truth.any(axis=1)].mean() >= promise.least
    at = "abc".index(promise.label)
    passed, true = scores[:, at] >= promise.threshold, truth[:, at]
    return (passed & true).sum() >= promise.least * (passed if promise.kind == "precision" else true).sum()


def files_from(everyone, rows):
    """The draws repeat some rows, so there are ties."""
    random = np.random.default_rng(1)
    return (everyone[random.integers(len(everyone), size=rows)] for _ in range(FILES))


@pytest.mark.parametrize(
    ("function", "labels", "wishes"),
    [
        ("softmax", 2, [Wish("precision", 0.9, "a")]),
        ("softmax", 2, [Wish("recall", 0.9, "a")]),
        ("softmax", 2, [Wish("coverage", 0.95)]),
        ("softmax", 3, [Wish("precision", 0.8, "a"), Wish("recall", 0.5, "b"), Wish("coverage", 0.9)]),
        ("sigmoid", 2, [Wish("precision", 0.75, "a"), Wish("recall", 0.6, "a"), Wish("coverage", 0.9)]),
    ],
    ids=["precision", "recall", "coverage", "three labels together", "sigmoids together"],
)
def test_of_a_thousand_files_at_most_one_in_twenty_breaks_a_promise(function, labels, wishes):
    everyone, kept = population(function, labels, rows=4000), []
    for file in files_from(everyone, 600):
        try:
            result = calibrated(file, *wishes)
        except DataError:
            continue
        scores = scores_of(everyone, result.calibration.scaling(Labels.match(None, file.labels), function))
        kept.append([is_kept(each, scores, everyone.truth) for each in result.calibration.promises])
    broken = (~np.array(kept)).any(axis=1).sum()
    print(f"{len(kept)} files made a round, and {broken} broke a promise")
    assert len(kept) > 0.75 * FILES  # refusing is an easy way to break none
    assert broken <= 0.05 * len(kept)


def test_a_threshold_that_is_merely_good_on_the_file_fails_that_simulation():
    everyone, broken = population("sigmoid", 1, rows=4000), 0
    for _, file in zip(range(100), files_from(everyone, 600), strict=False):
        precision, _, thresholds = precision_recall_curve(file.truth[:, 0], file.logits[:, 0])
        broken += everyone.truth[everyone.logits >= thresholds[np.argmax(precision >= 0.9)]].mean() < 0.9
    assert broken > 30


def test_the_search_seldom_finds_a_precision_that_no_threshold_has():
    """The worst case for a search: every candidate falls just short, and each is another chance of luck."""
    random, found = np.random.default_rng(2), 0
    for _ in range(FILES):
        found += bool(bounds.precise_thresholds(random.random(600), random.random(600) < 0.799, 0.8, 0.05))
    assert 0 < found <= 0.05 * FILES


def test_a_recall_threshold_is_the_highest_that_the_exact_binomial_interval_allows():
    scores = np.linspace(0.01, 0.99, 200)
    passing = (scores >= bounds.threshold_that_keeps(scores, 0.9, 0.05)).sum()
    enough, too_few = (
        binomtest(each, 200, alternative="greater").proportion_ci().low for each in (passing, passing - 1)
    )
    assert too_few < 0.9 <= enough


def rows_that_would_do(sample, wish):
    with pytest.raises(DataError, match="too small to promise") as error:
        calibrated(sample, wish)
    return int(re.search(r"About ([\d,]+) distinct rows", str(error.value))[1].replace(",", ""))


def test_a_file_that_is_too_small_says_how_many_rows_would_do():
    everyone, wish = population("softmax", 2), Wish("coverage", 0.99)
    assert rows_that_would_do(everyone[np.arange(100)], wish) == 299  # the first n for which 0.99 ** n <= 0.05
    assert rows_that_would_do(everyone[np.arange(298)], wish) == 299
    assert calibrated(everyone[np.arange(299)], wish).calibration.set_threshold


@pytest.mark.parametrize("labels", [2, 3])
@pytest.mark.parametrize("wish", [Wish("precision", 0.97, "a"), Wish("recall", 0.97, "a")], ids=str)
def test_that_many_rows_in_the_same_proportions_do(labels, wish):
    small = population("softmax", labels, rows=90)
    rows = np.resize(np.arange(90), int(1.2 * rows_that_would_do(small, wish)))
    assert calibrated(small[rows], wish).settings["thresholds"]["a"] > 0


@pytest.mark.parametrize(
    ("wishes", "cause"),
    [
        ([Wish("precision", 0.7, "a"), Wish("recall", 0.95, "a")], "precision of 0.7 for a and a recall .* conflict"),
        ([Wish("recall", 0.95, "a"), Wish("recall", 0.95, "b")], "thresholds for a and b conflict"),
    ],
)
def test_wishes_that_cannot_hold_together_are_refused(wishes, cause):
    with pytest.raises(DataError, match=cause):
        calibrated(population("softmax", 2, spread=0.7), *wishes)


def test_a_precision_that_the_model_never_reaches_asks_for_no_more_rows():
    with pytest.raises(DataError, match="out of this model's reach"):
        calibrated(population("softmax", 2, spread=0.01), Wish("precision", 0.95, "a"))


@pytest.mark.parametrize("rows", [1, 2, 29])
@pytest.mark.parametrize("wishes", [[], [Wish("coverage", 0.1)]])
def test_a_handful_of_rows_is_refused(rows, wishes):
    with pytest.raises(DataError, match="too small"):
        calibrated(population("softmax", 3, rows=rows), *wishes)


def test_a_file_without_mistakes_leaves_the_scores_alone_and_says_so():
    sample = population("softmax", 2, rows=50)
    sample.truth[:] = np.eye(2, dtype=bool)[sample.logits.argmax(axis=1)]
    result = calibrated(sample)
    assert result.calibration.temperature == 1
    assert "fewer than 3 mistakes" in Findings(result, "t/r1", {}, "file").warnings()[0]


@pytest.mark.parametrize("function", ["softmax", "sigmoid"])
def test_a_rounds_own_threshold_passes_the_same_texts_however_often_it_is_calibrated(function):
    sample, settings = population(function, 2, rows=200), {"thresholds": {"A": 0.9}}
    expected = scores_of(sample, None)[:, 0] >= 0.9
    for seed in (1, 2):
        settings = calibrated(population(function, 2, rows=200, seed=seed), **settings).settings
        assert ["a" in decider_of(sample, settings).decide(row).passed for row in sample.logits] == expected.tolist()
        assert settings["thresholds"]["a"] < 0.8


def test_a_rounds_own_threshold_among_three_labels_gets_a_warning():
    settings = {"thresholds": {"a": 0.9}}
    findings = Findings(calibrated(population("softmax", 3, rows=200), **settings), "t/r1", settings, "file")
    assert findings.changed > 0
    assert "now apply to the calibrated scores: a" in findings.warnings()[0]


@pytest.mark.parametrize("labels", [2, 3])
def test_under_a_softmax_a_promised_label_that_passes_is_the_replys_label(labels):
    sample = population("softmax", labels)
    result = calibrated(sample, Wish("precision", 0.55, "a"), Wish("precision", 0.55, "b"))
    decisions = [decider_of(sample, result.settings).decide(row) for row in sample.logits[:300]]
    assert {(each.label, *each.passed) for each in decisions if each.passed} == {("a", "a"), ("b", "b")}
