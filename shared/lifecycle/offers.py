"""The build that a promotion or a trial is about, once it has passed its gates."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from ..archive.record import Record
from ..errors import ArchiveError, ConfigError
from ..project.address import Address
from ..project.project import Project
from ..project.secrets import ensure_secret
from ..project.store import Home
from ..terminal import printable


@dataclass(frozen=True)
class Offer:
    """A build that is to meet live traffic."""

    name: str
    file: str
    """Relative to the store."""
    digest: str | None
    archive: Path | None = None
    """None if the store is on another machine."""


def one_at_a_time(home: Home) -> FileLock:
    """Two changes at once could leave the files and a server disagreeing."""
    home.state.mkdir(0o700, parents=True, exist_ok=True)
    return FileLock(home.state / "promote.lock")


@contextmanager
def local_offer(
    home: Home, name: str, *, as_built: bool, digest: str | None
) -> Iterator[tuple[Offer, Callable[[], object]]]:
    """With the function that makes a new build the round's archive. Until that is called, no file has changed."""
    with ExitStack() as stack:
        archive, found = home.round(name).archive, None
        if isinstance(home, Project):
            from ..build.candidate import candidate  # a store's host may lack the tools that build

            if not os.access(folder := home.round(name).directory.parent, os.W_OK):
                raise ConfigError(f"{folder} is read-only, so it cannot record which round is current")
            ensure_secret()
            found = stack.enter_context(candidate(home.round(name), as_built=as_built, digest=digest))
            archive = found.archive
        if (record := Record.load(archive)).name != name:
            raise ArchiveError(f"{archive} holds {record.name}, not {name}; delete it")
        offer = Offer(name, str(archive.relative_to(home.archives)), record.digest, archive)
        _require_digest(offer, digest)
        yield offer, found.install if found else lambda: None


def remote_offer(server: Address, name: str, *, digest: str | None) -> Offer:
    rows = server.stored()
    offers = {each["round"]: Offer(each["round"], each["file"], each.get("digest")) for each in rows or ()}
    if offers and name not in offers:
        raise ConfigError(f"the store of {server.url} has no {name}; it has {printable(', '.join(offers))}")
    offer = offers.get(name) or Offer(name, f"{name.replace('/', '-')}.mar", None)
    if offers and not offer.digest:
        raise ArchiveError(f"{printable(offer.file)} in the store of {server.url} is damaged; copy it there again")
    _require_digest(offer, digest)
    return offer


def _require_digest(offer: Offer, digest: str | None) -> None:
    if digest is not None and not (len(digest) >= 12 and (offer.digest or "").startswith(digest)):
        raise ConfigError(
            f"{offer.file} is not known to be the build {digest!r} (give 12 digits or more). "
            "Copy that build into the store in its place, or go back to it in its project."
        )
