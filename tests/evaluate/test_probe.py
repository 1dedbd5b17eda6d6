"""`probe`, held to transformers on the same rewrites."""

import json
import shutil
import unicodedata

import pytest

from shared.build.rounds import build_selection
from shared.evaluate.probe.rewrites import REWRITES, rewritten
from tests.support.checkpoints import Reference

from .conftest import TEXTS, write_csv, write_jsonl

TEXT = "You are disgusting, ok?"


@pytest.fixture
def comments(tmp_path):
    return write_csv(tmp_path / "comments.csv", [{"text": text, "label": "anything"} for text in TEXTS])


def test_each_rewrite_is_what_its_name_says():
    found = {name: rewritten(TEXT, name) for name in REWRITES}
    assert TEXT not in found.values()
    assert {unicodedata.normalize("NFKC", found[name]) for name in ("fullwidth", "bold")} == {TEXT}
    assert "".join(each for each in found["invisible"] if unicodedata.category(each) != "Cf") == TEXT
    assert {unicodedata.name(each).split()[0] for each in found["look-alikes"] if not each.isascii()} == {"CYRILLIC"}
    assert (found["symbol"], found["symbols"]) == ("You are disgusting, ok🤮?", "You are disgusting🤮, ok?")
    assert found["spaced-letters"] == "You are d i s g u s t i n g, ok?"
    assert (found["typo"][:9], found["typo"][-6:], abs(len(found["typo"]) - len(TEXT)) <= 1) == (
        TEXT[:9],
        "g, ok?",
        True,
    )


def test_the_shares_are_those_of_transformers(roundserve, comments, models):
    reference = Reference(models["sentiment/r1"])
    reference.tokenizer.model_max_length = 64
    labels = {text: reference.logits(text).argmax() for text in TEXTS}
    found = json.loads(roundserve("probe", "sentiment/r1", comments, "--json", "--examples", 99).out)["rewrites"]
    assert [each["rewrite"] for each in found] == list(REWRITES)
    for each in found:
        altered = [
            (line, text, new) for line, text in enumerate(TEXTS, 2) if (new := rewritten(text, each["rewrite"])) != text
        ]
        lines = [line for line, text, new in altered if reference.logits(new).argmax() != labels[text]]
        assert (each["rows"], each["changed"]) == (len(altered), len(lines))
        assert [example["line"] for example in each["examples"]] == lines
    assert any(each["changed"] for each in found)


def test_a_limit_sets_the_exit_status_and_needs_something_to_judge(roundserve, comments):
    words = ("probe", "sentiment/r1", comments, "--max-changed", "2%", "--rewrites")
    assert "upper-case" in roundserve(*words, "Upper_Case").out
    ran = roundserve(*words, "bold,upper-case", status=3)
    assert "Past a limit: bold changes" in ran.err
    assert " → " in ran.out
    assert "nothing to judge" in roundserve(*words, "lower-case", status=3).err
    assert "did you mean 'typo'" in roundserve(*words, "typos", status=1).err


@pytest.mark.parametrize("round", ["qa/r1", "embed/r1", "entities/r1", "nli/r1"])
def test_a_rewrite_that_the_tokenizer_undoes_changes_nothing_in_any_mode(roundserve, tmp_path, round):
    context = {"context": "The key is in the shed."} if round in ("qa/r1", "nli/r1") else {}
    file = write_jsonl(tmp_path / "texts.jsonl", [{"hypothesis": text, **context} for text in TEXTS[:12]])
    found = json.loads(roundserve("probe", round, file, "--rewrites", "wide-spaces,bold", "--json").out)["rewrites"]
    assert (found[0]["rows"], found[0]["changed"], found[1]["rows"]) == (10, 0, 12)


def test_it_gates_a_promotion_with_no_labels(rounds, project, run):
    build_selection(rounds, ["sentiment/r1"])
    folder = shutil.copytree(rounds.round("sentiment/r1").directory, project.root / "tasks/sentiment/r1")
    project.archives.mkdir()
    shutil.copy(rounds.round("sentiment/r1").archive, project.archives)
    write_csv(folder / "texts.csv", [{"text": text} for text in TEXTS])

    def gate(*rewrites):
        limit = {"file": "texts.csv", "max_changed": 0.02, "rewrites": rewrites}
        (folder / "gates.json").write_text(json.dumps({"gates": [limit]}))

    gate("bold", "upper-case")
    assert "FAILED  bold changes" in run(project, "promote", "sentiment/r1", status=3)
    assert not (folder.parent / "current").exists()
    gate("blod")
    assert "no rewrite 'blod'" in run(project, "gates", "sentiment/r1", status=1)
    gate("upper-case")
    assert "passes 1 of 1 gate" in run(project, "gates", "sentiment/r1")
