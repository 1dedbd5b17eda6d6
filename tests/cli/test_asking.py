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


@pytest.mark.parametrize(
    ("flags", "last_line"),
    [((), "completeness error"), (("--method", "occlusion"), "Occlusion, 2 shortened texts")],
)
def test_an_insight_says_how_it_was_found(run, flags, last_line):
    status, out, _ = run("explain", "stars", "good day", *flags)
    assert status == 0 and last_line in out.splitlines()[-1]


def test_an_archive_that_ignores_the_method_is_not_shown_as_occlusion(run, service, monkeypatch, tmp_path):
    def as_released(_, path, body):
        ((status, reply),) = ask_all(service, [{"hypothesis": body["hypothesis"]}], explain=True)
        del reply["method"]
        return status, json.dumps(reply).encode()

    monkeypatch.setattr(Address, "post", as_released)
    file = tmp_path / "why.html"
    status, out, err = run("explain", "stars/r1", "tea", "--method", "occlusion", "--target", 0, "--html", file)
    assert (status, out, file.exists()) == (1, "", False)
    assert "`roundserve build stars/r1 --repack`" in err
    assert run("explain", "stars/r1", "tea", "--method", "integrated_gradients", "--html", file)[0] == 0
    assert "completeness error" in file.read_text()


def test_a_round_with_no_gradients_is_explained_by_occlusion_unless_they_are_named(run, monkeypatch):
    monkeypatch.setattr("shared.models.model.find_spec", lambda _: None)
    assert json.loads(run("explain", "stars", "tea", "--json")[1])["method"] == "occlusion"
    assert '2 or "3"' in run("explain", "stars", "tea", "--target", "five")[2]
    status, _, err = run("explain", "stars", "tea", "--method", "integrated_gradients")
    assert (status, "which this deployment lacks" in err) == (1, True)


def test_an_older_archive_with_no_gradients_needs_repacking(run, monkeypatch):
    refusal = {"message": '"insight" needs PyTorch weights and this round has none'}
    monkeypatch.setattr(Address, "post", lambda *_: (422, json.dumps(refusal).encode()))
    status, _, err = run("explain", "stars", "tea")
    assert (status, "has no gradients" in err, "--repack" in err) == (1, True, True)


def test_standard_input_is_one_text_unless_each_line_is_asked_for(run, service, monkeypatch):
    def replies(*flags):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"\xef\xbb\xbfgood day\r\n\r\n-\r\ncold soup")))
        return [json.loads(line)["prob"] for line in run("predict", "stars", "-", "--json", *flags)[1].splitlines()]

    assert len(replies()) == 1
    assert replies("--lines") == [ask_all(service, [text])[0][1]["prob"] for text in ("good day", "-", "cold soup")]
