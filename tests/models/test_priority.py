import sys
from concurrent.futures import Future

from shared.models import priority


def test_turns_are_short_until_the_last_work_is_done_or_cancelled(monkeypatch):
    monkeypatch.setattr(priority, "_in_python", set())  # another test may have left work open
    first, second = Future(), Future()
    priority.take_short_turns_until(first)
    priority.take_short_turns_until(second)
    first.set_result(None)
    assert sys.getswitchinterval() < 0.0005
    second.cancel()
    assert sys.getswitchinterval() == 0.005  # Python's default
