"""What must neither build a round again nor cost it an archive or a lock, and errors that must name their cause."""

import json
import shutil
import zipfile
from fnmatch import fnmatch

import pytest

from shared.archive.record import Record
from shared.build import format1
from shared.build.candidate import candidate
from shared.build.freshness import why_stale
from shared.build.inputs import observe
from shared.build.rounds import build
from shared.build.sources.fetch import fetch
from shared.errors import DownloadError
from tests.build.test_onnx_sources import export
from tests.support.projects import add_round

from .test_locks import clone, digest, lock_of, stored


def test_an_archive_from_a_later_release_is_not_built_over(round, project, run):
    with zipfile.ZipFile(round.archive) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["roundserve.json"] = json.dumps(json.loads(members["roundserve.json"]) | {"format": 99})
    with zipfile.ZipFile(round.archive, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    before = stored(round)
    printed = run(project, "build", "t", status=1)
    assert "t-r1.mar" in printed and "upgrade roundserve" in printed
    assert "faulty" in run(project, "list")
    assert stored(round) == before

    round.archive.write_bytes(before[0][:1000])
    assert "t-r1.mar is unreadable" in run(project, "build", "t", "--locked")


def test_a_hold_outlasts_a_clone_that_lacks_the_archive(round, project, tmp_path, run):
    good = digest(round)
    build(add_round(project, "t/r1", "runs/january", max_length=64))
    with candidate(round, digest=good) as earlier:
        earlier.install()
    elsewhere = clone(project, tmp_path / "elsewhere")
    other = elsewhere.round("t/r1")
    assert f"held at {good[:12]}" in run(elsewhere, "build", "t", status=1)
    assert lock_of(other) == lock_of(round) and not other.archive.exists()

    add_round(elsewhere, "t/r1", "runs/january")
    run(elsewhere, "build", "t", "--locked")
    assert digest(other) == good


def test_reports_in_a_checkpoints_folder_are_no_input(round, project, model, run):
    for name in ("README.md", "eval_results.json", "train.log", "scores.csv", "scores.jsonl", "loss.png"):
        (model / name).write_text("{}")
        assert why_stale(round) is None, name
    assert "up to date" in run(project, "build", "t", "--locked")
    (model / "added_tokens.json").write_text("{}")
    assert why_stale(round) == "runs/january changed"


def test_hidden_files_are_not_the_rounds_code(round):
    (round.directory / "._handler.py").write_bytes(b"\0\5\26\7")  # from a Mac
    (round.directory / ".#handler.py").symlink_to("someone@somewhere.1234")  # while Emacs edits
    assert why_stale(round) is None


def test_settings_beside_a_graph_are_not_among_its_files(project, checkpoint, tmp_path):
    round = add_round(project, "t/r1", "model.onnx")
    shutil.copytree(export(checkpoint("bert"), tmp_path / "graph"), round.directory, dirs_exist_ok=True)
    build(round)
    assert why_stale(add_round(project, "t/r1", "model.onnx", workers=2)) is None
    assert why_stale(add_round(project, "t/r1", "model.onnx", max_length=64)) == "setup_config.json changed"


def test_a_lock_worked_out_from_the_archive_knows_the_rounds_own_settings_module(project, model):
    round = add_round(project, "t/r1", "runs/january")
    (round.directory / "settings.py").write_text("THRESHOLD = 0.5\n")
    build(round)
    assert format1.lock_of(round, round.archive, Record.load(round.archive)).code == lock_of(round)["code"]


@pytest.mark.parametrize("name", ["runs/january", "."])
def test_a_checkpoint_that_was_away_at_the_upgrade_builds_nothing_when_it_is_back(project, model, name):
    round = add_round(project, "t/r1", name, save_mode="pretrained")
    (model / "README.md").write_text("A model card")
    if name == ".":
        shutil.copytree(model, round.directory, dirs_exist_ok=True)
    build(round)
    weights = round.locate(name) / "model.safetensors"
    content = weights.read_bytes()
    weights.unlink()
    lock = format1.lock_of(round, round.archive, Record.load(round.archive))
    for restored, changed in ((content, []), (content[:-1] + b"x", [name])):
        weights.write_bytes(restored)
        assert list(observe(round, lock, {}).changes_since(lock)) == changed


def test_weights_that_left_the_hubs_cache_do_not_stop_a_built_round(project, checkpoint, publish, tmp_path):
    publish("a/model", checkpoint("bert"), 1)
    build(round := add_round(project, "t/r1", "a/model"))
    before = stored(round)
    next((tmp_path / "hub").rglob("model.safetensors")).unlink()
    build(add_round(project, "t/r1", "a/model", max_length=64))
    assert stored(round) == before
    with pytest.raises(DownloadError, match=r"no weights.*cache"):
        build(round, insist=True)


@pytest.mark.parametrize("weights", ["model.safetensors", "pytorch_model.bin"])
def test_the_weights_of_every_module_are_downloaded(project, tmp_path, monkeypatch, weights):
    listed = [f"{module}/{weights}" for module in ("0_Transformer", "2_Dense", "3_LayerNorm")]

    def download(name, *, allow_patterns, **_):
        for file in (file for file in listed if any(fnmatch(file, pattern) for pattern in allow_patterns)):
            (tmp_path / "snapshot" / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "snapshot" / file).touch()
        return tmp_path / "snapshot"

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    source = fetch("a/model", add_round(project, "t/r1", "a/model"), None)
    assert [file for file in listed if source.has(file)] == listed


def test_repacking_with_no_archive_says_so(project, run):
    add_round(project, "t/r1", "runs/january")
    assert "no round has an archive to repack" in run(project, "build", "--all", "--repack", status=1)


def test_a_forced_build_takes_no_stranger_for_a_deleted_checkpoint(round, project, model, checkpoint, publish, run):
    publish("runs/january", checkpoint("bert", seed=1), 1)
    shutil.rmtree(model)
    before = stored(round)
    assert "runs/january does not exist" in run(project, "build", "t", "--force", status=1)
    assert stored(round) == before


def test_a_folder_takes_the_place_of_a_locked_hub_model_only_by_force(project, checkpoint, publish, run):
    publish("acme/model", checkpoint("bert"), 1)
    build(add_round(project, "t/r1", "acme/model"))
    shutil.copytree(checkpoint("bert", seed=1), project.root / "acme/model")
    round = add_round(project, "t/r1", "acme/model", max_length=64)
    assert "locked to the hub" in run(project, "build", "t", status=1)
    run(project, "build", "t", "--force")
    assert len(Record.load(round.archive).models["."].revision) == 64
