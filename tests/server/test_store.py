"""Serving archives with no project."""

import shutil
import tempfile
from types import SimpleNamespace

import pytest

from shared.build.rounds import build_selection
from shared.errors import ArchiveError, ConfigError
from shared.project.address import Address
from shared.project.project import Project
from shared.project.properties import STORE_DEFAULTS, parse_properties, store_properties, write_store_properties
from shared.project.store import Store
from shared.project.tokens import add_token
from tests.support.checkpoints import Reference
from tests.support.projects import CHECKOUT, add_round
from tests.support.servers import Server, free_ports, playground, roundserve, serving

from .calls import BODY, TEXT
from .stores import check_a_read_only_copy, copy_of, read_only, without_heavy_libraries


@pytest.fixture(scope="module")
def site(module_project, checkpoint):
    module_project.set_current(add_round(module_project, "s/r1", checkpoint()))
    add_round(module_project, "s/r2", checkpoint(seed=1))
    build_selection(module_project, [], everything=True)
    return module_project


@pytest.fixture
def store(site, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("ROUNDSERVE_TOKENS_FILE", str(tmp_path / "tokens.json"))
    return copy_of(site, tmp_path)


def names(rounds):
    return [each.name for each in rounds]


def test_the_store_knows_its_rounds_by_their_records_and_which_is_current(store):
    for folder in (".hidden", "replaced"):
        shutil.copy(store.archives / "s-r1.mar", tempfile.mkdtemp(prefix=folder, dir=store.archives))
    (store.archives / "s-r2.mar").rename(store.archives / "a,b.mar")
    (store.archives / "foreign.mar").write_text("no zip")
    assert (names(store.select([])), names(store.select([], everything=True))) == (["s/r1"], ["s/r1", "s/r2"])
    (store.archives / "config.properties").unlink()
    assert names(store.select([], everything=True)) == ["s/r2", "s/r1"]
    store.set_current(store.round("s/r1"))
    assert store.current("s").name == "s/r1"
    with pytest.raises(ConfigError, match="it has r1, r2"):
        store.round("s/r3")
    shutil.copy(store.archives / "a,b.mar", store.archives / "c.mar")
    with pytest.raises(ConfigError, match="both hold s/r2"):
        store.rounds()


def test_no_other_round_takes_the_place_of_a_damaged_one(store):
    (store.archives / "s-r1.mar").write_text("cut short")
    with pytest.raises(ArchiveError, match=r"s-r1\.mar cannot be read"):
        store.current("s").config()


def test_a_store_has_the_settings_of_a_new_project_with_or_without_its_file(store):
    assert parse_properties(CHECKOUT / "config.properties") == STORE_DEFAULTS
    assert store_properties(store.archives) == STORE_DEFAULTS | {"load_models": "s-r1.mar,s-r2.mar"}


def test_store_properties_that_are_up_to_date_are_not_written(site):
    before = {path: path.stat().st_ino for path in site.archives.iterdir()}
    write_store_properties(site)
    assert {path: path.stat().st_ino for path in site.archives.iterdir()} == before


def test_no_other_round_takes_the_place_of_a_lost_one(store):
    (store.archives / "s-r1.mar").unlink()
    with pytest.raises(ConfigError, match=r"s-r1\.mar is missing"):
        store.select([])
    assert names(store.select(["s/r2"])) == ["s/r2"]


def test_a_copy_beside_the_usual_file_is_not_passed_over(store):
    shutil.copy(store.archives / "s-r1.mar", store.archives / "s-r1-fixed.mar")
    with pytest.raises(ConfigError, match="both hold s/r1"):
        store.select([])


def test_a_state_folder_that_cannot_be_made_names_the_variable(store, tmp_path):
    words = ("serve", "--store", store.archives, "--port", free_ports())
    assert "set XDG_STATE_HOME" in roundserve(tmp_path, *words, XDG_STATE_HOME=str(store.archives / "s-r1.mar")).stderr


def test_promoting_in_the_archives_of_a_project_changes_the_project(site, tmp_path, run):
    copy = Project(shutil.copytree(site.root, tmp_path / "project"))
    run(copy, "promote", "s/r2", "--store", "archives")
    assert copy.current("s").name == Store(copy.archives).current("s").name == "s/r2"


@pytest.mark.server
@pytest.mark.parametrize("backend", ["fastapi", "torchserve"])
def test_a_read_only_copy_of_the_archives_is_served(store, checkpoint, tmp_path, backend):
    light = {"PYTHONPATH": f"{CHECKOUT}:{without_heavy_libraries(tmp_path)}"} if backend == "fastapi" else {}
    expected = {"s/r1": Reference(checkpoint()).prob(TEXT), "s/r2": Reference(checkpoint(seed=1)).prob(TEXT)}
    add_token("web")
    banner = check_a_read_only_copy(store, backend, expected, **light)
    assert ("serve with --backend fastapi" in banner) == (backend == "torchserve")


@pytest.mark.server
def test_a_token_and_a_promotion_outlive_a_restart_until_the_token_is_revoked(store, tmp_path):
    def tokens(*words):
        return roundserve(tmp_path, "tokens", *words).stdout.strip()

    with serving(store, "--backend", "fastapi") as server:
        web, deploy = tokens("add", "web"), tokens("add", "deploy", "--manage")
        promote = ("promote", "s/r2", "--url", server.address.url, "--management-url", server.address.management_url)
        assert "answered 401" in roundserve(tmp_path, *promote, ROUNDSERVE_TOKEN=web).stderr
        assert "from the next start" in roundserve(tmp_path, *promote, ROUNDSERVE_TOKEN=deploy).stdout
        wrong_port = ("list", "--url", server.address.url, "--management-url", server.address.url)
        assert "answered 404" in roundserve(tmp_path, *wrong_port, ROUNDSERVE_TOKEN=deploy).stderr
        (store.archives / "s-r3.mar").write_text("cut short")
        assert "is damaged" in roundserve(tmp_path, "promote", "s/r3", *promote[2:], ROUNDSERVE_TOKEN=deploy).stderr
    with serving(store, "--backend", "fastapi", command=read_only(store)) as server:
        client = Server(Address(server.address.url, web))
        assert client.ask("/predictions/s", BODY)["round_id"] == 2
        tokens("revoke", "web")
        client.ask("/predictions/s", BODY, 401)
        server.ask("/predictions/s", BODY)


@pytest.mark.server
def test_the_playground_opens_on_a_store(store, tmp_path):
    with serving(store, "--all", "--backend", "fastapi"), playground(SimpleNamespace(root=tmp_path)) as url:
        page = Server(Address(url))
        assert [each["current"] for each in page.ask("/rounds", None, method="GET")] == [True, False]
        assert page.ask("/predictions/s/r2", BODY)["signature"]["verified"]


@pytest.mark.server
def test_a_project_that_is_up_to_date_serves_with_its_archives_read_only(site, tmp_path):
    copy = Project(shutil.copytree(site.root, tmp_path / "project"))
    with serving(copy, "s", "--backend", "fastapi", command=read_only(copy)) as server:
        assert server.ask("/predictions/s", BODY)["round_id"] == 1


def test_with_no_server_a_promotion_is_recorded_or_fails(store, tmp_path):
    done = roundserve(tmp_path, "promote", "s/r2", "--store", store.archives)
    assert (done.stdout, store.current("s").name) == ("s/r2 is current from the next start\n", "s/r2")
    done = roundserve(tmp_path, "promote", "s/r1", "--store", store.archives, command=read_only(store))
    assert (done.returncode, "cannot last past a restart" in done.stderr) == (1, True)
    assert "--store DIR" in roundserve(tmp_path, "list").stderr
