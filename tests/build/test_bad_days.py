"""Ill-typed checkpoints, damaged archives and writes that fail: each is one line that says what to do."""

import errno
import json
import os
import resource
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from shared.archive.unpacking import unpack
from shared.build.rounds import build
from shared.build.sources.checkpoint import Checkpoint
from shared.build.sources.fetch import fetch
from shared.errors import ArchiveError
from shared.models.spec import Head
from tests.support.projects import add_round, ask, open_round
from tests.support.servers import environment


@pytest.fixture(scope="module")
def built(module_project, checkpoint):
    build(round := add_round(module_project, "t/r1", checkpoint("bert")))
    (module_project.root / "texts.txt").write_text("a good day\n" * 50)
    return round


@pytest.fixture
def copied(built, project):
    shutil.copytree(built.root, project.root, dirs_exist_ok=True)
    return project.round(built.name)


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("config.json", "architectures", 5),
        ("config.json", "id2label", ["bad", "good"]),
        ("config.json", "id2label", {"bad": 0}),
        ("config.json", "num_labels", "2"),
        ("config.json", "num_labels", 10**7 + 1),
        ("config.json", "max_position_embeddings", "512"),
        ("config.json", "auto_map", ["AutoModel"]),
        ("tokenizer_config.json", "model_max_length", "long"),
        ("tokenizer_config.json", "do_lower_case", "false"),
        ("sentence_bert_config.json", "max_seq_length", "128"),
        ("config_sentence_transformers.json", "prompts", ["query: "]),
        ("2_Dense/config.json", "activation_function", 1),
        ("adapter_config.json", "auto_mapping", "Bert"),
        ("trainer_state.json", "best_model_checkpoint", 90),
    ],
)
def test_an_ill_typed_value_is_named_with_its_file(project, run, checkpoint, file, key, value):
    path = shutil.copytree(checkpoint("bert"), project.root / "model") / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | {key: value}))
    assert f"{key!r} in {path} must be" in run(project, "new-round", "t", "--model", "model", status=1)
    add_round(project, "t/r1", path.parent if "/" not in file else path.parent.parent)
    assert f"{key!r} in {path} must be" in run(project, "build", "t/r1", status=1)


def changed(source, project, file, **values):
    path = shutil.copytree(source, project.root / "model") / file
    path.write_text(json.dumps(json.loads(path.read_text()) | values))
    return add_round(project, "t/r1", path.parent)


def test_a_value_that_fails_only_when_the_model_runs_is_one_line(project, run, checkpoint):
    changed(checkpoint("roberta"), project, "config.json", pad_token_id=None)
    assert "check its config.json" in run(project, "build", "t/r1", status=1).splitlines()[-1]


def test_a_tokenizer_may_state_no_limit(project, checkpoint):
    round = changed(checkpoint("bert"), project, "tokenizer_config.json", model_max_length=float("inf"))
    assert Checkpoint(fetch("model", round, None), Head.SEQUENCE, None).default_length() == 512


@pytest.mark.parametrize("names", [(False, True), (0.0, 1.0), (0, 1)])
def test_labels_that_were_saved_as_a_columns_values_are_taken(project, run, checkpoint, names):
    path = shutil.copytree(checkpoint("bert"), project.root / "model") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"id2label": dict(enumerate(names))}))
    run(project, "new-round", "t", "--model", "model", "--rename", f"{names[1]}=Violating")
    assert project.round("t/r1").config().get("labels") == [str(names[0]), "Violating"]


def test_any_changed_byte_of_the_zips_own_is_harmless_or_says_how_to_mend_it(built, tmp_path):
    content, damaged = built.archive.read_bytes(), tmp_path / "t-r1.mar"
    with zipfile.ZipFile(built.archive) as archive:
        headers = [archive.getinfo(name).header_offset for name in ("roundserve.json", "model.onnx")]
        starts = [*headers, content.rindex(b"roundserve.json") - 46, archive.start_dir]
    places = [*(start + at for start in starts for at in range(0, 50, 2)), *range(len(content) - 22, len(content))]
    refusals = []
    for place in places:
        damaged.write_bytes(content[:place] + bytes([content[place] ^ 0x81]) + content[place + 1 :])
        try:
            unpack(damaged, tmp_path / "out")
        except ArchiveError as error:
            refusals.append(str(error))
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
    assert len(refusals) > 20
    assert [each for each in refusals if "copy it again, or delete it" not in each] == []


def test_following_that_advice_gives_the_same_round(copied, project, run):
    digest, content = ask(open_round(copied), "tea")["model"], bytearray(copied.archive.read_bytes())
    with zipfile.ZipFile(copied.archive) as archive:
        content[archive.getinfo("model.onnx").header_offset + 5000] ^= 1
    copied.archive.write_bytes(content)
    assert "delete it and run `roundserve build t/r1`" in run(project, "score", "t", "texts.txt", status=1)
    copied.archive.unlink()
    run(project, "build", "t/r1")
    assert ask(open_round(copied), "tea")["model"] == digest


@pytest.mark.fault
@pytest.mark.parametrize(
    ("words", "limit", "named"),
    [
        (["build", "t/r1", "--force"], 20_000, "t-r1.mar"),
        (["score", "t", "texts.txt"], 20_000, "rs-"),
        (["keys", "rotate"], 10, "secrets."),
    ],
)
def test_a_write_that_fails_is_one_line_with_the_file_and_the_cause(copied, words, limit, named):
    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    options = {"cwd": copied.root, "env": environment(PYTHONDONTWRITEBYTECODE="1"), "preexec_fn": limited}
    done = subprocess.run([sys.executable, "-m", "shared", *words], capture_output=True, text=True, **options)
    last = done.stderr.splitlines()[-1]
    assert (done.returncode, named in last, last.endswith(": File too large")) == (1, True, True), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("words", [["score", "t", "texts.txt"], ["list"]])
def test_standard_output_is_named_when_it_cannot_be_written(copied, project, run, monkeypatch, words):
    with Path("/dev/full").open("w") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        assert run(project, *words, status=1).endswith("roundserve: standard output: No space left on device\n")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["new-round", "t"], "tasks/t/r2"),
        (["init", "fresh"], "fresh/settings.py"),
        (["export", "t", "--for", "container", "--out", "image"], "image"),
    ],
)
def test_a_copy_that_fails_is_named_and_leaves_no_half_of_it(copied, project, run, monkeypatch, words, named):
    def copy_half(source, target, **_):
        Path(target).write_text("half")
        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG))

    monkeypatch.setattr(shutil, "copyfile", copy_half)
    assert run(project, *words, status=1).endswith(f"{named}: File too large\n")
    assert not any(path.is_file() for path in (project.root / named, *(project.root / named).rglob("*")))


@pytest.mark.skipif(os.geteuid() != 0 and os.environ.get("CI") != "true", reason="needs root, to mount read-only")
def test_an_up_to_date_round_is_scored_from_read_only_archives(copied):
    (copied.archive.parent / "config.properties").unlink(missing_ok=True)
    script = 'mount --bind -o ro archives archives && "$0" -m shared score t texts.txt'
    command = ["unshare", "--mount", "sh", "-c", script, sys.executable]
    done = subprocess.run(command, cwd=copied.root, env=environment(), capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("a good day")) == (0, 50), done.stderr
