"""A round on another engine or precision, built in scratch space. The round's own files are only read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ...archive.unpacking import scratch_directory
from ...build.assemble import assemble
from ...build.fitted import keeps_scores
from ...build.freshness import Built
from ...build.inputs import round_code
from ...build.pack import copy_files
from ...config import CONFIG_FILE, RoundConfig
from ...errors import BuildError, ConfigError
from ...files import read_json_object, write_json
from ...models import cpus
from ...models.engines import ENGINES, PRECISIONS, engines_with
from ...pipelines.sequence_classification.calibration import KEY
from ...project.lock import Lock, Pin
from ...project.project import RoundFolder

EXACT = "fp32"


class Variant(NamedTuple):
    engine: str
    precision: str

    def __str__(self) -> str:
        return f"{self.engine} {self.precision}"


def variants(own_engine: str, engines: Sequence[str] = (), precisions: Sequence[str] = ()) -> list[Variant]:
    """Those in fp32 come first, whatever `precisions` says, since the others are held to one of them."""
    chosen = sorted(dict.fromkeys(engines or ENGINES), key=lambda engine: engine != own_engine)
    for precision in precisions:
        if not set(chosen) & set(able := engines_with(precision)):
            raise ConfigError(f"{precision} needs {' or '.join(able)} among --engines")
    wanted = dict.fromkeys([EXACT, *(precisions or PRECISIONS)])
    return [Variant(engine, each) for each in wanted for engine in chosen if engine in engines_with(each)]


def loses_calibration(config: RoundConfig, variant: Variant) -> bool:
    return config.get(KEY) is not None and not keeps_scores(config, *variant)


def locked_inputs(round: RoundFolder) -> dict[str, Pin]:
    """Without a lock, an archive still knows its commits."""
    lock = Lock.find(round.directory) or ((archive := Built.find(round)) and archive.lock)
    return dict(lock.inputs) if lock else {}


@dataclass(frozen=True)
class _Draft(RoundFolder):
    """Has its settings and its archive in `scratch`, and finds its inputs where the round itself does."""

    scratch: Path

    @property
    def directory(self) -> Path:
        return self.scratch / "round"

    @property
    def archive(self) -> Path:
        return self.scratch / self.usual_file

    def locate(self, name: str) -> Path | None:
        return RoundFolder(self.task, self.number, self.root).locate(name)


@contextmanager
def built(round: RoundFolder, variant: Variant, pins: Mapping[str, Pin]) -> Iterator[Built]:
    """The variant's archive, for as long as the block lasts."""
    if missing := [name for name in ENGINES[variant.engine].libraries if not find_spec(name)]:
        raise BuildError(f"{' and '.join(missing)} is not installed")
    if variant.precision == "bf16" and not cpus.has_bf16():
        raise BuildError("this CPU has no bf16 instructions")
    with scratch_directory() as scratch:
        draft = _Draft(round.task, round.number, round.root, Path(scratch))
        copy_files(round_code(round), draft.directory)
        settings = read_json_object(round.directory / CONFIG_FILE)
        if loses_calibration(round.config(), variant):  # it is measured at the round's own thresholds all the same
            settings[KEY] |= {"settings": {}}
        changes = {"save_mode": variant.engine, "precision": variant.precision}
        write_json(draft.directory / CONFIG_FILE, settings | changes)
        with scratch_directory() as work:
            try:
                assemble(draft, pins, Path(work, draft.usual_file))
            except BuildError as error:
                raise type(error)(str(error).replace(str(draft.directory), str(round.directory))) from None
            Path(work, draft.usual_file).replace(draft.archive)
        yield Built.read(draft, draft.archive)
