import pytest

from shared.cli._main import main
from tests.examples.postgres import postgres, postgres_url, store, store_url  # noqa: F401


@pytest.fixture
def examples(project, store_url, monkeypatch, capsys):  # noqa: F811
    """examples(words...) runs that command on the test's store, and returns its `out` and `err`."""
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("ROUNDSERVE_EXAMPLES_URL", store_url)

    def run(*words, status=0):
        capsys.readouterr()
        found, printed = main(["examples", *map(str, words)]), capsys.readouterr()
        assert found == status, printed
        return printed

    return run


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return datasets.load_dataset
