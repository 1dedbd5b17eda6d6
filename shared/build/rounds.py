"""Building rounds: only those that changed, one builder at a time, and never half an archive."""

import os
from collections.abc import Sequence

from ..archive.record import Record
from ..errors import BuildError, DownloadError
from ..project.project import Project, RoundFolder
from ..project.properties import write_store_properties
from ..project.secrets import ensure_private_key, ensure_secret
from ..terminal import say
from .candidate import candidate


def build_selection(
    project: Project, names: Sequence[str], *, everything: bool = False, **options: bool
) -> list[RoundFolder]:
    """Return the rounds that now have an archive. Only one that was not named may fail to download."""
    selected, named = project.select(names, everything=everything), {project.round(name) for name in names}
    if options.get("repack"):
        selected = [each for each in selected if each in named or each.archive.is_file()]
    ensure_secret()
    built = []
    try:
        for round in selected:
            try:
                build(round, **options)
                built.append(round)
            except DownloadError as error:
                if round in named or options.get("locked"):
                    raise
                say(f"Skipping {error}")
    finally:
        if os.access(project.archives, os.W_OK) or not project.archives.exists():  # it is only for a plain torchserve
            write_store_properties(project)
    if not built:
        raise BuildError("no round could be built" if selected else "no round has an archive to repack; build one")
    return built


def build(round: RoundFolder, **options: bool) -> None:
    """Bring the round's archive up to date, under `candidate.Options`. If this fails, nothing has changed."""
    with candidate(round, **options) as found:
        found.install()
    ensure_private_key(Record.load(round.archive))
