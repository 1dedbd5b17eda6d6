"""`new-round --rename`, `--normalize-text`, and where a checkpoint's path points."""

import json

import pytest

from shared.archive.record import Record
from shared.build.rounds import build
from tests.support.checkpoints import Reference
from tests.support.projects import add_round, ask, open_round

from .test_new_round import saved, settings

OWN = ["NEGATIVE", "POSITIVE"]
RENAME = ("--rename", "negative=Violating,POSITIVE=OK")


def test_a_round_answers_in_its_own_names_and_the_digest_covers_normalizing(project, run, checkpoint):
    source = checkpoint("bert")
    run(project, "new-round", "mod", "--model", source, *RENAME, "--labels", "OK,Violating")
    reply = ask(open_round(project.round("mod/r1")), {"text": "The soup was cold."})
    assert reply["labels"] == ["OK", "Violating"]
    assert reply["prob"] == pytest.approx(Reference(source).prob("The soup was cold.")[::-1], abs=1e-5)

    run(project, "new-round", "mod", "--normalize-text", "--rename", "OK=Fine")
    build(round := project.round("mod/r2"))
    record = Record.load(round.archive)
    assert (record.interface.labels, "look_alikes.json" in record.files) == (["Fine", "Violating"], True)
    run(project, "new-round", "mod", "--no-normalize-text")
    assert settings(project, "mod/r3")["normalize_text"] is False


def test_kinds_of_entity_are_renamed(project, run, checkpoint):
    source = checkpoint("bert", "token", ("O", "B-PER", "I-PER"))
    run(project, "new-round", "ner", "--model", source, "--rename", "PER=Person")
    entities = ask(open_round(project.round("ner/r1")), {"text": "Pebble is in the Blue Shed."})["entities"]
    assert {each["label"] for each in entities} == {"Person"}


def test_every_setting_that_names_a_label_follows_even_a_swap(project, run):
    def naming(bad, good):
        promise = {"kind": "recall", "label": bad, "least": 0.9, "threshold": 0.3}
        fitted = {"temperature": 2, "promises": [promise], "thresholds": {bad: 0.3}, "settings": {"window_label": bad}}
        keys = {"labels": [good, bad], "thresholds": {bad: 0.3}, "window_label": bad, "harmless_labels": [good]}
        return keys | {"attributes": {"TOXICITY": bad}, "calibration": fitted}

    add_round(project, "mod/r1", saved(project.root / "model", labels=OWN), **naming("negative", "positive"))
    run(project, "new-round", "mod", *RENAME)
    assert settings(project, "mod/r2").items() >= naming("Violating", "OK").items()
    run(project, "new-round", "mod", "--rename", "Violating=OK,OK=Violating")
    swapped = naming("OK", "Violating") | {"rename": {"NEGATIVE": "OK", "POSITIVE": "Violating"}}
    assert settings(project, "mod/r3").items() >= swapped.items()
    assert "does not hold for texts that are read otherwise" in run(project, "new-round", "mod", "--normalize-text")


def test_other_names_flag_the_same_texts_and_gates_are_pointed_out(project, run):
    run(project, "new-round", "mod", "--model", saved(project.root / "model", labels=["nothate", "hate"]))
    (project.round("mod/r1").directory / "gates.json").write_text("{}")
    said = run(project, "new-round", "mod", "--rename", "nothate=Compliant,hate=Non-compliant")
    assert settings(project, "mod/r2")["harmless_labels"] == ["Compliant"]
    assert '"label_map": {"nothate": "Compliant", "hate": "Non-compliant"}' in said


@pytest.mark.parametrize(
    ("labels", "rename"),
    [(OWN[::-1], {"NEGATIVE": "Violating", "POSITIVE": "OK"}), (["ok", "violating"], None), (None, None)],
)
def test_the_names_outlive_the_checkpoint(project, run, labels, rename):
    run(project, "new-round", "mod", "--model", saved(project.root / "first", labels=OWN), *RENAME)
    run(project, "new-round", "mod", "--model", saved(project.root / "second", labels=labels))
    found = settings(project, "mod/r2")
    assert (found["labels"], found.get("rename")) == (["Violating", "OK"], rename)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--labels", "Violating,OK"], "--rename NEGATIVE=Violating,POSITIVE=OK"),
        (["--rename", "BAD=Violating"], "the labels are NEGATIVE, POSITIVE"),
        (["--rename", "NEGATIVE=positive"], "each needs a name of its own"),
        (["--rename", "NEGATIVE=x", "--mode", "embedding"], "the mode embedding has none"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing(project, run, words, cause):
    assert cause in run(project, "new-round", "mod", "--model", saved(project.root / "m", labels=OWN), *words, status=1)
    assert not project.rounds()


def test_a_relative_path_stays_relative(project, run, tmp_path):
    outside = saved(tmp_path / "runs/january", labels=OWN)
    (project.root / "disk").symlink_to(outside.parent)
    for number, typed in enumerate(["../runs/january", "./disk/january", str(outside)], 1):
        run(project, "new-round", "mod", "--model", typed)
        round = project.round(f"mod/r{number}")
        assert json.loads((round.directory / "setup_config.json").read_text())["model_name"] == typed
        assert round.locate(typed).samefile(outside)
