"""A new round that needs no build: its archive is made from another round's."""

import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..archive.unpacking import scratch_directory
from ..build.derive import derive
from ..build.freshness import Built
from ..config import CONFIG_FILE
from ..errors import ConfigError
from ..project.project import Project, RoundFolder
from ..project.properties import write_store_properties
from ..terminal import working
from .new_round import drafted, settle_current


def derive_round(
    base: RoundFolder, built: Built, settings: Mapping[str, Any], prove: Callable[[Path], None]
) -> tuple[RoundFolder, str]:
    """The task's next round, with its archive and lock, and what to tell the user of which round is current now.

    `prove` gets the new archive, and may raise. Until it has passed, the project is as it was.
    """
    project = Project(base.root)
    before = project.current(base.task)
    round = RoundFolder(base.task, project.rounds(base.task)[-1].number + 1, base.root)
    values = {**settings, "my_round_id": round.number}
    with scratch_directory(project.archives) as scratch:
        archive = Path(scratch, "work", round.usual_file)
        archive.parent.mkdir()
        with drafted(round, values, base) as draft:
            with working(f"Packing {round.archive.name} from the weights in {base.archive.name}"):
                derive(built, round.number, draft / CONFIG_FILE, archive).save(draft)
            prove(archive)
            if round.directory.exists():
                raise ConfigError(f"another command made {round.name} meanwhile; run this one again")
        # The folder claims the number. After a kill just here, the round is built from its lock.
        try:
            _install(archive, round)
        except BaseException:
            shutil.rmtree(round.directory)
            raise
    advice = settle_current(project, before, round)
    write_store_properties(project)
    return round, advice


def _install(archive: Path, round: RoundFolder) -> None:
    """A round whose folder was deleted may have left an archive under this name, and replies signed by it."""
    if earlier := Built.find(round):
        kept = round.replaced(earlier.record.digest)
        kept.parent.mkdir(exist_ok=True)
        round.archive.replace(kept)
    archive.replace(round.archive)
