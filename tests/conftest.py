import atexit
import functools
import gc
import os

import pytest

import shared  # noqa: F401  turns onnxruntime's telemetry off before a test can import it
from shared.cli._main import main
from shared.keys import Key, write_keys
from tests.support.projects import SECRET, empty_project

LONGEST = ("releases", "test_ray")

# There are more processes than CPUs, so a thread that spins while it waits holds up another test.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# With torch and transformers loaded, each full collection takes half a second.
gc.set_threshold(100_000)
atexit.register(gc.freeze)


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the groups that have the most tests


def group_of(item):
    """A file, or a folder with fixtures of its own, stays on one process: its rounds and servers are made once."""
    is_shared = item.path.with_name("conftest.py").exists() and item.path.parent.name != "tests"
    return item.path.parent.name if is_shared else item.path.stem


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The long groups go first, so that no process is left to finish one alone."""
    groups = {item: group_of(item) for item in items}
    with_servers = {group for item, group in groups.items() if item.get_closest_marker("server")}
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (groups[item] not in LONGEST, groups[item] not in with_servers))


@pytest.fixture(scope="session", autouse=True)
def secrets_file(tmp_path_factory):
    """No test reads or writes the user's own secrets."""
    path = tmp_path_factory.mktemp("secrets") / "secrets.json"
    write_keys(path, [Key(SECRET)])
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("ROUNDSERVE_")]:
            patch.delenv(name)
        patch.setenv("ROUNDSERVE_SECRETS_FILE", str(path))
        patch.setenv("ROUNDSERVE_PRELOAD_INSIGHTS", "0")  # or every worker of every test would import transformers
        yield path


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """checkpoint(family, head, labels, seed) is the folder of a tiny model, made once. Copy it to change it."""
    from tests.support.checkpoints import save_checkpoint

    @functools.cache
    def make(*arguments, **options):
        return save_checkpoint(tmp_path_factory.mktemp("checkpoint"), *arguments, **options)

    return make


@pytest.fixture
def project(tmp_path):
    return empty_project(tmp_path / "project")


@pytest.fixture(scope="module")
def module_project(tmp_path_factory):
    return empty_project(tmp_path_factory.mktemp("project"))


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
