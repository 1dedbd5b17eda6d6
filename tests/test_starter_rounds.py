"""The starter rounds on their real checkpoints."""

import pytest

from shared.tools.project import Project
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import ask, ask_all, open_round

pytestmark = pytest.mark.checkpoint


@pytest.fixture
def starter(tmp_path):
    return Project.create(tmp_path)


def test_sentiment_matches_transformers_and_explains_itself(starter):
    round = starter.round("sentiment/r1")
    service, reference = open_round(round), Reference(round.config().model_name)
    for text, (_, reply) in zip(SENTENCES, ask_all(service, SENTENCES), strict=True):
        assert reply["prob"] == pytest.approx(reference.prob(text), abs=1e-4)
    insight = ask(service, {"text": "The film was wonderful", "insight": True, "target": "positive"})
    assert max(insight["spans"], key=lambda span: span["importance"])["text"] == "wonderful"
    assert insight["converged"]


def test_nli_finds_a_contradiction_whatever_the_checkpoints_order(starter):
    service = open_round(starter.round("nli/r1"))
    reply = ask(service, {"context": "All the cups are blue.", "hypothesis": "No cup is blue."})
    assert (reply["label"], reply["labels"][2]) == ("contradiction", "contradiction")
    assert reply["prob"][2] > 0.9
