import csv
import io
import json
from dataclasses import dataclass

import numpy as np
import pytest

from shared.cli._main import main
from tests.support.checkpoints import WORDS, Reference
from tests.support.projects import add_round, empty_project

TEXTS = [" ".join(WORDS[(7 * row + at * at) % len(WORDS)] for at in range(1 + row % 9)) for row in range(60)]
ROUNDS = ("sentiment/r1", "sentiment/r2")
NLI = ("contradiction", "entailment", "neutral")
TAGS = ("rude", "spam", "off topic")


@pytest.fixture(scope="package")
def models(checkpoint):
    """The checkpoints of the rounds below. The two sentiment models disagree on some of `TEXTS`."""
    return {
        "sentiment/r1": checkpoint("bert", seed=6),
        "sentiment/r2": checkpoint("bert", labels=("POSITIVE", "NEGATIVE"), seed=3),
        "nli/r1": checkpoint("bert", labels=NLI),
        "tags/r1": checkpoint("bert", labels=TAGS, problem_type="multi_label_classification"),
        "toxic/r1": checkpoint("bert", labels=("toxic",)),
        "qa/r1": checkpoint("bert", "span"),
        "embed/r1": checkpoint("bert", "hidden"),
        "entities/r1": checkpoint("bert", "token", ("O", "B-PER", "I-PER")),
    }


@pytest.fixture(scope="package")
def rounds(tmp_path_factory, models):
    """A project whose rounds are built when a test first runs them."""
    project = empty_project(tmp_path_factory.mktemp("scoring"))
    documents = [{"id": at, "text": word, "metadata": {"wikidata_id": f"Q{at}"}} for at, word in enumerate(WORDS)]
    write_jsonl(project.root / "documents.jsonl", documents)
    parts = {"retriever": str(models["embed/r1"]), "reader": str(models["toxic/r1"]), "min_score": -100}
    keys = {
        "nli/r1": {"mode": "nli"},
        "qa/r1": {"mode": "question_answering"},
        "embed/r1": {"mode": "embedding"},
        "entities/r1": {"mode": "entity_linking", **parts},
    }
    for name, model in models.items():
        add_round(project, name, model, **{"max_length": 64} | keys.get(name, {}))
    return project


@pytest.fixture(scope="package")
def positive(models):
    """Each round's probability of "positive" for each text. The second round lists its labels the other way."""
    first, second = (Reference(models[name]) for name in ROUNDS)
    return np.array([[first.prob(text)[1], second.prob(text)[0]] for text in TEXTS]).T


@dataclass
class Ran:
    out: str
    err: str

    @property
    def table(self):
        return list(csv.DictReader(io.StringIO(self.out, newline="")))

    @property
    def records(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


@pytest.fixture
def roundserve(rounds, monkeypatch, capfd):
    """Runs a command in the project, and checks its exit status."""
    monkeypatch.chdir(rounds.root)

    def run(*words, status=0):
        capfd.readouterr()
        found = main(list(map(str, words)))
        ran = Ran(*capfd.readouterr())
        assert found == status, ran.err
        return ran

    return run


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_csv(path, records):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(records[0]))
        writer.writeheader()
        writer.writerows(records)
    return path
