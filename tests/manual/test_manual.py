"""The manual is true: its links lead somewhere, its commands parse, and its examples run."""

import re
import shlex

import pytest

from shared.cli._main import parser_for
from shared.config import Limits, RoundConfig
from shared.project.project import Project
from shared.schema import keys_of
from tests.support.manual import PAGES, blocks
from tests.support.projects import CHECKOUT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


@each_page
def test_commands_parse_and_name_rounds_that_exist(page):
    starters = {each.name for each in Project(CHECKOUT).rounds()}
    for line in re.findall(r"\broundserve ([^|>&\n]*)", "".join(blocks(page, "sh")).replace("\\\n", "")):
        words = shlex.split(line, comments=True)
        arguments = parser_for(words[0]).parse_args(words)
        if page.name != "guide.md":  # which makes its own, and is run whole by test_guide.py
            assert {name for name in getattr(arguments, "rounds", []) if "/" in name} <= starters, line


@each_page
def test_commands_are_fenced_so_that_they_are_checked(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    assert re.findall(r"(?m)^    .*roundserve .*", prose) == []


def test_every_common_setting_is_documented():
    text = (CHECKOUT / "docs/configuration.md").read_text()
    assert [key for key in keys_of(RoundConfig) + keys_of(Limits) if f"`{key}`" not in text] == ["mode_keys"]
