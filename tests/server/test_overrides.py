"""Reading workers, limits and threads. test_store.py has them on servers."""

from types import SimpleNamespace

import pytest

from shared.server.overrides import changes_for, read_overrides, remark_on_strays
from tests.support.projects import add_round


def test_the_most_specific_setting_wins(monkeypatch, project, capsys):
    variables = {"WORKERS": 9, "WORKERS_MY_TASK": 3, "WORKERS_MY_TASK_R2": 4, "WORKERS_TYPO": 5, "THREADS": ""}
    for name, value in (variables | {"LIMIT_QUICK_TOKENS": 7, "LIMIT_TOKENS_MY_TASK_R2": 8}).items():
        monkeypatch.setenv(f"ROUNDSERVE_{name}", str(value))
    overrides = read_overrides("2", None, ["tokens=6"])
    rounds = [("other", 2), ("my-task", 1), ("my-task", 2)]
    assert [changes_for(overrides, SimpleNamespace(task=task, round_id=number)) for task, number in rounds] == [
        {"workers": workers, "tokens": tokens, "quick_tokens": 7} for workers, tokens in ((2, 6), (3, 6), (4, 8))
    ]
    remark_on_strays(overrides, [add_round(project, "my-task/r2", "unused")])
    assert [line.split()[0] for line in capsys.readouterr().err.splitlines()] == ["ROUNDSERVE_WORKERS_TYPO"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("--workers 0", "--workers must be a whole number from 1 to 1024, not '0'"),
        ("--threads many", "--threads must be"),
        ("--limit text=3", "did you mean 'texts'?"),
        ("--limit texts", "--limit texts must be a whole number from 1 up"),
        ("--limit nesting=2", "from 3 to 200"),
        ("ROUNDSERVE_WORKERS_S_R1 1.5", "ROUNDSERVE_WORKERS_S_R1 must be"),
        ("ROUNDSERVE_THREADS -1", "ROUNDSERVE_THREADS must be"),
        ("ROUNDSERVE_LIMIT_WORDS 3", "ROUNDSERVE_LIMIT_WORDS names no setting"),
    ],
)
def test_a_bad_value_is_named_before_any_build(project, run, checkpoint, monkeypatch, given, message):
    round, words = add_round(project, "s/r1", checkpoint()), given.split()
    if not given.startswith("--"):
        monkeypatch.setenv(words.pop(0), words.pop())
    assert message in run(project, "serve", "s", *words, status=1)
    assert not round.archive.exists()
