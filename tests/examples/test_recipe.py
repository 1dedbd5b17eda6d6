"""Runs docs/examples.md and docs/training.md, with a tiny checkpoint in place of the starter's."""

import json
import runpy
import shlex
import sys
from pathlib import Path

import pytest

from shared.examples import open_store
from tests.examples.made import LABELS, question
from tests.support.checkpoints import WORDS, Reference
from tests.support.manual import blocks
from tests.support.projects import add_round, ask, open_round


def commands(page):
    return [shlex.split(line) for line in "".join(blocks(page, "sh")).splitlines()]


@pytest.mark.usefixtures("load_dataset")
def test_from_a_download_to_the_next_round(project, checkpoint, run, monkeypatch):
    monkeypatch.chdir(project.root)
    service = open_round(add_round(project, "sentiment/r1", checkpoint("bert")))
    first, *others = commands("examples.md")
    for writer in range(1, 5):
        rows = []
        for word in WORDS[:6]:
            request = {"hypothesis": f"{word} {WORDS[-writer]}"}
            reply = ask(service, request)
            meant = LABELS[reply["label"] == "negative"]
            rows.append({"format": 1, "label": meant, "round": "sentiment/r1", "request": request, "reply": reply})
        Path("sentiment-attempts.jsonl").write_text("\n".join(map(json.dumps, rows)))
        assert run(project, *first[1:-1], f"writer-{writer}") == "Imported 6 examples\n"
    with open_store(project) as store:
        for example in store.stream():
            for reviewer in ("first", "second"):
                store.review(example.id, reviewer, "agree")
    printed = {words[1]: run(project, *words) for _, *words in others}
    assert "100.0% of 24" in printed["stats"]
    assert printed["audit"] == "Verified 24 receipts\n"

    Path("train.py").write_text(*blocks("training.md", "python"))
    for program, *words in commands("training.md"):
        if program == "python":
            monkeypatch.setattr(sys, "argv", [words[0], str(checkpoint("bert")), words[2]])
            runpy.run_path(words[0])
        else:
            printed[words[0]] = run(project, *words)
    assert "accuracy" in printed["compare"]
    assert project.promoted("sentiment").name == "sentiment/r2"
    run(project, "score", "sentiment", "sheets/train.csv", "--out", "scored.jsonl")
    row = json.loads(Path("scored.jsonl").read_text().splitlines()[0])
    trained, before = (Reference(each).logits(row["text"]) for each in ("runs/second", checkpoint("bert")))
    assert row["prob_positive"] == pytest.approx(trained.softmax(-1)[1].item(), abs=1e-5)
    assert (trained - before).abs().max() > 1e-4


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_exported_questions_are_read_as_score_reads_them(project, run, format):
    from shared.pipelines import mode_named
    from shared.pipelines.question_answering.scoring import _accepted
    from shared.pipelines.scorer import Columns
    from shared.tables.columns import find_label, find_texts, texts_in
    from shared.tables.table import Table

    with open_store(project) as store:
        store.save_all([question("Where?", "In the shed.", "the shed"), question("Who?", "In the shed.", "")])
    run(project, "examples", "export", "--out", "data", "--format", format, "--agreements", 0)
    mode, table = mode_named("question_answering"), Table(Path(f"data/train.{format}"), ["question"])
    columns = find_texts(table, mode.text_columns, Columns())
    label = find_label(table, [mode.label_columns], None, columns)
    assert sorted((*texts_in(row, columns), _accepted(row.cells[label])) for row in table) == [
        ("In the shed.", "Where?", ["the shed"]),
        ("In the shed.", "Who?", []),
    ]
