"""`roundserve predict` and `roundserve explain`, with a round in this process in the server's place."""

import io
import json

import pytest

from shared.cli._main import main
from shared.project.address import Address
from tests.support.projects import add_round, ask_all, open_round


@pytest.fixture(scope="module")
def service(module_project, checkpoint):
    return open_round(add_round(module_project, "stars/r1", checkpoint("bert", labels=("1", "2", "3"))))


@pytest.fixture
def run(service, monkeypatch, capsys):
    def post(_, path, body):
        ((status, reply),) = ask_all(service, [body], explain=path.startswith("explanations"))
        return status, json.dumps(reply).encode()

    monkeypatch.setattr(Address, "post", post)
    monkeypatch.setattr(Address, "find", lambda _: Address("unused"))
    return lambda *words: (main(list(map(str, words))), *capsys.readouterr())


@pytest.mark.parametrize(("target", "index"), [("1", 0), ("3", 2), ("0", 0)])
def test_a_target_in_digits_is_a_name_before_it_is_an_index(run, target, index):
    _, out, _ = run("explain", "stars", "good day", "--target", target, "--steps", 1, "--json")
    assert json.loads(out)["target"] == index


def test_a_target_that_is_neither_lists_the_labels(run):
    status, _, err = run("explain", "stars", "good day", "--target", 4)
    assert (status, '2 or "3"' in err) == (1, True)


def test_standard_input_must_be_utf8(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("crème".encode("cp1252")), "utf-8"))
    status, _, err = run("predict", "stars", "-")
    assert (status, "not UTF-8 (byte 2)" in err) == (1, True)


def test_a_character_that_the_terminal_lacks_is_spelled_out(run, monkeypatch):
    monkeypatch.setattr("sys.stdout", terminal := io.TextIOWrapper(io.BytesIO(), "latin-1", write_through=True))
    assert run("explain", "stars", "crème 很", "--steps", 1)[0] == 0
    shown = terminal.buffer.getvalue().decode("latin-1")
    assert "crème" in shown and r"\u5f88" in shown


def test_a_handlers_own_insight_is_printed_but_not_drawn(run, monkeypatch, tmp_path):
    monkeypatch.setattr(Address, "post", lambda *_: (200, b'{"importances": [1]}'))
    status, out, err = run("explain", "stars", "tea", "--html", tmp_path / "why.html")
    assert (status, json.loads(out), "--html needs 'spans'" in err) == (1, {"importances": [1]}, True)
