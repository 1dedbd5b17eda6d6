"""`roundserve calibrate` as a user runs it. The rounds that it makes are held to transformers."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from shared.archive.record import Record
from shared.build.rounds import build
from shared.cli._main import main
from shared.errors import BuildError, ConfigError
from shared.local.service import open_service
from shared.pipelines.sequence_classification.calibration import Calibration
from shared.pipelines.sequence_classification.labels import Labels
from shared.project.project import Project
from tests.evaluate.conftest import write_csv, write_jsonl
from tests.support.checkpoints import WORDS, Reference
from tests.support.projects import add_round, ask, ask_all, empty_project

TEXTS = list(dict.fromkeys(" ".join(np.random.default_rng(seed).choice(WORDS, 3 + seed % 5)) for seed in range(300)))
NAMES = ["nothate", "<i>hate"]
PROMISES = ("--min-precision", "<I>HATE=0.8", "--coverage", "95%")


def too_sure(source, folder, *columns):
    """Saves a model whose logits spread widely. Returns them, and softer ones to draw the true labels from."""
    reference = Reference(source)
    inputs, head = reference.tokenizer(*columns, padding=True, return_tensors="pt"), reference.model.classifier
    with torch.no_grad():
        logits = reference.model(**inputs).logits
        head.bias.sub_(logits.mean(0)).mul_(scales := 6 / logits.std(0))
        head.weight.mul_(scales[:, None])
        logits = reference.model(**inputs).logits.double().numpy()
    reference.model.save_pretrained(folder)
    reference.tokenizer.save_pretrained(folder)
    return logits, logits / 3


def drawn(logits):
    return (logits + np.random.default_rng(0).gumbel(size=logits.shape)).argmax(axis=1)


def settings_of(round):
    return json.loads((round.directory / "setup_config.json").read_text())


def edit(round, **keys):
    (round.directory / "setup_config.json").write_text(json.dumps(settings_of(round) | keys))


def replies(round, bodies):
    return [reply for _, reply in ask_all(open_service(round.archive), bodies)]


@pytest.fixture(scope="module")
def made(tmp_path_factory, checkpoint):
    """hs/r2 is calibrated from hs/r1, which has its checkpoint in its folder and its labels in another order."""
    project = empty_project(tmp_path_factory.mktemp("calibrate"))
    base = add_round(project, "hs/r1", "model", labels=NAMES, max_length=32)
    logits, soft = too_sure(checkpoint("bert", labels=tuple(NAMES[::-1])), base.directory / "model", TEXTS)
    truth = drawn(soft[:, ::-1])
    rows = [{"text": text, "label": NAMES[at]} for text, at in zip(TEXTS, truth, strict=True)]
    write_csv(project.root / "rows.csv", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project.root)
        assert main(["calibrate", "hs/r1", "rows.csv", *PROMISES, "--report", "report.html"]) == 0
    return SimpleNamespace(project=project, logits=logits[:, ::-1], truth=truth, rows=rows)


@pytest.fixture
def copy(made, tmp_path):
    return Project(shutil.copytree(made.project.root, tmp_path / "copy"))


def test_replies_have_the_calibrated_scores_and_the_promised_decisions(made):
    round = made.project.round("hs/r2")
    fitted, threshold = settings_of(round)["calibration"], settings_of(round)["thresholds"][NAMES[1]]
    expected, found = softmax(made.logits / fitted["temperature"], axis=1), replies(round, [{"text": t} for t in TEXTS])

    assert 2 < fitted["temperature"] < 4.5
    np.testing.assert_allclose([each["prob"] for each in found], expected, atol=1e-4)
    flagged = np.array([each["label"] == NAMES[1] for each in found])
    assert flagged.tolist() == (expected[:, 1] >= threshold).tolist()
    assert made.truth[flagged].mean() > 0.8
    assert 0.95 < np.mean([NAMES[at] in each["label_set"] for at, each in zip(made.truth, found, strict=True)]) < 1
    assert {len(each["label_set"]) for each in found} == {1, 2}
    assert all(each["label"] in each["label_set"] for each in found)


def test_every_route_gives_the_calibrated_scores(made, run):
    round, at = made.project.round("hs/r2"), np.abs(np.ptp(made.logits, axis=1) - 1).argmin()
    service, text = open_service(round.archive), TEXTS[at]
    expected = softmax(made.logits[at] / settings_of(round)["calibration"]["temperature"])
    comment = {"comment": {"text": text}, "requestedAttributes": {"NOTHATE": {}}}
    insight = ask(service, {"text": text, "insight": True, "method": "occlusion"})
    ((bulk, _),) = ask(service, {"inputs": text})
    header, row = run(made.project, "score", "hs/r2", write_csv(round.root / "one.csv", [{"text": text}])).split("\n")[
        :2
    ]
    scored = dict(zip(header.strip().split(","), row.strip().split(","), strict=True))
    found = [
        insight["prob"][0],
        bulk["score"],
        float(scored["prob_nothate"]),
        ask(service, {"inputs": text, "parameters": {"function_to_apply": "softmax"}})[0][0]["score"],
        {each["label"]: each["score"] for each in ask(service, {"inputs": text}, path="predict")}["nothate"],
        ask(service, {"input": text}, path="v1/moderations")["results"][0]["category_scores"]["nothate"],
        ask(service, comment, path="v1alpha1/comments:analyze")["attributeScores"]["NOTHATE"]["summaryScore"]["value"],
    ]
    assert found == pytest.approx([expected[0]] * len(found), abs=1e-4)
    assert insight["label_set"] == bulk["label_set"] == scored["label_set"].split("; ") == NAMES
    (raw,) = ask(service, {"inputs": text, "parameters": {"function_to_apply": "none"}})
    assert [each["score"] for each in raw] == pytest.approx(made.logits[at], abs=1e-3)


def test_the_report_stands_alone_and_holds_no_text_of_the_file(made):
    page = (made.project.root / "report.html").read_text()
    assert page.count("<svg") == 4
    assert f"was {log_loss(made.truth, softmax(made.logits, axis=1)):.4f}" in page
    assert "only for traffic like the file" in page
    assert "&lt;i&gt;hate" in page
    assert [each for each in ("<i>", "<script", "src=", *TEXTS) if each in page] == []


def test_a_clean_build_from_the_lock_gives_the_same_digest(copy, run):
    round = copy.round("hs/r2")
    digest = Record.load(round.archive).digest
    assert digest != Record.load(copy.round("hs/r1").archive).digest
    assert "up to date" in run(copy, "build", "hs/r2", "--locked")
    shutil.rmtree(copy.archives)
    run(copy, "build", "hs/r2", "--locked")
    assert Record.load(round.archive).digest == digest
    edit(round, calibration=settings_of(round)["calibration"] | {"temperature": 2})
    assert "differs from its round.lock in setup_config.json (calibration)" in run(
        copy, "build", "hs/r2", "--locked", status=1
    )


def test_calibrating_again_starts_from_the_models_own_scores_and_needs_no_checkpoint(made, copy, run):
    shutil.rmtree(copy.round("hs/r1").directory / "model")
    write_csv(copy.root / "twice.csv", [*made.rows, *made.rows[:7]])
    printed = run(copy, "calibrate", "hs/r2", "twice.csv", "--json")
    assert "7 rows repeated an earlier text, and did not count. Nothing is promised about how often" in printed
    findings, (old, new) = json.JSONDecoder().raw_decode(printed)[0], map(settings_of, copy.rounds("hs")[1:])
    assert findings["temperature"] == new["calibration"]["temperature"] == old["calibration"]["temperature"]
    assert (findings["written"], findings["promises"], "thresholds" in new) == ("hs/r3", [], False)
    assert "The promise of coverage that hs/r2 makes is not carried over" in printed
    assert "label_set" not in replies(copy.round("hs/r3"), [{"text": "good"}])[0]


def test_a_calibrated_round_has_the_old_ones_gates_and_waits_for_them(copy, run):
    base = copy.round("hs/r2")
    shutil.copy(copy.root / "rows.csv", base.directory / "suite.csv")
    (base.directory / "gates.json").write_text(json.dumps({"gates": [{"file": "suite.csv", "min_score": 1}]}))
    assert "hs/r2 stays current" in run(copy, "calibrate", "hs/r2", "rows.csv")
    assert "hs/r3 fails its gates" in run(copy, "promote", "hs/r3", status=3)
    assert copy.current("hs") == base


def test_a_new_round_keeps_the_calibration_only_with_the_same_scores(copy, run, checkpoint):
    old, other = settings_of(copy.round("hs/r2")), checkpoint("bert", labels=tuple(NAMES[::-1]))
    for flags in (["--workers", 2], ["--precision", "int8-checked"], ["--engine", "torchscript"]):
        run(copy, "new-round", "hs", "--from", "r2", *flags)
        new = settings_of(copy.rounds("hs")[-1])
        assert (new["calibration"], new["thresholds"]) == (old["calibration"], old["thresholds"])
    for flags in (["--model", other], ["--precision", "int8"], ["--revision", "v2"]):
        assert "The calibration of hs/r2 does not hold" in run(copy, "new-round", "hs", "--from", "r2", *flags)
        assert not {"calibration", "thresholds"} & set(settings_of(copy.rounds("hs")[-1]))


def test_a_build_refuses_other_weights_under_the_calibration(copy, checkpoint):
    other = checkpoint("bert", labels=tuple(NAMES[::-1]))
    shutil.copy(other / "model.safetensors", copy.round("hs/r1").directory / "model")
    with pytest.raises(BuildError, match="was fitted to the weights"):
        build(copy.round("hs/r2"))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"thresholds": {NAMES[1]: 0.01}}, "the promise of precision for '<i>hate' needs the threshold"),
        ({"function_to_apply": "sigmoid"}, "does not fit this round"),
        ({"calibration": {"format": 2}}, "upgrade"),
        ({"calibration": {"temperature": 0}}, "calibration.temperature"),
        ({"max_length": 8}, "was fitted with 'max_length' as 32"),
        ({"precision": "int8"}, "was fitted with 'precision' as 'fp32'"),
        ({"window_label": "nothate"}, "was fitted with 'window_label' left out"),
    ],
)
def test_a_build_refuses_settings_that_would_break_a_promise(copy, keys, cause):
    edit(round := copy.round("hs/r2"), **keys)
    with pytest.raises((BuildError, ConfigError), match=cause):
        build(round)


def test_a_rivals_threshold_cannot_take_the_label_from_one_that_has_a_promise(made):
    settings, labels = settings_of(made.project.round("hs/r2")), Labels.match(None, NAMES)
    fitted, promised = Calibration.read(settings["calibration"]), {1: settings["thresholds"][NAMES[1]]}
    fitted.check_promises(labels, promised)
    with pytest.raises(BuildError, match="another label's can break them"):
        fitted.check_promises(labels, promised | {0: 0.01})


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        (lambda rows: rows[:100], ["--coverage", "0.99"], "About 299 distinct rows like these would do; it has 100"),
        (lambda rows: rows[:20] * 9, [], "it takes 30 distinct rows, not 20"),
        (lambda rows: [{"text": each["text"]} for each in rows], [], "has no column of labels"),
        (
            lambda rows: [each | {"label": "spam"} for each in rows[:9]] + rows[9:40],
            [],
            "9 of 40 mean nothing to the round",
        ),
        (lambda rows: [*rows[:39], rows[39] | {"label": "spam"}], [], "1 row whose label cannot be"),
        (
            lambda rows: [*rows[:39], rows[39] | {"label": "spam"}],
            ["--label-map", "spam=-", "--min-recall", "nothate=0.999"],
            "recall of 0.999",
        ),
        (list, ["--min-recall", "spam=0.9"], "recall of 'spam': the round has no such label"),
        (list, ["--min-recall", "nothate=0.9", "--min-recall", "NOTHATE=0.8"], "'nothate' has two floors"),
        (list, ["--report", "other.csv"], "is the input file"),
    ],
)
def test_a_refusal_names_its_cause_and_makes_nothing(made, copy, run, change, flags, cause):
    write_csv(copy.root / "other.csv", change(made.rows))
    before = {*copy.root.glob("tasks/*/*"), *copy.archives.iterdir()}
    assert cause in run(copy, "calibrate", "hs/r1", "other.csv", *flags, status=1)
    assert {*copy.root.glob("tasks/*/*"), *copy.archives.iterdir()} == before


@pytest.mark.parametrize("flags", ["--coverage 95", "--coverage 1", "--coverage nan", "--min-recall 0.9"])
def test_a_share_that_cannot_be_promised_is_refused(flags, capsys):
    with pytest.raises(SystemExit):
        main(["calibrate", "hs/r1", "rows.csv", *flags.split()])
    assert "0.95" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mode": "embedding"}, "takes the modes sequence_classification and nli, and other/r1 does embedding"),
        ({"function_to_apply": "none"}, "no probabilities to calibrate"),
    ],
)
def test_a_round_that_cannot_be_calibrated_is_refused(copy, run, checkpoint, keys, cause):
    add_round(copy, "other/r1", checkpoint("bert"), max_length=16, **keys)
    assert cause in run(copy, "calibrate", "other/r1", "rows.csv", status=1)
    assert len(copy.rounds("other")) == 1


def test_so_is_one_whose_handler_has_code_of_its_own(made, run, monkeypatch):
    monkeypatch.setattr("shared.evaluate.calibrate.rounds.handler_kind", lambda _: "overriding")  # asking takes seconds
    assert "has code of its own in handler.py" in run(made.project, "calibrate", "hs/r1", "rows.csv", status=1)


def test_sigmoids_get_a_line_for_each_label(project, run, checkpoint):
    names, model = ("rude", "spam", "rare"), project.root / "model"
    logits, soft = too_sure(checkpoint("bert", labels=names, problem_type="multi_label_classification"), model, TEXTS)
    truth = np.random.default_rng(0).random(soft.shape) < expit(soft - [0, 1, 99])
    rows = [
        {"text": text, **dict(zip(names, map(int, row), strict=True))} for text, row in zip(TEXTS, truth, strict=True)
    ]
    add_round(project, "tags/r1", model, max_length=32)
    printed = run(project, "calibrate", "tags", write_csv(project.root / "rows.csv", rows), "--min-recall", "spam=0.9")

    round = project.round("tags/r2")
    lines = settings_of(round)["calibration"]["lines"]
    scales, shifts = np.array([[lines[name]["scale"], lines[name]["shift"]] for name in names]).T
    for at in (0, 1):  # Platt's targets pull a little towards even odds
        plain = LogisticRegression(C=1e6).fit(logits[:, [at]], truth[:, at])
        assert [scales[at], shifts[at]] == pytest.approx([plain.coef_.item(), plain.intercept_.item()], abs=0.06)
    assert (scales[2], shifts[2]) == (1, 0)
    assert "and as many without: rare" in printed
    found = replies(round, [{"text": text} for text in TEXTS])
    np.testing.assert_allclose([each["prob"] for each in found], expit(logits * scales + shifts), atol=1e-4)
    assert 0.9 < np.array(["spam" in each["passed"] for each in found])[truth[:, 1]].mean() < 1


def test_int8_checked_decides_as_fp32_does_at_the_new_borders(project, run, checkpoint):
    names, model, premises = ("entailment", "neutral", "contradiction"), project.root / "model", TEXTS[::-1]
    logits, soft = too_sure(checkpoint("bert", labels=names), model, premises, TEXTS)
    pairs = [{"premise": first, "hypothesis": second} for first, second in zip(premises, TEXTS, strict=True)]
    rows = [pair | {"label": names[at]} for pair, at in zip(pairs, drawn(soft), strict=True)]
    add_round(project, "nli/r1", model, mode="nli", precision="int8-checked", max_length=32)
    file = write_jsonl(project.root / "rows.jsonl", rows)
    run(project, "calibrate", "nli", file, "--min-recall", "neutral=0.8", "--coverage", "0.9")

    round = project.round("nli/r2")
    fitted, found = settings_of(round)["calibration"], replies(round, pairs)
    exact = softmax(logits / fitted["temperature"], axis=1)
    threshold, border = (each["threshold"] for each in fitted["promises"])
    assert [each["label"] == "neutral" for each in found] == (exact[:, 1] >= threshold).tolist()
    for each, scores in zip(found, exact, strict=True):
        kept = {each["label"], names[scores.argmax()], *np.array(names)[scores >= border]}
        assert set(each["label_set"]) == kept
    is_exact = np.abs([each["prob"] for each in found] - exact).max(axis=1) < 1e-5
    assert is_exact[[np.abs(exact[:, 1] - threshold).argmin(), np.abs(exact - border).min(axis=1).argmin()]].all()
    assert not is_exact.all()
