"""Tags such as B-PER, in the IO, BIO, BIOES or BILOU scheme."""

from collections.abc import Container, Sequence

OUTSIDE = "O"
_OPENS, _CLOSES = "BSU", "ELSU"


def split_tag(tag: str) -> tuple[str, str]:
    """Its place in a run, and its kind."""
    return (tag[0], tag[2:]) if tag[1:2] == "-" and tag[0] in f"I{_OPENS}{_CLOSES}" else ("I", tag)


def kinds_of(tags: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(split_tag(tag)[1] for tag in tags if tag != OUTSIDE))


def runs_of(tags: Sequence[str], breaks: Container[int] = ()) -> list[tuple[str, list[int]]]:
    """Each run's kind and positions, those outside included. A new one starts at each of `breaks`."""
    runs: list[tuple[str, list[int]]] = []
    is_open = False
    for position, (mark, kind) in enumerate(map(split_tag, tags)):
        if not is_open or mark in _OPENS or kind != runs[-1][0] or position in breaks:
            runs.append((kind, []))
        runs[-1][1].append(position)
        is_open = mark not in _CLOSES
    return runs
