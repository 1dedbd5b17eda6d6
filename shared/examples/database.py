"""All that differs between SQLite and PostgreSQL: connecting, locking, migrating and erasing."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, SQLAlchemyError

from ..errors import ConfigError, MissingExtra
from .errors import StoreError
from .schema import VERSION, VERSION_TABLE

_MIGRATION_LOCK = 0x726F756E64  # any number that other programs are unlikely to lock
_alembic_in_use = threading.Lock()  # its context is global


class Database:
    def __init__(self, location: str, wait: float, *, create: bool) -> None:
        self._wait = wait
        self._url = url = _parsed(location)
        self.file = Path(url.database or "") if url.drivername == "sqlite" else None
        self.name = str(self.file or url.set(query={}, drivername="postgresql").render_as_string(hide_password=True))
        if self.file and not (create or self.file.exists()):
            raise StoreError(f"there is no store of examples at {self.file}")
        with self._explained():
            self._engine = _sqlite(url, self.file, wait) if self.file else _postgresql(url)
        self._inode = _inode_of(self.file)
        try:
            self._migrate()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._engine.dispose()

    @property
    def is_gone(self) -> bool:
        """Whether the file was deleted or replaced. SQLite would go on writing to the old one, where nobody reads."""
        return _inode_of(self.file) != self._inode

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._explained(), self._engine.connect() as connection:
            if self.file:
                connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """One transaction, which is on disk when the block ends."""
        if self.is_gone:
            raise StoreError(f"the store of examples at {self.name} was deleted or replaced; start this program again")
        with self._explained(), self._engine.begin() as connection:
            if self.file:  # a reader that turns writer cannot wait for its turn, so take it now
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.execute(sa.select(sa.func.set_config("lock_timeout", f"{self._wait * 1000:.0f}", True)))
            yield connection

    def insert_new(self, table: sa.Table) -> sa.Insert:
        """An insert that passes over a row whose key is taken."""
        return (sqlite.insert(table) if self.file else postgresql.insert(table)).on_conflict_do_nothing()

    def erase_deleted(self, *, thoroughly: bool) -> None:
        """SQLite zeroes what it deletes, but its log keeps old pages, and moved rows leave scraps until a VACUUM."""
        if not self.file:
            return
        with self._explained(), self._engine.connect() as connection:
            if thoroughly:
                connection.exec_driver_sql("VACUUM")
            is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if is_busy and thoroughly:
            raise StoreError(
                f"the rows are deleted, but {self.name}-wal keeps copies while another program reads the store; "
                "close that program, and run this again"
            )

    def _migrate(self) -> None:
        with self.reading() as connection:
            if self._version(connection) == VERSION:
                return
        from alembic import command
        from alembic.config import Config

        with _alembic_in_use, self.writing() as connection:
            if not self.file:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            self._version(connection)  # another process may have been here first
            config = Config(attributes={"connection": connection, "version_table": VERSION_TABLE})
            config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
            command.upgrade(config, VERSION)

    def _version(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table(VERSION_TABLE):
            return None
        version: str | None = connection.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))
        if version and version > VERSION:
            raise StoreError(f"{self.name} has version {version!r}, and this reads up to {VERSION}; upgrade roundserve")
        return version

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            # Later lines may quote a row.
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            for password in filter(None, [self._url.password, *self._url.normalized_query.get("password", ())]):
                cause = cause.replace(password, "***")
            raise StoreError(f"the store of examples at {self.name} cannot be used: {cause}") from None


def _inode_of(file: Path | None) -> int | None:
    with suppress(OSError):
        return file.stat().st_ino if file else None
    return None


def _parsed(location: str) -> sa.URL:
    """No message quotes `location`, in which a password may be anywhere."""
    wanted = "name the store as postgresql://USER:PASSWORD@HOST/DATABASE, or by the path of an SQLite file"
    if "://" not in location:
        if "password=" in location or "host=" in location or location.startswith(("postgres:", "postgresql:")):
            raise ConfigError(wanted)
        return sa.URL.create("sqlite", database=str(Path(location).expanduser().absolute()))
    try:
        url = sa.make_url(location)
    except (ArgumentError, ValueError):
        raise ConfigError(f"the store's URL cannot be read; {wanted}") from None
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return sa.URL.create("sqlite", database=str(Path(str(url.database)).absolute()))
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise ConfigError(wanted)
    if "@" in f"{url.host}{url.database}":
        raise ConfigError("the store's URL has more than one @; in a password, write it as %40")
    return url.set(drivername="postgresql+psycopg")


def _postgresql(url: sa.URL) -> sa.Engine:
    if not find_spec("psycopg"):
        raise MissingExtra("A store in PostgreSQL", "postgresql")
    options = {} if "connect_timeout" in url.query else {"connect_timeout": 10}
    return sa.create_engine(url, hide_parameters=True, pool_pre_ping=True, connect_args=options)


def _sqlite(url: sa.URL, file: Path, wait: float) -> sa.Engine:
    try:
        _create(file)
    except OSError as error:
        raise StoreError(f"the store of examples cannot be kept at {file}: {error.strerror}") from None
    # With no isolation level the driver begins no transaction, and `Database` does.
    options = {"timeout": wait, "isolation_level": None}
    engine = sa.create_engine(url, hide_parameters=True, connect_args=options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        for setting in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {setting}")

    return engine


def _create(file: Path) -> None:
    """Private, in WAL mode, and in a folder of ours ignored by git, whatever the age of the project's .gitignore."""
    file.parent.mkdir(parents=True, exist_ok=True)
    if file.parent.name == ".examples" and not (ignore := file.with_name(".gitignore")).exists():
        ignore.write_text("*\n")
    # Of two processes that turn WAL on at once, SQLite fails one without waiting.
    with FileLock(f"{file}.lock", mode=0o600):
        with suppress(FileExistsError):  # closing a file that SQLite has open would drop its locks
            os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
        with closing(sqlite3.connect(file, timeout=30)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")
