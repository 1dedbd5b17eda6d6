"""An archive that may take a round's place: made beside it, and installed in one step once it has been proved."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock

from ..archive.record import Record
from ..config import CONFIG_FILE, DEPLOYMENT_KEYS
from ..errors import BuildError, ConfigError, MissingInput
from ..files import failed_write, link_or_copy, read_json_object
from ..project.lock import LOCK_FILE, Lock, Pin
from ..project.project import RoundFolder
from ..terminal import say
from . import repack
from .assemble import assemble, disk_is_full
from .freshness import Built, has_older_code, locked_build, why_stale
from .inputs import observe
from .trial import handler_kind


@dataclass(frozen=True, kw_only=True)
class Options:
    force: bool = False
    """Build whatever has or has not changed, from what the hub has today."""
    locked: bool = False
    """Fail where the round differs from its lock."""
    repack: bool = False
    as_built: bool = False
    """Take the archive that there is, even if it is stale."""
    digest: str | None = None
    """Go back to the build that has it."""
    insist: bool = False
    """Fail, and do not fall back on the archive, if a round has changed and its checkpoint is missing."""


class Candidate:
    def __init__(self, round: RoundFolder, stack: ExitStack) -> None:
        self.round, self._stack = round, stack
        self.archive = round.archive
        """The round's own archive if that will do; else a file in a hidden folder beside it."""
        self._lock: Lock | None = None
        """To be written, if the round's is missing or no longer true."""

    def install(self) -> None:
        """Make it the round's archive. The lock goes first: after a kill, the next command follows it."""
        round = self.round
        if self._lock:
            self._lock.save(round.directory)
        if self.archive == round.archive:
            return
        old, digest = Built.find(round), Record.load(self.archive).digest
        is_another = old and old.record.digest != digest
        if old and is_another:
            _link(round.archive, round.replaced(old.record.digest))
        self.archive = self.archive.replace(round.archive)
        round.replaced(digest).unlink(missing_ok=True)
        say(f"Wrote {round.archive.name}: {round.archive.stat().st_size / 1e6:.0f} MB, digest {digest[:12]}")
        if old and is_another:
            was = old.record.digest[:12]
            say(f"It was {was}, which is kept. To go back: roundserve promote {round.name} --digest {was}")

    @cached_property
    def _draft(self) -> Path:
        """Where a new archive goes. Asking for it waits for any other builder of the round."""
        archive = self.round.archive
        archive.parent.mkdir(exist_ok=True)
        self._stack.enter_context(FileLock(archive.with_name(f".{archive.stem}.lock")))
        scratch = archive.with_name(f".{archive.stem}.build")
        shutil.rmtree(scratch, ignore_errors=True)  # what a killed build left
        self._stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        (scratch / "work").mkdir(parents=True)
        return scratch / "work" / archive.name

    def _prepare(self, options: Options) -> None:
        round = self.round
        if options.digest:
            return self._go_back(options.digest)
        if options.as_built and round.archive.is_file():
            return None
        round.config()
        if options.locked:
            _require_locked_inputs(round)
        if options.repack:
            return self._repack()
        if options.force or _reason(round, options):
            draft = self._draft
            # Asked again, since the builder that we waited for may have done the work.
            if reason := "forced" if options.force else _reason(round, options):
                try:
                    return self._build(draft, reason, options)
                except MissingInput as error:
                    if options.force or options.insist or options.locked or not Built.find(round):
                        raise
                    return say(f"Warning: {round.name} stays as it was built, without your changes: {error}")
        return self._keep()

    def _keep(self) -> None:
        round, built = self.round, Built.read(self.round, self.round.archive)
        lock, digest = Lock.find(round.directory), built.record.digest
        say(
            f"{round.name} is "
            + (f"held at {digest[:12]}, until build --force" if lock and lock.held else "up to date")
        )
        if lock is None:
            self._lock = built.lock if os.access(round.directory, os.W_OK) else None
            if built.record.format == 1 and built.record.handler == "standard" != handler_kind(round):
                say(f"Warning: only TorchServe runs the code in the handler of {round.name}; build it with --force")
        elif lock.digest != digest:
            say(f"Warning: {_another_digest(built.lock, lock)}")
        wanted = read_json_object(round.directory / CONFIG_FILE)
        if changed := [key for key in DEPLOYMENT_KEYS if wanted.get(key) != built.settings.get(key)]:
            say(f"Writing its new {' and '.join(changed)} into the archive")
            self.archive, built = self._draft, Built.read(round, round.archive)  # a builder may have gone before
            settings = built.lock.settings | {key: wanted[key] for key in DEPLOYMENT_KEYS if key in wanted}
            repack.with_settings(built, settings, self.archive)

    def _build(self, draft: Path, reason: str, options: Options) -> None:
        round = self.round
        lock = None if options.force and not options.locked else Lock.find(round.directory)
        if not options.force and (earlier := locked_build(round, lock)):
            say(f"Taking {round.name} back from {earlier.archive} ({reason})")
            self.archive = _link(earlier.archive, draft)
            return
        say(f"Building {round.name} ({reason})")
        old = None if options.force else Built.find(round)
        assemble(round, _pins(round, old, options), draft)
        self.archive, new = draft, Built.read(round, draft).lock
        if lock and options.locked:
            if new.digest != lock.digest:
                raise BuildError(_another_digest(new, lock))
        elif lock is None or new.changes_since(lock):
            self._lock = new
            if lock and not old and lock.digest != new.digest:
                say(f"The digest in {LOCK_FILE} goes from {lock.digest[:12]} to {new.digest[:12]}")
        elif new.digest != lock.digest:
            say(f"Warning: {_another_digest(new, lock)}")

    def _repack(self) -> None:
        if not self.round.archive.is_file():
            raise BuildError("it has no archive to repack; build it")
        draft, built = self._draft, Built.read(self.round, self.round.archive)
        self._lock = None if Lock.find(self.round.directory) else built.lock
        if has_older_code(built.record):
            repack.with_new_code(built, draft)
            self.archive = draft
        else:
            say(f"{self.round.name} has today's code")

    def _go_back(self, digest: str) -> None:
        round = self.round
        builds = [built for path in (round.archive, *round.replaced_builds()) if (built := Built.find(round, path))]
        found = next((each for each in builds if len(digest) >= 12 and each.record.digest.startswith(digest)), None)
        if found is None:
            kept = ", ".join(each.record.digest[:12] for each in builds) or "none"
            raise ConfigError(f"{round.name} has no build {digest!r}; give 12 digits or more of one of these: {kept}")
        # Held, or the next start would build the round's files again, and undo this.
        self._lock = replace(found.lock, held=bool(found.changes(round, None)))
        if found.archive != round.archive:
            self.archive = _link(found.archive, self._draft)


@contextmanager
def candidate(round: RoundFolder, **options: bool | str | None) -> Iterator[Candidate]:
    """Takes `Options`. Until `Candidate.install` is called, the round's archive and lock are as they were."""
    with ExitStack() as stack:
        found = Candidate(round, stack)
        try:
            found._prepare(Options(**options))  # type: ignore[arg-type]
        except Exception as error:
            # Each library has its own error for this, and few of them say it plainly.
            if disk_is_full(round.archive.parent):
                raise BuildError(f"{round.name}: the disk under {round.archive.parent} is full; free space") from None
            if not isinstance(error, MissingInput) and (cause := failed_write(error)):
                raise BuildError(f"{round.name}: cannot write {round.archive}: {cause}") from None
            if isinstance(error, BuildError):
                raise type(error)(f"{round.name}: {error}") from None
            raise
        yield found


def _pins(round: RoundFolder, old: Built | None, options: Options) -> dict[str, Pin]:
    """Without a lock, the archive still knows its commits. Even a forced build must know which names were local."""
    with suppress(ConfigError):  # only a forced build gets here with a broken lock
        if known := Lock.find(round.directory) or (old and old.lock):
            return {name: pin for name, pin in known.inputs.items() if not (options.force and pin.commit)}
    return {}


def _reason(round: RoundFolder, options: Options) -> str | None:
    reason, lock = why_stale(round), Lock.find(round.directory)
    if reason is None and options.locked and lock and lock.digest != Record.load(round.archive).digest:
        return f"its archive is not the one in {LOCK_FILE}"
    return reason


def _require_locked_inputs(round: RoundFolder) -> None:
    lock = Lock.find(round.directory)
    if lock is None:
        raise BuildError(f"it has no {LOCK_FILE}; build it once without --locked, and commit that file")
    if not lock.held and (changes := observe(round, lock, {}).changes_since(lock)):
        listed = "; ".join(f"{name} ({detail})" for name, detail in changes.items())
        raise BuildError(f"it differs from its {LOCK_FILE} in {listed}. Undo that, or build without --locked.")


def _another_digest(found: Lock, lock: Lock) -> str:
    libraries = [f"{name} {old}" for name, old in lock.libraries.items() if found.libraries.get(name, old) != old]
    unknown = "on another machine or, if the handler has code of its own, with another settings.py"
    cause = "The lock was made " + (f"with {', '.join(libraries)}" if libraries else unknown)
    if changes := found.changes_since(lock):
        cause = f"They differ in {', '.join(changes)}"
    return (
        f"the digest here is {found.digest[:12]}, and {LOCK_FILE} has {lock.digest[:12]}. {cause}. "
        "Copy the archive from where it was built, or lock a new one with build --force."
    )


def _link(source: Path, target: Path) -> Path:
    """A second name for the file, or a copy where links are not possible. It appears whole or not at all."""
    target.parent.mkdir(exist_ok=True)
    draft = target.with_name(f".{target.name}")
    draft.unlink(missing_ok=True)
    link_or_copy(source, draft)
    target.unlink(missing_ok=True)  # renaming does nothing if both are one file
    return draft.replace(target)
