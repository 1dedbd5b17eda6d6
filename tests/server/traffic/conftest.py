import pytest

from shared.build.rounds import build_selection
from tests.support.checkpoints import SENTENCES, Reference
from tests.support.projects import add_round, empty_project


@pytest.fixture(scope="package")
def models(checkpoint):
    return {1: checkpoint(), 2: checkpoint(seed=1)}


@pytest.fixture(scope="package")
def expected(models):
    """By round and text, the probabilities that transformers gives."""
    references = {number: Reference(model) for number, model in models.items()}
    return {number: {text: each.prob(text) for text in SENTENCES} for number, each in references.items()}


@pytest.fixture(scope="package")
def site(tmp_path_factory, models):
    """s/r1 is current, and s/r2 is its candidate."""
    project = empty_project(tmp_path_factory.mktemp("project"))
    first, _ = (add_round(project, f"s/r{number}", model) for number, model in models.items())
    project.set_current(first)
    build_selection(project, [], everything=True)
    return project
