"""How contenders are warmed up, and how many turns of what length they take."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .contenders.base import Contender, Served
from .stats import Turn, spread_of

_STEADY = 0.05

Play = Callable[[str, int, int], Turn | None]
"""Takes a contender's name, a number of requests and the turn's number. Gives None if the contender failed."""


@dataclass(frozen=True)
class Pace:
    lone_seconds: float = 0.7
    """A turn of one client, whose requests are independent samples."""
    loaded_seconds: float = 2
    fewest_turns: int = 5
    most_turns: int = 9
    warm_up_seconds: float = 12


QUICK = Pace(0.1, 0.1, 2, 2, 0.5)


def warm_up(contender: Contender, pace: Pace) -> None:
    """Texts of one word take a host through thousands of requests in seconds. `race` then warms the engine."""
    if isinstance(contender, Served):
        timer = threading.Timer(pace.warm_up_seconds, (stop := threading.Event()).set)
        timer.start()
        try:
            contender.run([["good"]] * contender.warm_up_requests, 32, stop)
        finally:
            timer.cancel()


def race(entrants: Sequence[str], play: Play, clients: int, pace: Pace) -> dict[str, list[Turn]]:
    """Take turns, so that a slow spell of the machine falls on all alike, until each one's rate is steady."""
    seconds = pace.lone_seconds if clients == 1 else pace.loaded_seconds
    sizes = {name: size for name in entrants if (size := _size(name, play, clients, seconds))}
    turns: dict[str, list[Turn]] = {name: [] for name in sizes}
    for number in range(pace.most_turns):
        # Going back and forth gives nobody the same neighbour or the same end of every round.
        for name in list(turns)[:: -1 if number % 2 else 1]:
            if number < pace.fewest_turns or (spread_of(turns[name]) or 0) > _STEADY:
                if turn := play(name, sizes[name], number):
                    turns[name].append(turn)
                else:
                    del turns[name]
    return turns


def _size(name: str, play: Play, clients: int, seconds: float) -> int | None:
    """How many requests, the same number from each client, fill a turn. Those sent to find out are not counted."""
    each = 1
    while turn := play(name, each * clients, 0):
        filling = max(1, round(each * seconds / turn.seconds))
        # A first request may be slow for being the first, and a lone one may be a short text.
        if turn.seconds > seconds / 3 and (each > 1 or turn.seconds > seconds):
            return filling * clients
        each = max(2 * each, filling // 2)
    return None
