import pytest

from shared.tools.cli import main


@pytest.fixture
def run(capsys, monkeypatch):
    """run(project, words...) runs a command in this process, and returns all that it printed."""

    def run(project, *words, status=0):
        monkeypatch.chdir(project.root)
        capsys.readouterr()
        found, printed = main(list(map(str, words))), "".join(capsys.readouterr())
        assert found == status, printed
        return printed

    return run
