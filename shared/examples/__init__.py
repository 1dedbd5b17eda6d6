"""The store of signed exchanges: attempts, recorded traffic, and their reviews. It needs the extra `examples`.

This module, `records` and `errors` import without the extra. Only `open_store` needs it.
"""

import getpass
import os
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ConfigError, MissingExtra
from ..project.project import Project
from ..project.store import Home
from .errors import StoreError
from .records import Rule

if TYPE_CHECKING:
    from .store import ExampleStore

URL_VARIABLE = "ROUNDSERVE_EXAMPLES_URL"
URL_HELP = f"the store of examples: a postgresql:// URL or an SQLite file (default: {URL_VARIABLE}, or the project's)"
"""For the flag ``--examples URL``."""


def location_of(home: Home | None, url: str | None = None) -> str:
    """`url`, or else the environment's, or else the home's own file. It may hold a password: never print it."""
    if named := url or os.environ.get(URL_VARIABLE):
        return named
    if home is None:
        raise ConfigError(f"there is no project here to keep examples; go to one, or set {URL_VARIABLE}")
    return str(default_file(home))


def default_file(home: Home) -> Path:
    return (home.root if isinstance(home, Project) else home.state) / ".examples" / "examples.db"


def login_name() -> str:
    """The author of attempts that come with no token's name."""
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return "local"


def require_extra(purpose: str) -> None:
    if not (find_spec("sqlalchemy") and find_spec("alembic")):
        raise MissingExtra(purpose, "examples")


def open_store(
    home: Home | None, url: str | None = None, *, rule: Rule | None = None, wait: float = 30, create: bool = True
) -> "ExampleStore":
    """Open the store, making or migrating it if need be. Any number of threads and processes may share one.

    Expired rows are purged. `wait` is how many seconds a write waits for another's lock.
    Without `create`, an SQLite file must exist: a mistyped path would pass for an empty store.
    """
    require_extra("Keeping examples")
    from .database import Database
    from .store import ExampleStore

    rule = rule or Rule.from_environment()
    store = ExampleStore(Database(location_of(home, url), wait, create=create), rule)
    with suppress(StoreError):  # nothing finds them meanwhile, and a reader may have no right to delete
        store.purge()
    return store
