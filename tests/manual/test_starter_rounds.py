"""The README's commands, on the starter rounds' real checkpoints and a real TorchServe."""

import shlex

import pytest

from shared.project.project import Project
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.manual import PAGES, blocks
from tests.support.servers import roundserve, serving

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
    lines = [line for line in blocks(PAGES[0], "sh")[1].splitlines() if '"' in line]
    sentiment, nli, insight = (roundserve(starter.root, *shlex.split(line)[1:]).stdout for line in lines)
    assert "positive  0.9999" in sentiment
    assert "contradiction  0.99" in nli
    assert "wonderful[" in insight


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
