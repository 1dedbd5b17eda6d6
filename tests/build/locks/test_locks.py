"""A round changes only when its own inputs do, and its lock says what those were."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from shared.archive.record import Record
from shared.build import candidate
from shared.build.freshness import why_stale
from shared.build.rounds import build
from shared.files import read_member
from shared.local.service import open_service
from shared.project.project import Project
from tests.support.checkpoints import Reference
from tests.support.projects import add_round, ask

TEXT = "The soup was cold."


def lock_of(round):
    return json.loads((round.directory / "round.lock").read_text())


def digest(round):
    return Record.load(round.archive).digest


def stored(round):
    return round.archive.read_bytes(), (round.directory / "round.lock").read_bytes()


def serves(round, source):
    return ask(open_service(round.archive), TEXT)["prob"] == pytest.approx(Reference(source).prob(TEXT), abs=1e-5)


def rows(run, project, *flags):
    return [json.loads(line) for line in run(project, "list", "--json", *flags).splitlines()]


def clone(project, root):
    """What git would carry to another machine."""
    return Project(shutil.copytree(project.root, root, ignore=lambda *_: ["archives"], copy_function=shutil.copyfile))


def test_the_lock_has_the_digest_and_the_hash_of_each_file(round, model):
    hashes = {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in model.iterdir()}
    lock = lock_of(round)
    assert (lock["format"], lock["digest"], lock["inputs"]) == (1, digest(round), {"runs/january": {"files": hashes}})


def test_what_is_not_the_rounds_own_builds_nothing(round, project, model, run):
    before, config = stored(round), round.directory / "setup_config.json"
    (project.root / "settings.py").write_text('DEFAULT_TASKS = ["t"]\n')
    config.write_text(json.dumps(json.loads(config.read_text()), indent=8, sort_keys=True))
    for change in (lambda: os.utime(model / "config.json", (1, 1)), (model / "model.safetensors").unlink):
        change()
        assert "t/r1 is up to date" in run(project, "build", "--locked")
    shutil.rmtree(model)
    assert "t/r1 is up to date" in run(project, "build", "--locked")
    assert stored(round) == before


def test_a_change_keeps_the_old_build_to_be_traced_and_gone_back_to(round, project, model, checkpoint, run):
    old = digest(round)
    shutil.copytree(checkpoint("bert", seed=1), model, dirs_exist_ok=True)
    assert why_stale(round) == "runs/january changed"
    printed = run(project, "build", "t")
    new = digest(round)
    assert old[:12] in printed and new[:12] in printed and lock_of(round)["digest"] == new != old
    assert [(row["digest"], row["state"]) for row in rows(run, project, "--replaced")] == [
        (new, "built"),
        (old, "replaced"),
    ]

    with candidate.candidate(round, digest=old[:12]) as earlier:
        earlier.install()
    assert f"held at {old[:12]}" in run(project, "build", "t", "--locked")
    assert serves(round, checkpoint("bert"))
    settings = (round.directory / "setup_config.json").read_text()
    (round.directory / "setup_config.json").write_text(json.dumps(json.loads(settings) | {"precision": "int8"}))
    assert [row["precision"] for row in rows(run, project)] == ["fp32"]
    (round.directory / "setup_config.json").write_text(settings)
    assert [(row["digest"], row["state"]) for row in rows(run, project, "--replaced")] == [
        (old, "held"),
        (new, "replaced"),
    ]
    run(project, "build", "t", "--force")
    assert [row["state"] for row in rows(run, project)] == ["built"]
    assert digest(round) == new


def test_an_older_checkout_of_the_round_gets_its_archive_back_without_a_checkpoint(round, project, model, run):
    files, before = {path: path.read_bytes() for path in round.directory.iterdir()}, stored(round)
    build(add_round(project, "t/r1", "runs/january", max_length=64))
    shutil.rmtree(model)
    for path, content in files.items():
        path.write_bytes(content)
    run(project, "build", "t", "--locked")
    assert stored(round) == before


def test_another_machine_builds_the_locked_commits_until_forced(project, checkpoint, publish, tmp_path, run):
    (project.root / "documents.jsonl").write_text('{"text": "Pebble"}\n')
    tags = ("O", "B-PER", "I-PER")
    kinds = {"a/names": ("bert", "token", tags), "a/near": ("bert", "hidden"), "a/read": ("bert", "sequence", ("s",))}
    commits = {name: publish(name, checkpoint(*kind), at) for at, (name, kind) in enumerate(kinds.items())}
    round = add_round(project, "t/r1", "a/names", mode="entity_linking", retriever="a/near", reader="a/read")
    build(round)
    pins = lock_of(round)["inputs"]
    assert {name: pins[name]["commit"] for name in kinds} == commits
    assert list(pins["documents.jsonl"]["files"]) == ["documents.jsonl"]

    newer = {name: publish(name, checkpoint(*kind, seed=1), at) for at, (name, kind) in enumerate(kinds.items(), 5)}
    other = clone(project, tmp_path / "elsewhere").round("t/r1")
    run(Project(other.root), "build", "t", "--locked")
    assert (digest(other), lock_of(other)) == (digest(round), lock_of(round))

    run(Project(other.root), "build", "t", "--force")
    assert {name: lock_of(other)["inputs"][name]["commit"] for name in kinds} == newer
    shutil.copy(other.directory / "round.lock", round.directory)
    assert why_stale(round) == "a/names changed"
    build(round)
    assert digest(round) == digest(other)


def test_a_changed_setting_keeps_the_commit_unless_it_is_the_revision(project, checkpoint, publish):
    first, second = checkpoint("bert"), checkpoint("bert", seed=1)
    publish("a/model", first, 1)
    build(add_round(project, "t/r1", "a/model"))
    publish("a/model", second, 2)
    build(round := add_round(project, "t/r1", "a/model", max_length=64))
    assert serves(round, first)
    build(add_round(project, "t/r1", "a/model", revision="main"))
    assert serves(round, second)


def test_locked_names_each_difference_and_changes_nothing(round, project, model, run):
    before, weights = stored(round), model / "model.safetensors"
    times = weights.stat()
    weights.write_bytes(weights.read_bytes()[:-1] + b"x")
    os.utime(weights, ns=(times.st_atime_ns, times.st_mtime_ns))
    add_round(project, "t/r1", "runs/january", "# another handler", max_length=64)
    for command in ("build", "serve"):
        printed = run(project, command, "t", "--locked", *["--port", 23456] * (command == "serve"), status=1)
        assert (
            "setup_config.json (max_length); the round's code (handler.py); runs/january (model.safetensors)" in printed
        )
    assert stored(round) == before
    (round.directory / "round.lock").unlink()
    assert "has no round.lock" in run(project, "build", "t", "--locked", status=1)


def test_another_digest_from_the_same_inputs_fails_if_locked_and_else_leaves_the_lock(round, project, run):
    lock = lock_of(round) | {"digest": "0" * 64, "libraries": {"onnx": "0.1"}}
    (round.directory / "round.lock").write_text(json.dumps(lock))
    round.archive.unlink()
    assert "has 000000000000. The lock was made with onnx 0.1" in run(project, "build", "t", "--locked", status=1)
    assert not round.archive.exists()
    assert "Warning: the digest here is" in run(project, "build", "t")
    assert (lock_of(round), rows(run, project)[0]["state"]) == (lock, "unlike its lock")


def test_a_changed_round_without_its_checkpoint_still_answers(round, project, model, run, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("the hub was asked"))
    before = stored(round)
    shutil.rmtree(model)
    add_round(project, "t/r1", "runs/january", max_length=64)
    (project.root / "texts.txt").write_text(TEXT)
    assert "stays as it was built" in run(project, "score", "t", "texts.txt")
    assert "runs/january does not exist" in run(project, "build", "t", status=1)
    assert stored(round) == before


def test_workers_and_limits_reach_the_archive_with_no_checkpoint_and_the_same_digest(round, project, model, run):
    lock = lock_of(round)
    shutil.rmtree(model)
    add_round(project, "t/r1", "runs/january", workers=3, limits={"characters": 5})
    assert "Building" not in run(project, "build", "t", "--locked")
    assert (digest(round), lock_of(round)) == (lock["digest"], lock)
    assert b"minWorkers: 3" in read_member(round.archive, "model-config.yaml")
    assert "send at most 5" in ask(open_service(round.archive), TEXT, 413)["message"]


def test_a_checkpoint_may_be_the_rounds_own_folder(project, checkpoint):
    round = add_round(project, "t/r1", ".")
    shutil.copytree(checkpoint("bert"), round.directory, dirs_exist_ok=True)
    build(round)
    assert why_stale(add_round(project, "t/r1", ".", workers=2)) is None


def test_a_new_round_does_not_inherit_the_lock(round, project, run):
    run(project, "new-round", "t")
    assert not (project.round("t/r2").directory / "round.lock").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{\n  "format": 1,\n<<<<<<< HEAD\n  "digest": "0"', "round.lock has a merge conflict at line 3"),
        ('{"format": 1,', "round.lock is not valid JSON"),
        ('{"format": 2}', "upgrade"),
    ],
)
def test_a_faulty_lock_is_named(round, project, run, content, cause):
    (round.directory / "round.lock").write_text(content)
    printed = run(project, "build", "t", status=1)
    assert "round.lock" in printed and cause in printed


@pytest.mark.fault
@pytest.mark.parametrize("renames", [0, 1, 2])
def test_a_stop_between_any_two_renames_leaves_the_earlier_archive_and_a_whole_lock(
    round, project, monkeypatch, renames
):
    before, rename, done = round.archive.read_bytes(), Path.replace, []

    def stop_at_last(path, target):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(target)
        return rename(path, target)

    add_round(project, "t/r1", "runs/january", max_length=64)
    with candidate.candidate(round) as found, monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", stop_at_last)
        found.install()
    assert round.archive.read_bytes() == before
    build(round, locked=renames > 0)
    assert lock_of(round)["digest"] == digest(round)
    assert [path.read_bytes() for path in round.replaced_builds()] == [before]
