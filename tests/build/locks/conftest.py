import shutil

import pytest
from huggingface_hub import constants

from shared.build.rounds import build
from tests.support.projects import add_round


@pytest.fixture
def model(checkpoint, project):
    return shutil.copytree(checkpoint("bert"), project.root / "runs/january")


@pytest.fixture
def round(project, model):
    round = add_round(project, "t/r1", "runs/january")
    build(round)
    return round


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """publish(name, folder, digit) makes a commit the head of a model, in a cache that the real client reads."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)

    def publish(name, folder, digit, branch="main"):
        repository, commit = tmp_path / "hub" / f"models--{name.replace('/', '--')}", str(digit) * 40
        shutil.copytree(folder, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs" / branch).write_text(commit)
        return commit

    return publish
