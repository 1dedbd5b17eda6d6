"""An entity-linking archive's models under this checkout's code, for measurements that need more than its replies."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from shared.archive.record import Record
from shared.archive.unpacking import unpack
from shared.config import CONFIG_FILE, RoundConfig
from shared.models.cpus import threads_per_worker
from shared.models.spec import Hardware
from shared.pipelines.base import Round
from shared.pipelines.entity_linking.pipeline import EntityLinking


class Accuracy(NamedTuple):
    gold: int
    precision: float
    recall: float
    f1: float

    def __str__(self) -> str:
        return f"precision {self.precision:.3f}, recall {self.recall:.3f}, F1 {self.f1:.3f}"


def accuracy(texts: Iterable[tuple[set[Any], Collection[Any]]]) -> Accuracy:
    """From what is true of each text, and what was found in it."""
    right = gold = found = 0
    for true, own in texts:
        right, gold, found = right + len(true.intersection(own)), gold + len(true), found + len(own)
    return Accuracy(gold, right / (found or 1), right / (gold or 1), 2 * right / (found + gold or 1))


@contextmanager
def opened(archive: Path) -> Iterator[EntityLinking]:
    with TemporaryDirectory() as scratch:
        unpack(archive, folder := Path(scratch, "round"))
        config, hardware = RoundConfig.load(folder / CONFIG_FILE), Hardware(threads_per_worker())
        yield EntityLinking(Round(folder, config, Record.load(archive), hardware))
