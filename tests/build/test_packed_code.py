"""The code inside an archive is all that the archive needs."""

import configparser
import json
import subprocess
import sys

import pytest

import shared
from shared.archive.unpacking import unpack
from shared.build.pack import PACKED
from shared.build.rounds import build
from shared.build.trial import ask_handler
from tests.support.projects import CHECKOUT, add_round

IMPORTS_EVERY_MODULE = """
import importlib, json, pkgutil, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))  # importing any of these now fails
sys.path.insert(0, sys.argv[1])
import shared
names = [each.name for each in pkgutil.walk_packages(shared.__path__, "shared.")]
print(json.dumps([importlib.import_module(name).__file__ for name in names]))
"""
NAMES_ITS_IMPORTS = """
from shared import *
import shared

def handle(data, context):
    return data and [{name: globals()[name].__module__ for name in shared.__all__}]
"""


@pytest.fixture(scope="module")
def contract():
    setup = configparser.ConfigParser()
    setup.read(CHECKOUT / "setup.cfg")
    return {key: value.split() for key, value in setup["importlinter:contract:packed"].items()}


def test_the_import_contract_covers_just_what_is_packed(contract):
    packed = [f"shared.{name}" for name in PACKED.split() if name != "__init__"]
    assert sorted(contract["source_modules"]) == sorted(packed)


def test_every_module_of_an_archive_imports_with_no_roundserve_installed(project, checkpoint, contract, tmp_path):
    build(round := add_round(project, "t/r1", checkpoint("bert")))
    unpack(round.archive, folder := tmp_path / "unpacked")
    absent = ["roundserve", *(name for name in contract["forbidden_modules"] if "." not in name)]

    command = [sys.executable, "-I", "-c", IMPORTS_EVERY_MODULE, folder, *absent]
    files = json.loads(subprocess.check_output(command, cwd=tmp_path))

    assert {*files, str(folder / "shared/__init__.py")} == set(map(str, folder.glob("shared/**/*.py")))


def test_a_rounds_own_handler_imports_every_public_name(project, checkpoint):
    build(round := add_round(project, "t/r1", checkpoint("bert"), NAMES_ITS_IMPORTS))
    ((status, reply),) = ask_handler(round.archive, [{"text": "tea"}])
    assert (status, json.loads(reply)) == (200, {name: getattr(shared, name).__module__ for name in shared.__all__})
