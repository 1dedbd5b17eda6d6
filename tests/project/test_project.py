import pytest

from shared.errors import ConfigError
from shared.project.project import Project
from shared.project.properties import listeners, parse_properties, read_properties, write_store_properties
from tests.support.projects import add_round


def test_init_keeps_what_is_there_and_hides_tokens_from_git(tmp_path):
    (tmp_path / ".gitignore").write_text("*.log")
    Project.create(tmp_path)
    (tmp_path / "config.properties").write_text("mine=1")
    Project.create(tmp_path)
    lines = (tmp_path / ".gitignore").read_text().splitlines()
    assert (lines[0], lines.count("/.roundserve/")) == ("*.log", 1)
    assert (tmp_path / "config.properties").read_text() == "mine=1"


def test_init_does_not_adopt_another_programs_settings(tmp_path):
    (tmp_path / "settings.py").write_text("SECRET_KEY = 'django'")
    with pytest.raises(ConfigError, match="another program's settings"):
        Project.create(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["settings.py"]


def test_a_port_moves_all_five_addresses_however_they_are_written(project):
    text = "# caf\xe9\ninference_address=http://127.0.0.1\nmanagement_address = http://[::1]:81/\n"
    (project.root / "config.properties").write_text(text, encoding="latin-1")
    found = listeners(read_properties(project, 9080))
    assert found == [("127.0.0.1", 9080), ("::1", 9081), *[("127.0.0.1", port) for port in (9082, 9083, 9084)]]


def test_the_store_loads_each_tasks_current_round_first_and_survives_a_faulty_task(project, capsys):
    project.archives.mkdir()
    for name in ("a/r2", "a/r9", "a/r10", "b/r1", "b/r2", "c/r1"):
        add_round(project, name, "unused").archive.touch()
    project.set_current(project.round("b/r1"))
    (project.root / "tasks/c/current").write_text("r7", encoding="utf-16")
    write_store_properties(project)
    loaded = parse_properties(project.archives / "config.properties")["load_models"]
    assert loaded == "a-r10.mar,a-r9.mar,a-r2.mar,b-r1.mar,b-r2.mar"
    assert "Leaving c out" in capsys.readouterr().err
