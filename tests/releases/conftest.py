"""Two promises to the users of each commit in commits.txt: their programs keep working, and what they stored opens."""

import json
import shutil
from pathlib import Path

import pytest

from . import making, usage
from .installed import User, install

COMMITS = Path(__file__).with_name("commits.txt").read_text().split()


@pytest.fixture(scope="package", params=COMMITS)
def release(request, tmp_path_factory):
    """A folder with the commit's source/, and its package in site/."""
    return install(tmp_path_factory.mktemp("release"), request.param).parent


@pytest.fixture(scope="package")
def today(tmp_path_factory):
    return install(tmp_path_factory.mktemp("today"))


@pytest.fixture(scope="package")
def then(release, checkpoint):
    """What the release answered. What it stored is in `release`/home."""
    user = User(release / "site", release / "home")
    user.home.mkdir()
    making.make_project(user, release / "source", checkpoint)
    found = making.use(user, release / "source")
    (release / "then.json").write_text(json.dumps(found))
    return found


@pytest.fixture
def upgraded(release, today, then, tmp_path):
    """Today's code, in a copy of what the release stored."""
    return User(today, shutil.copytree(release / "home", tmp_path / "home"))


@pytest.fixture
def user(upgraded, then):
    """The same, for a test that must build nothing."""
    yield upgraded
    assert usage.archives(upgraded) == then["archives"]
