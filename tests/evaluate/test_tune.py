"""`roundserve tune` on tiny models, in real workers. No speed is asserted: where one decides, it is made up."""

import itertools
import json
import shutil
import signal
import subprocess
import tempfile
from dataclasses import replace

import numpy as np
import psutil
import pytest

from shared.build import builder
from shared.build.rounds import build
from shared.cli._main import main
from shared.evaluate.tune import tuning, variants
from shared.evaluate.tune.speed import Figure, Speed
from shared.project.address import Address
from shared.project.lock import Lock, Pin
from tests.support.checkpoints import Reference
from tests.support.projects import HANDLER, add_round, ask, open_round
from tests.support.servers import COMMAND, environment

from .conftest import TEXTS, write_jsonl

pytestmark = pytest.mark.server

QUICK = ("--engines", "onnx", "--precisions", "int8", "--workers", "1", "--seconds", "0.05")
FP32 = (*QUICK, "--precisions", "fp32")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def texts(tmp_path):
    return write_jsonl(tmp_path / "texts.jsonl", [{"text": text, "id": at} for at, text in enumerate(TEXTS)])


@pytest.fixture
def tune(project, monkeypatch, capfd):
    """The report as a value, and standard error."""

    def run(*words):
        monkeypatch.chdir(project.root)
        capfd.readouterr()
        status = main(["tune", *map(str, words), "--json"])
        out, err = capfd.readouterr()
        assert status == 0, err
        return json.loads(out), err

    return run


@pytest.fixture
def each_faster(monkeypatch):
    """Each setup is twice as fast as the one before."""
    rates = (100 * 2**power for power in itertools.count())

    async def measure(*_):
        return Speed(Figure(1, 0), Figure(next(rates), 0))

    monkeypatch.setattr(tuning, "measure", measure)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def left_in(folder):
    return [path.name for path in folder.iterdir() if not path.name.startswith("torchinductor")]


def setups(rows):
    return [(each["engine"], each["precision"], each["workers"]) for each in rows]


def test_agreement_is_that_of_the_built_round_with_transformers(project, tune, checkpoint, texts, scratch):
    model = checkpoint("bert", seed=6)
    exact = np.array([Reference(model).prob(text) for text in TEXTS])
    # Each text is its own witness: a threshold between its two scores is a decision that rounding changes.
    service = open_round(add_round(project, "rounded/r1", model, precision="int8", min_agreement=0))
    rounded = np.array([ask(service, {"text": text})["prob"] for text in TEXTS])
    furthest = np.abs(exact - rounded)[:, 1].argmax()
    threshold = float(exact[furthest, 1] + rounded[furthest, 1]) / 2
    same = (exact[:, 1] >= threshold) == (rounded[:, 1] >= threshold)
    assert 0 < same.mean() < 1

    build(add_round(project, "sentiment/r1", model, min_agreement=0, thresholds={"positive": threshold}))
    before, children = contents(project.root), psutil.Process().children()
    report, _ = tune("sentiment/r1", texts, *QUICK, "--workers", "1,2", "--min-agreement", "100%")
    assert setups(report["measured"]) == [("onnx", each, count) for each in ("fp32", "int8") for count in (1, 2)]
    assert [each["agreement"] for each in report["measured"]] == [1, 1, same.mean(), same.mean()]
    drifts = np.abs(exact - rounded).max(axis=1)
    assert report["measured"][2]["mean_drift"] == pytest.approx(drifts.mean(), abs=1e-5)
    assert report["measured"][2]["most_drift"] == pytest.approx(drifts.max(), abs=1e-5)
    assert (report["rows"], report["recommended"]["precision"], report["written"]) == (len(TEXTS), "fp32", None)
    assert all(each["worker_bytes"] > 10**7 for each in report["measured"])
    assert (contents(project.root), left_in(scratch), psutil.Process().children()) == (before, [], children)


def test_embeddings_agree_by_cosine(project, tune, checkpoint, texts):
    model, keys = checkpoint("bert", "hidden"), {"mode": "embedding", "min_agreement": 0}
    service = open_round(add_round(project, "embed/r1", model, precision="int8", **keys))
    rounded = np.array(ask(service, {"sentences": TEXTS})["sentence_embeddings"])
    reference = Reference(model, "hidden")
    exact = np.array([reference.model(**reference.encode(text))[0][0].mean(0).tolist() for text in TEXTS])
    cosines = (exact * rounded).sum(1) / np.linalg.norm(exact, axis=1) / np.linalg.norm(rounded, axis=1)
    _, found = tune("embed/r1", texts, *QUICK)[0]["measured"]
    assert found["agreement"] == np.mean(cosines >= 0.99)
    assert found["mean_drift"] == pytest.approx(1 - cosines.mean(), rel=0.02)


def test_a_reranker_is_asked_what_score_asks_it(project, tune, checkpoint, tmp_path):
    model = checkpoint(labels=("score",))
    rows = [{"query": f"{TEXTS[at]} {at}", "documents": TEXTS[at + 1 : at + 4]} for at in range(10, 30)]
    keys = {"mode": "rerank", "min_agreement": 0, "sample_file": str(write_jsonl(tmp_path / "own.jsonl", rows[:8]))}
    service = open_round(add_round(project, "rerank/r1", model, precision="int8", **keys))
    reference = Reference(model)
    drifts = [
        max(
            abs(reference.logits(row["query"], row["documents"][each["index"]]).sigmoid().item() - each["score"])
            for each in ask(service, row)["results"]
        )
        for row in rows[8:]
    ]

    contrasts = [{"query": row["query"], "pos": row["documents"][0], "neg": row["documents"][1:]} for row in rows[8:]]
    report, _ = tune("rerank/r1", write_jsonl(tmp_path / "contrasts.jsonl", contrasts), *QUICK)
    assert report["measured"][1]["mean_drift"] == pytest.approx(np.mean(drifts), abs=1e-6)

    listed = write_jsonl(tmp_path / "listed.jsonl", [*rows, {"query": "Who?", "documents": "no list"}])
    report, said = tune("rerank/r1", listed, *FP32)
    assert report["rows"] == len(drifts)
    assert "8 rows: rerank/r1 fits its rounding to them" in said and "must hold a JSON list" in said


@pytest.mark.parametrize("name", ["qa/r1", "entities/r1"])
def test_other_modes(roundserve, tmp_path, name):
    rows = [{"text": text, "question": "Who?", "context": text} for text in TEXTS[:8]]
    shown = roundserve("tune", name, write_jsonl(tmp_path / "rows.jsonl", rows), *FP32, "--write").out
    assert shown.splitlines()[1].split()[:4] == ["*", "onnx", "fp32", "1"]
    assert "on 8 rows" in shown and f"{name} is set up so already, so no round was made" in shown


def test_what_cannot_be_built_is_a_row_with_its_reason(project, tune, checkpoint, texts, monkeypatch):
    add_round(project, "embed/r1", checkpoint("bert", "hidden"), mode="embedding", min_agreement=1)
    monkeypatch.setattr(variants, "find_spec", lambda name: name != "ctranslate2")
    monkeypatch.setattr(variants.cpus, "has_bf16", lambda: False)
    flags = ("--engines", "onnx,ctranslate2", "--precisions", "int8,bf16")
    report, _ = tune("embed/r1", texts, *QUICK, *flags)
    reasons = {(each["engine"], each["precision"]): each["reason"] for each in report["skipped"]}
    assert setups(report["measured"]) == [("onnx", "fp32", 1)]
    assert reasons["ctranslate2", "fp32"] == "ctranslate2 is not installed"
    assert reasons["onnx", "bf16"] == "this CPU has no bf16 instructions"
    assert "below 'min_agreement'" in reasons["onnx", "int8"]


def test_rows_that_calibrate_the_round_or_that_it_refuses_are_left_out(project, tune, checkpoint):
    rows = [{"text": f"tea {at}"} for at in range(10)]
    round = add_round(project, "sentiment/r1", checkpoint(), sample_file="own.jsonl", limits={"characters": 100})
    write_jsonl(round.directory / "own.jsonl", rows[:4])
    file = write_jsonl(project.root / "rows.jsonl", [*rows, {"text": " "}, {"text": "tea " * 30}])
    report, said = tune("sentiment/r1", file, *FP32)
    assert report["rows"] == 6
    assert "4 rows: sentiment/r1 fits its rounding to them" in said
    assert "1 row with no text" in said and "1 row that the round refuses" in said


def test_write_makes_the_winner_from_the_locked_commit(project, run, checkpoint, texts, each_faster, monkeypatch):
    asked, fetch, commit = [], builder.fetch, "c0ffee" * 6

    def from_the_hub(name, round, revision):
        asked.append(revision)
        return replace(fetch(str(checkpoint()), round, None), commit=revision)

    monkeypatch.setattr(builder, "fetch", from_the_hub)
    first = add_round(project, "sentiment/r1", "someone/model", min_agreement=0, max_length=32)
    Lock(digest="0", settings={}, code={}, inputs={"someone/model": Pin(commit)}, libraries={}).save(first.directory)
    add_round(project, "sentiment/r2", "someone/other")
    before = contents(first.directory)
    monkeypatch.setattr(Address, "running", lambda project: ["a server"])

    shown = run(project, "tune", "sentiment/r1", texts, *QUICK, "--workers", "1,2", "--min-agreement", "0", "--write")
    assert "Recommended: onnx int8 with 2 workers: 8.00 times the throughput of onnx fp32 with 1 worker" in shown
    assert "differs from its round.lock in setup_config.json" in shown
    assert (asked, contents(first.directory)) == ([commit, commit], before)
    changes = {"my_round_id": 3, "precision": "int8", "workers": 2, "revision": commit}
    assert project.round("sentiment/r3").config() == replace(first.config(), **changes)
    assert project.current("sentiment").name == "sentiment/r2" and "sentiment/r2 stays current" in shown


def test_a_calibrated_round_is_held_to_fp32_and_to_no_other_rounding(project, run, checkpoint, texts, each_faster):
    fitted = {"temperature": 2, "settings": {"precision": "int8", "save_mode": "onnx", "max_length": 32}}
    keys = {"precision": "int8", "min_agreement": 0, "max_length": 32}
    add_round(project, "sentiment/r1", checkpoint(), calibration=fitted, **keys)
    flags = ("--engines", "onnx", "--workers", "1", "--seconds", "0.05", "--min-agreement", "0", "--write")
    shown = run(project, "tune", "sentiment/r1", texts, *flags)
    assert "onnx int8-checked: skipped: the calibration of sentiment/r1 would not hold" in shown
    assert [line[2:].split()[1] for line in shown.splitlines()[1:3]] == ["fp32", "int8"]
    assert "Recommended: onnx int8 with 1 worker" in shown and "is set up so already" in shown


def test_the_command_that_it_suggests_makes_the_winner(project, run, checkpoint, texts, each_faster):
    round = add_round(project, "sentiment/r1", "weights")
    shutil.copytree(checkpoint(), round.directory / "weights")
    shown = run(project, "tune", "sentiment", texts, *FP32, "--workers", "1,2")
    assert project.rounds() == [round]
    run(project, *shown.partition("To make that round: roundserve ")[2].splitlines()[0].split())
    assert project.round("sentiment/r2").config().workers == 2


@pytest.mark.parametrize(
    ("number", "moment"), [(signal.SIGINT, "Exporting"), (signal.SIGINT, "Measuring"), (signal.SIGTERM, "Measuring")]
)
def test_an_interruption_leaves_nothing(project, checkpoint, texts, scratch, number, moment):
    add_round(project, "sentiment/r1", checkpoint())
    before = contents(project.root)
    command = [*COMMAND, "tune", "sentiment/r1", texts, *FP32, "--seconds", "600", "--write"]
    options = {"cwd": project.root, "env": environment(TMPDIR=str(scratch)), "stderr": subprocess.PIPE, "text": True}
    # A shell has its background jobs ignore SIGINT.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL), **options) as process:
        try:
            assert any(line.startswith(moment) for line in process.stderr)
            while moment == "Measuring" and not list(scratch.glob("*/*/model.onnx")) and process.poll() is None:
                psutil.wait_procs(psutil.Process(process.pid).children(), timeout=0.05)  # until a worker has unpacked
            children = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(number)
            assert (process.stderr.read().count("Traceback"), process.wait()) == (0, 130)
        finally:
            process.kill()
    assert children and not psutil.wait_procs(children, timeout=30)[1]
    assert (contents(project.root), left_in(scratch)) == (before, [])


@pytest.mark.parametrize(
    ("flag", "value", "expected"),
    [
        ("--engines", "onnx,tvm", "there is no 'tvm'; choose from onnx"),
        ("--precisions", "", "there is no ''; choose from fp32"),
        ("--workers", "1,0", "whole number from 1 to 1024, not '0'"),
        ("--clients", "many", "whole number"),
        ("--seconds", "nan", "seconds above 0"),
        ("--min-agreement", "99", "a share from 0 to 1"),
    ],
)
def test_a_bad_flag_is_named(capsys, flag, value, expected):
    with pytest.raises(SystemExit):
        main(["tune", "sentiment", "texts.csv", flag, value])
    assert flag in (said := capsys.readouterr().err.splitlines()[-1]) and expected in said


def test_what_cannot_be_tuned_is_refused_with_its_cause(project, run, checkpoint, texts):
    add_round(project, "plain/r1", checkpoint(), sample_file=str(texts))
    add_round(project, "lost/r1", "./gone")
    add_round(project, "typo/r1", checkpoint(), tresholds=0.5)
    add_round(project, "own/r1", checkpoint(), HANDLER + "\n    def postprocess(self, data):\n        return data\n")
    blank = write_jsonl(project.root / "blank.jsonl", [{"text": ""}])
    cases = {
        ("plain", texts): "no texts to tune on: plain/r1 fits its rounding to them (its 'sample_file')",
        ("plain", blank): "has no row with a text",
        ("plain", "absent.csv"): "cannot read absent.csv",
        ("plain/r2", texts): "has no round 'r2'",
        ("lost", texts, "--engines", "pretrained", "--precisions", "int8"): "int8 needs onnx or ctranslate2",
        ("lost", texts): "lost/r1 cannot be tuned. With onnx fp32: the checkpoint ./gone does not exist",
        ("typo", texts): "unknown key 'tresholds'",
        ("own", texts): "only TorchServe runs",
    }
    for words, expected in cases.items():
        assert expected in run(project, "tune", *words, "--write", status=1).splitlines()[-1]
    assert len(project.rounds()) == 4
