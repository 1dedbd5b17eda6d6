"""Promotions that can be accounted for, with no server: breaking changes, the history, and rollback."""

import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from shared.archive.record import Record
from shared.build.rounds import build, build_selection
from shared.cli._main import main
from shared.keys import read_keys
from shared.lifecycle import promotion
from shared.project import history
from shared.project.contract import Contract
from shared.project.project import Project
from shared.project.store import Store
from tests.server.calls import files_of
from tests.support.projects import add_round
from tests.support.servers import free_ports


@pytest.fixture(scope="module")
def built(module_project, checkpoint):
    add_round(module_project, "s/r1", checkpoint())
    add_round(module_project, "s/r2", checkpoint(seed=1))
    add_round(module_project, "s/r3", checkpoint(), labels=["positive", "negative"], signature="dynabench-sha1")
    for number, width in ((1, 32), (2, 16)):
        add_round(module_project, f"e/r{number}", checkpoint("bert", "hidden", hidden_size=width), mode="embedding")
    build_selection(module_project, [], everything=True)
    return module_project


@pytest.fixture
def site(built, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("ROUNDSERVE_USER", "tester")
    return Project(shutil.copytree(built.root, tmp_path / "project"))


def digest(project, name):
    return Record.load(project.round(name).archive).digest


def events(run, project, *words):
    return [json.loads(line) for line in run(project, "history", *words, "--json").splitlines() if line.startswith("{")]


def test_each_break_is_named_and_nothing_changes_until_it_is_allowed(site, run):
    run(site, "promote", "s/r1")  # r3 is the newest, but nothing was served or promoted
    before = files_of(site)
    for flags in ([], ["--share", "10%"]):
        printed = run(site, "promote", "s/r3", *flags, status=1)
        assert "order of the labels goes from negative, positive to positive, negative" in printed
        assert "signature scheme goes from hmac-sha256 to dynabench-sha1" in printed
    assert files_of(site) == before
    run(site, "promote", "s/r3", "--allow-breaking")
    assert len(events(run, site, "s")[-1]["breaks"]) == 2
    run(site, "rollback", "s")
    assert site.current("s").name == "s/r1"


def test_the_width_of_vectors_is_held_in_a_store(site, run, tmp_path):
    store = Store.at(shutil.copytree(site.archives, tmp_path / "store"))
    store.set_current(store.round("e/r1"))
    assert "width goes from 32 to 16" in run(site, "promote", "e/r2", "--store", store.archives, status=1)
    run(site, "promote", "e/r2", "--store", store.archives, "--allow-breaking")
    shutil.move(store.archives / "e-r1.mar", tmp_path)
    assert "no round 'r1'" in run(site, "rollback", "e", "--store", store.archives, status=1)
    shutil.move(tmp_path / "e-r1.mar", store.archives)
    run(site, "rollback", "e", "--store", store.archives)
    assert store.current("e").name == "e/r1"
    assert [each.action for each in history.read_events(store.archives / "history.jsonl")] == ["promote", "rollback"]


def test_a_change_of_mode_is_a_break_and_a_long_list_shows_where_it_differs():
    labels = [f"kind{at}" for at in range(40)]
    old = Contract("s/r1", mode="sequence_classification", labels=labels)
    mode, changed = Contract("s/r2", mode="nli", labels=[*labels[:30], "other", *labels[31:]]).breaks(old)
    assert mode == "the mode goes from sequence_classification to nli"
    assert "from ..., kind30," in changed and "to ..., other," in changed and "kind0" not in changed


def test_a_rebuilt_round_is_held_against_the_promoted_build_and_rolled_back_to_it(site, run, checkpoint):
    run(site, "promote", "s/r1")
    first = digest(site, "s/r1")
    build(add_round(site, "s/r1", checkpoint(), rename={"negative": "Violating"}))
    assert "labels go from negative, positive to Violating, positive" in run(site, "promote", "s/r1", status=1)
    run(site, "promote", "s/r1", "--allow-breaking")
    run(site, "rollback", "s")
    run(site, "build", "s/r1")  # as the next start does
    assert digest(site, "s/r1") == first


def test_rollbacks_go_further_back_past_gates_and_the_history_has_no_row(site, run):
    assert "the history has no promotion of s" in run(site, "rollback", "s", status=1)
    (site.root / "rows.csv").write_text("text,label\nquince soup,negative\nquince pie,positive\n")
    gates = {"format": 1, "gates": [{"file": "rows.csv", "min_score": 0}]}
    (site.round("s/r2").directory / "gates.json").write_text(json.dumps(gates))
    run(site, "promote", "s/r1")
    run(site, "promote", "s/r2", "--reason", "better\n2030 forged \x1b[2J")
    run(site, "promote", "s/r2", "--skip-gates")
    run(site, "promote", "s/r3", "--skip-gates", "--allow-breaking")
    (site.round("s/r2").directory / "gates.json").write_text("broken")
    for name in ("s/r2", "s/r1"):
        assert f"{name} ({digest(site, name)[:12]}) is current again" in run(site, "rollback", "s")
        assert site.current("s").name == name
    assert "nothing to undo" in run(site, "rollback", "s", status=1)

    found = events(run, site, "s")
    assert [(each["action"], each["subject"], each["gates"]) for each in found] == [
        ("promote", "s/r1", "none"),
        ("promote", "s/r2", "passed"),
        ("promote", "s/r2", "skipped"),
        ("promote", "s/r3", "skipped"),
        ("rollback", "s/r2", "skipped"),
        ("rollback", "s/r1", "skipped"),
    ]
    assert all((each["who"], each["digest"]) == ("tester", digest(site, each["subject"])) for each in found)
    assert [(each["key"], each["limit"]) for each in found[1]["gate_results"][0]["checks"]] == [("min_score", 0)]
    assert "quince" not in (site.root / "tasks/history.jsonl").read_text()
    assert "  reason: better\\n2030 forged \\x1b[2J\n  gates: passed\n    rows.csv" in run(site, "history")


def test_a_change_that_cannot_be_recorded_is_not_made(site, run):
    site.set_current(site.round("s/r1"))
    (site.root / "tasks/history.jsonl").symlink_to(site.root / "nowhere/history.jsonl")
    assert "history cannot be written, so nothing has changed" in run(site, "promote", "s/r2", status=1)
    assert site.current("s").name == "s/r1"


def test_a_line_nested_too_deeply_to_read_is_skipped(tmp_path, capsys):
    (path := tmp_path / "history.jsonl").write_text("[" * 5000)
    assert history.read_events(path) == []
    assert "Skipping line 1" in capsys.readouterr().err


def test_a_killed_promotion_shows_as_unfinished_and_can_be_undone(site, run, monkeypatch):
    def then_killed(*words, make_current=promotion.make_current):
        make_current(*words)
        raise KeyboardInterrupt

    site.set_current(site.round("s/r1"))
    with monkeypatch.context() as patch:
        patch.setattr(promotion, "make_current", then_killed)
        run(site, "promote", "s/r2", status=130)
    path = site.root / "tasks/history.jsonl"
    path.write_bytes(torn := path.read_bytes()[:-20])
    printed = run(site, "history", "s")
    assert "UNFINISHED" in printed and "Skipping line 2" in printed
    run(site, "rollback", "s")
    assert site.current("s").name == "s/r1"
    assert path.read_bytes().startswith(torn)
    assert [each["outcome"] for each in events(run, site, "s")] == ["unfinished", "done"]
    history.append(path, {"format": 2})
    assert "upgrade roundserve" in run(site, "rollback", "s", status=1)


def test_writers_at_once_lose_nothing(tmp_path):
    def write(number):
        event = history.Event(action="promote", subject=f"s/r{number}", reason="x" * 20_000)
        with history.recorded(event, partial(history.append, tmp_path / "history.jsonl")):
            pass

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(32)))
    found = history.read_events(tmp_path / "history.jsonl")
    assert {(each.subject, each.outcome) for each in found} == {(f"s/r{number}", "done") for number in range(32)}


def test_keys_and_tokens_are_in_the_history_of_any_folder_without_their_secrets(tmp_path, run, monkeypatch, capsys):
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(secrets := tmp_path / "config/secrets.json"))
    here = Project(tmp_path)
    run(here, "init", "shop", "--empty")
    run(here, "keys", "rotate", "--reason", "a laptop was lost")
    old, new = read_keys(secrets)
    run(here, "keys", "retire", old.id)
    token = run(here, "tokens", "add", "web").split()[0]
    for leak in (token, new.secret):
        with pytest.raises(SystemExit):
            main(["tokens", "revoke", "web", "--reason", f"{leak} leaked"])
        assert leak not in capsys.readouterr().err
    run(here, "tokens", "revoke", "web")
    expected = [("key-add", old.id), ("key-rotate", new.id), ("key-retire", old.id)]
    expected += [("token-add", "web"), ("token-revoke", "web")]
    for folder in (here, Project(tmp_path / "shop")):
        assert [(each["action"], each["subject"]) for each in events(run, folder)] == expected
    files = list(secrets.parent.glob("*.history.jsonl"))
    assert [stat.S_IMODE(path.stat().st_mode) for path in files] == [0o600] * 2
    assert not any(each in path.read_text() for path in files for each in (token, old.secret, new.secret))


def test_an_empty_project_and_commands_that_find_no_server(tmp_path, run, checkpoint):
    assert "no round yet" in run(Project(tmp_path), "init", "--empty")
    project, url = Project(tmp_path), f"http://127.0.0.1:{free_ports()}"
    assert project.exists and project.rounds() == []
    assert "new-round" in run(project, "build", "--all", status=1)
    run(project, "list")
    run(project, "new-round", "posts", "--model", checkpoint())
    assert [each.name for each in project.select([])] == ["posts/r1"]
    (tmp_path / "config.properties").write_text(f"inference_address={url}\n")
    assert f"No server of this project is running. Trying {url}" in run(project, "predict", "posts", "Hi", status=1)
    for words in (["status"], ["unload", "posts/r1"]):
        assert "no server of this project is running" in run(project, *words, status=1)
