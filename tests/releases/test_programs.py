"""A release's commands, flags and names still work. Each list comes from the release itself."""

import json
import re
import shlex
from pathlib import Path

import pytest

from .installed import User


def surface(site, **given):
    user = User(site, site.parent / "empty")
    user.project.mkdir(parents=True, exist_ok=True)
    return json.loads(user.python("-P", Path(__file__).with_name("surface.py"), input=json.dumps(given)))


@pytest.fixture(scope="module")
def released(release):
    return surface(release / "site", lines=[], names=[])


@pytest.fixture(scope="module")
def documented(release):
    pages = [release / "source/README.md", *release.glob("source/docs/*.md")]
    code = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", "".join(map(Path.read_text, pages)))).replace("\\\n", "")
    return [shlex.split(line, comments=True) for line in re.findall(r"\broundserve ([^|<>&\n]*)", code)]


@pytest.fixture(scope="module")
def now(today, released, documented):
    names = [name for name in released["names"] if "." not in name]
    return surface(today, lines=[*released["lines"], *documented, ["--version"]], names=names)


def test_every_command_line_still_parses(released, documented, now):
    assert ["serve", "--no-auth", "--backend", "ray"] in released["lines"]
    assert ["keys", "retire", "1"] in released["lines"]
    assert len(documented) > 20
    accepted = set(map(tuple, now["lines"]))
    assert [words for words in (*released["lines"], *documented, ["--version"]) if tuple(words) not in accepted] == []


def test_every_argument_keeps_its_default(released, now):
    assert released["defaults"]["serve --backend"] == "'torchserve'"
    assert {name: now["defaults"].get(name, "gone") for name in released["defaults"]} == released["defaults"]


def takes_every_call(new, old):
    """Each parameter is [name, kind, default], with None for no default."""
    by_name = {each[0]: (at, each) for at, each in enumerate(new)}
    for at, (name, kind, default) in enumerate(old):
        place, (_, new_kind, new_default) = by_name.pop(name, (None, [None] * 3))
        fits = new_kind in (kind, "POSITIONAL_OR_KEYWORD") and (place == at or "POSITIONAL" not in kind)
        if not fits or default not in (None, new_default):
            return False
    return all(default is not None or kind.startswith("VAR_") for _, (_, kind, default) in by_name.values())


def test_every_name_imports_and_takes_the_same_calls(released, now):
    assert released["names"].keys() >= {"verify", "Client.predict", "RoundHandler.preprocess", "errors.TooLarge"}
    assert released["names"].keys() - now["names"].keys() == set()
    for name, old in released["names"].items():
        new = now["names"][name]
        if "bases" in old:
            assert set(new["bases"]) >= set(old["bases"]) and new["status"] == old["status"], name
        else:
            assert takes_every_call(new["parameters"], old["parameters"]), (name, old, new)
