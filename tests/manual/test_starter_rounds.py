"""The README's commands, on the starter rounds' real checkpoints and a real TorchServe."""

import re
import shlex
from dataclasses import replace

import pytest

from shared.project.project import Project
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.manual import PAGES, blocks
from tests.support.servers import Server, playground, roundserve, serving

pytestmark = [pytest.mark.checkpoint, pytest.mark.server]


@pytest.fixture(scope="module")
def starter(tmp_path_factory):
    project = Project.create(tmp_path_factory.mktemp("starter"))
    yield project
    for archive in project.archives.glob("*.mar"):
        archive.unlink()


@pytest.fixture(scope="module")
def server(starter):
    with serving(starter, "sentiment", "nli") as server:
        yield server


def test_the_readmes_commands(server, starter):
    activate, *asking, last = map(shlex.split, blocks(PAGES[0], "sh")[1].splitlines())
    assert (activate[0], last[:2]) == ("source", ["roundserve", "playground"])
    shown = []
    for _, *words in asking:
        done = roundserve(starter.root, *words)
        assert done.returncode == 0, done.stderr
        reference = Reference(starter.round(words[1]).config().model_name)
        labels = [name.lower() for name in reference.model.config.id2label.values()]
        expected = dict(zip(labels, reference.prob(*words[4:], words[2]), strict=True))  # a context comes first
        printed = {label: float(prob) for label, prob in re.findall(r"(?m)^(\w+) +(\d\.\d{4})", done.stdout)}
        assert printed == pytest.approx(expected, abs=2e-4)
        shown.append(done.stdout)

    weights = {word: float(weight) for word, weight in re.findall(r"(\w+)\[([+-][\d.]+)\]", shown[-1])}
    assert "+ for positive" in shown[-1]
    assert weights["dull"] < 0 < weights["wonderful"]
    with playground(starter, *last[2:]) as url:
        served = Server(replace(server.address, url=url)).ask("/rounds", None, method="GET", auth=False)
    assert {each["name"] for each in served} == {"sentiment/r1", "nli/r1"}


def test_sentiment_matches_transformers_and_explains_itself(server, starter):
    reference = Reference(starter.round("sentiment/r1").config().model_name)
    for text in SENTENCES:
        assert server.ask("/predictions/sentiment", text)["prob"] == pytest.approx(reference.prob(text), abs=1e-4)
    insight = server.ask("/explanations/sentiment", {"text": "The film was wonderful", "target": "positive"})
    assert max(insight["spans"], key=lambda span: span["importance"])["text"] == "wonderful"
    assert insight["converged"]


def test_nli_finds_a_contradiction_whatever_the_checkpoints_order(server):
    reply = server.ask("/predictions/nli", {"context": "All the cups are blue.", "hypothesis": "No cup is blue."})
    assert (reply["label"], reply["labels"][2]) == ("contradiction", "contradiction")
    assert reply["prob"][2] > 0.9
