"""Named tokens, without a server. test_store.py has them on one."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from shared.cli._main import main
from shared.project.tokens import Gate, add_token, read_tokens, revoke_token, tokens_path


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # no project
    monkeypatch.setenv("ROUNDSERVE_SECRETS_FILE", str(tmp_path / "config/secrets.json"))
    return tmp_path / "config/tokens.json"


@pytest.fixture
def tokens(capsys):
    return lambda *words: (main(["tokens", *words]), *capsys.readouterr())


def test_add_prints_only_the_token_and_keeps_only_its_hash(tokens, path):
    status, out, err = tokens("add", "web")
    (token,) = out.split()
    assert (status, "--backend fastapi" in err, path.stat().st_mode & 0o777) == (0, True, 0o600)
    stored = json.loads(path.read_text())
    assert (stored["format"], stored["tokens"][0]["sha256"]) == (1, hashlib.sha256(token.encode()).hexdigest())
    tokens("add", "deploy", "--manage")
    listed = tokens("list")[1]
    assert [line.split()[::2] for line in listed.splitlines()] == [["web", "predict"], ["deploy", "manage"]]
    refused = tokens("revoke", token)
    assert (refused[0], "it has web, deploy" in refused[2]) == (1, True)
    assert token not in err + path.read_text() + listed + refused[2]


@pytest.mark.parametrize("name", ["web", "Web", "", "two words", "a\nb", "x" * 65])
def test_a_taken_or_bad_name_changes_nothing(tokens, path, name):
    add_token("web")
    before = path.read_bytes()
    assert (tokens("add", name)[:2], path.read_bytes()) == ((1, ""), before)


def test_tokens_added_at_once_are_all_kept():
    with ThreadPoolExecutor(8) as pool:
        added = list(pool.map(add_token, map(str, range(16))))
    assert all(map(Gate("own").admits, added))


def test_each_port_follows_the_file():
    inference, management = Gate("own"), Gate("other", manages=True)
    assert not inference.admits("")
    web, deploy = add_token("web"), add_token("deploy", manage=True)
    assert [gate.admits(each) for gate in (inference, management) for each in (web, deploy)] == [
        True,
        True,
        False,
        True,
    ]
    assert not inference.admits(read_tokens(tokens_path())[0].sha256)
    revoke_token("deploy")
    assert [inference.admits(web), inference.admits(deploy), management.admits(deploy)] == [True, False, False]


@pytest.mark.parametrize("damage", ["", "{", "[]", '{"format": 1, "tokens": [7]}', '{"format": 2, "tokens": []}'])
def test_a_damaged_file_admits_no_named_token_and_is_not_overwritten(tokens, path, damage):
    gate, token = Gate("own"), add_token("web")
    sound = path.read_text()
    assert gate.admits(token)
    path.write_text(damage)
    assert (gate.admits(token), gate.admits("own")) == (False, True)
    status, _, err = tokens("add", "more")
    assert (status, str(path) in err, path.read_text()) == (1, True, damage)
    path.write_text(sound)
    assert gate.admits(token)
