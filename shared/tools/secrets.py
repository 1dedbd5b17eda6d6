"""The command line's care of the secrets file. Servers only ever read it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from ..keys import Key, secrets_path, write_keys
from .terminal import say


@contextmanager
def locked_secrets_file() -> Iterator[Path]:
    """Hold the file against other commands, so that none overwrites a key that another just made."""
    path = secrets_path()
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield path


def ensure_secret() -> None:
    """Make the secrets file, with a random key, unless there is a secret for every round already."""
    if os.environ.get("ROUNDSERVE_SECRET") or secrets_path().exists():
        return
    with locked_secrets_file() as path:
        if not path.exists():
            write_keys(path, [Key.generate()])
            say(f"Made a signing key in {path}")
