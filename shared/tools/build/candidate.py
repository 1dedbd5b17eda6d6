"""An archive that may take a round's place, once it has been proved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..project import RoundFolder
from .rounds import build


@dataclass(frozen=True)
class Candidate:
    round: RoundFolder
    archive: Path
    """The round's own archive if that is up to date; else a file in a hidden folder beside it."""

    def install(self) -> None:
        """Make it the round's archive, and write the round's lock. `archive` is then gone from a hidden folder."""


@contextmanager
def candidate(round: RoundFolder, *, as_built: bool = False, digest: str | None = None) -> Iterator[Candidate]:
    """Until `Candidate.install` is called, the round's archive and lock are as they were."""
    if not (as_built and round.archive.is_file()):
        build(round)
    yield Candidate(round, round.archive)
