"""The package as others install it. These are the mistakes that no linter sees."""

import ast
import configparser
import os
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distributions

import pytest

from shared.project.project import Project
from tests.support.projects import CHECKOUT, add_round
from tests.support.servers import free_ports, roundserve

COMMANDS = sorted(path.stem.replace("_", "-") for path in (CHECKOUT / "shared/cli").glob("[!_]*.py"))
SOURCES = ["shared", "tasks", "settings.py", "config.properties", "setup.cfg", "pyproject.toml", "README.md"]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by way of an sdist, from a copy, so that the checkout stays clean."""
    root = tmp_path_factory.mktemp("source")
    for name in SOURCES:
        (shutil.copytree if (CHECKOUT / name).is_dir() else shutil.copy)(CHECKOUT / name, root / name)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation"], cwd=root, check=True, capture_output=True)
    return next(root.glob("dist/*.whl"))


def test_setup_cfg_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(CHECKOUT / "setup.cfg")
    folders = (path.parent.relative_to(CHECKOUT / "shared") for path in CHECKOUT.glob("shared/**/__init__.py"))
    found = {".".join(["roundserve", *folder.parts]) for folder in folders}
    assert set(setup["options"]["packages"].split()) == found | {"roundserve.starter.tasks"}


def test_the_wheel_has_every_file_and_nothing_generic(wheel):
    def files(folder):
        paths = (path for path in (CHECKOUT / folder).rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return [
            path.relative_to(CHECKOUT / folder).as_posix()
            for path in paths
            if path.name not in ("current", "round.lock")
        ]

    expected = {f"roundserve/{name}" for name in files("shared")}
    expected |= {f"roundserve/starter/tasks/{name}" for name in files("tasks")}
    expected |= {"roundserve/starter/settings.py", "roundserve/starter/config.properties"}
    with zipfile.ZipFile(wheel) as archive:
        assert {os.path.normpath(name) for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_wheel_keeps_each_released_extra(wheel):
    (package,) = distributions(path=[str(wheel)])
    assert set(package.metadata.get_all("Provides-Extra")) >= {"ctranslate2", "fastapi", "java", "ray"}


def test_the_package_imports_itself_relatively():
    imported = set()
    for path in CHECKOUT.glob("shared/**/*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} & {"shared", "roundserve", "torch"} == {"torch"}


@pytest.mark.server
def test_init_and_serve_work_from_the_wheel(wheel, tmp_path, checkpoint):
    site, demo = tmp_path / "site", tmp_path / "demo"
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, wheel], check=True)
    command, options = (
        [sys.executable, "-m", "roundserve"],
        {"env": os.environ | {"PYTHONPATH": str(site)}, "text": True},
    )
    subprocess.run([*command, "init", demo], cwd=tmp_path, check=True, **options)
    assert [each.name for each in Project(demo).rounds()] == [each.name for each in Project(CHECKOUT).rounds()]
    add_round(Project(demo), "sentiment/r2", checkpoint("bert"))
    serve = [*command, "serve", "sentiment", "--port", str(free_ports())]
    with subprocess.Popen(serve, cwd=demo, stdout=subprocess.PIPE, **options) as server:
        try:
            assert server.stdout.readline().startswith("Ready: sentiment/r2")
            answer = subprocess.check_output([*command, "predict", "sentiment", "tea"], cwd=demo, **options)
        finally:
            server.terminate()
    assert "Signed by sentiment/r2" in answer


def test_an_onnx_prediction_needs_no_torch(project, checkpoint):
    round = add_round(project, "t/r1", checkpoint("bert"))
    assert roundserve(project.root, "build", "t").stdout.strip() == str(round.archive)
    program = f"""
import pathlib, sys
from shared.local.service import open_service
from shared.archive.protocol import Request
(response,) = open_service(pathlib.Path({str(round.archive)!r})).answer([Request(b'"tea"')])
print(response.status, sorted({{"torch", "transformers", "ts"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=CHECKOUT, text=True) == "200 []\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_commands_help_has_an_example(command, capsys):
    from shared.cli._main import main

    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert re.search(rf"Examples?:\n(.*\n)*?  .*roundserve {command}", capsys.readouterr().out)
