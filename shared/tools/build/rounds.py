"""Building rounds: only those that changed, one builder at a time, and never half an archive."""

import shutil
from collections.abc import Sequence

from filelock import FileLock

from ...config import CONFIG_FILE
from ...errors import BuildError, ConfigError, DownloadError
from ...pipelines import pipeline_for
from ..project import Project, RoundFolder
from ..secrets import ensure_secret
from ..server.properties import write_store_properties
from ..terminal import say, working
from .freshness import fingerprints, why_stale
from .pack import handler_kind, pack

_NEARLY_FULL = 2**16


def build_selection(
    project: Project, names: Sequence[str], *, everything: bool = False, force: bool = False
) -> list[RoundFolder]:
    """Return the rounds that now have an archive. Only one that was not named may fail to download."""
    selected, named = project.select(names, everything=everything), {project.round(name) for name in names}
    ensure_secret()
    built = []
    try:
        for round in selected:
            try:
                build(round, force=force)
                built.append(round)
            except DownloadError as error:
                if round in named:
                    raise
                say(f"Skipping {error}")
    finally:
        write_store_properties(project)
    if not built:
        raise BuildError("no round could be built")
    return built


def build(round: RoundFolder, *, force: bool = False) -> None:
    """Bring the round's archive up to date. If this fails, the archive that was there is untouched."""
    round.config()
    round.archive.parent.mkdir(exist_ok=True)
    with FileLock(round.archive.with_name(f".{round.archive.stem}.lock")):
        reason = "forced" if force else why_stale(round)
        if reason is None:
            say(f"{round.name} is up to date")
            return
        say(f"Building {round.name} ({reason})")
        try:
            _build(round)
        except BuildError as error:
            raise type(error)(f"{round.name}: {error}") from None


def _build(round: RoundFolder) -> None:
    built_from, config = fingerprints(round, ()), round.config()
    try:
        pipeline = pipeline_for(config.mode)
        settings = config.read_mode_keys(pipeline.settings_type)
    except ConfigError as error:
        raise ConfigError(f"{round.directory / CONFIG_FILE}: {error}") from None
    handler_kind(round)  # a faulty handler fails now, not after the export

    from .workshop import Workshop  # loads torch, which an up-to-date round never needs

    scratch = round.archive.with_name(f".{round.archive.stem}.build")
    shutil.rmtree(scratch, ignore_errors=True)  # what a killed build left
    try:
        workshop = Workshop(round, config, scratch / "contents")
        workshop.directory.mkdir(parents=True)
        pipeline.build(workshop, settings)
        with working(f"Packing {round.archive.name}"):
            built_from = fingerprints(round, sorted(workshop.local_inputs)) | built_from
            record = pack(round, config, workshop.directory, workshop.models, built_from)
    except Exception:
        # Each library has its own error for this, and few of them say it plainly.
        if shutil.disk_usage(round.archive.parent).free < _NEARLY_FULL:
            raise BuildError(f"the disk under {round.archive.parent} is full; free some space") from None
        raise
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    say(f"Built {round.name}: {round.archive.stat().st_size / 1e6:.0f} MB, digest {record.digest[:12]}")
