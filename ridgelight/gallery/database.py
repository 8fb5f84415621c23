"""Transactions on a gallery's SQLite file or PostgreSQL database. Every wait has a timeout."""

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import BinaryIO, Self
from urllib.parse import quote

from sqlalchemy import (
    Connection,
    Engine,
    NullPool,
    StaticPool,
    create_engine,
    exc,
    func,
    inspect,
    make_url,
    select,
    text,
)

from ridgelight.gallery import schema
from ridgelight.gallery.errors import GalleryCorruptError, GalleryUnavailableError
from ridgelight_core.errors import InputError
from ridgelight_core.path_validation import PARTIAL_PREFIX, validate_writable_directory

_SQLITE_BUSY_TIMEOUT_S = 30
_SQLITE_CORRUPTION_CODES = (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT)
_WRITER_ADVISORY_LOCK_ID = 0x5269646765


class Database:
    """The storage of one gallery.

    Transactions raise `GalleryUnavailableError` if the database is unreachable, unwritable or
    locked until the timeout, and `GalleryCorruptError` if SQLite finds its file malformed.

    Parameters
    ----------
    location : str or Path
        Path of a SQLite file, or a PostgreSQL URL.

    Attributes
    ----------
    path : Path or None
        Absolute path of the SQLite file, or None for PostgreSQL.
    name : str
        The location for messages, without a password.
    """

    def __init__(self, location: str | Path) -> None:
        if location == "":
            raise InputError("the gallery's path is empty")
        self.path = None if "://" in str(location) else Path(location).expanduser().absolute()
        if self.path is None:
            self._engine = _create_engine_from_url(str(location))
            self.name = self._engine.url.set("postgresql", query={}).render_as_string()
        elif self.path.is_dir() or str(location).endswith("/"):
            raise InputError(f"{location} is a directory, but a gallery is a file")
        else:
            self._engine = _create_sqlite_engine(self.path)
            self.name = str(location)

    @classmethod
    @contextmanager
    def create_anonymous(cls, directory: Path | None, name: str) -> Iterator[tuple[Self, BinaryIO]]:
        """Yield an empty SQLite database called `name` in messages, and its open file.

        The file is created in `directory` and unlinked at once, so a killed process leaves no data.
        """
        with tempfile.TemporaryDirectory(prefix=PARTIAL_PREFIX, dir=directory) as directory_name:
            database = cls(path := Path(directory_name) / "snapshot")
            with (
                path.open("w+b") as file,
                closing(sqlite3.connect(path, isolation_level=None)) as connection,
            ):
                with suppress(PermissionError):  # Windows cannot unlink an open file.
                    path.unlink()
                    path.parent.rmdir()
                connection.executescript("PRAGMA journal_mode=MEMORY; PRAGMA synchronous=OFF")
                database.name = name
                database._engine = create_engine(
                    "sqlite://",
                    creator=lambda: connection,
                    poolclass=StaticPool,
                    hide_parameters=True,
                )
                yield database, file

    def close(self) -> None:
        """Close all pooled connections."""
        self._engine.dispose()

    @contextmanager
    def begin_read(self) -> Iterator[Connection]:
        """Yield a connection that takes no writer lock."""
        try:
            with self._engine.begin() as connection:
                yield connection
        except exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            if getattr(error.orig, "sqlite_errorcode", None) in _SQLITE_CORRUPTION_CODES:
                message = f"{self.name} is corrupt, or not a gallery: {cause}"
                raise GalleryCorruptError(message) from None
            raise self._build_unavailable_error(cause) from None
        except exc.TimeoutError:
            raise self._build_unavailable_error("the connection pool is exhausted") from None

    @contextmanager
    def begin_snapshot(self) -> Iterator[Connection]:
        """Yield a read transaction whose statements all see one state of the database."""
        with self.begin_read() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.path else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            yield connection

    @contextmanager
    def begin_write(self, *, wait: bool = True) -> Iterator[Connection]:
        """Yield an atomic transaction that excludes the writers of all processes.

        If `wait` is false and another writer holds the lock, fail without waiting for the timeout.
        """
        with self.begin_read() as connection:
            if self.path:
                if not wait:
                    connection.exec_driver_sql("PRAGMA busy_timeout=0")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                if not wait:  # The commit still waits for readers.
                    connection.exec_driver_sql(f"PRAGMA busy_timeout={_SQLITE_BUSY_TIMEOUT_S}000")
            elif wait:
                connection.execute(select(func.pg_advisory_xact_lock(_WRITER_ADVISORY_LOCK_ID)))
            elif not connection.scalar(
                select(func.pg_try_advisory_xact_lock(_WRITER_ADVISORY_LOCK_ID))
            ):
                raise self._build_unavailable_error("another writer holds the lock")
            yield connection

    def begin_append(self) -> AbstractContextManager[Connection]:
        """Return a transaction for audit events. On PostgreSQL it does not wait for writers."""
        return self.begin_write() if self.path else self.begin_read()

    @contextmanager
    def begin_create(self) -> Iterator[Connection]:
        """Yield a write transaction in which the current schema has been created."""
        if self.path:
            validate_writable_directory(self.path.parent)
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(mode=0o600)
            self.path.chmod(0o600)
        with self.begin_migration() as connection:
            yield connection

    @contextmanager
    def begin_migration(self) -> Iterator[Connection]:
        """Yield a write transaction in which all pending migrations have run."""
        from alembic import command, config, util  # Slow to import, and rarely needed.

        with self.begin_write() as connection:
            alembic_config = config.Config(attributes={"connection": connection})
            alembic_config.set_main_option("script_location", "ridgelight.gallery:migrations")
            try:
                command.upgrade(alembic_config, "head")
            except util.CommandError:
                raise InputError(f"{self.name} was written by a newer Ridgelight") from None
            yield connection

    def contains_gallery(self) -> bool:
        """Return whether a gallery exists. Raise `InputError` if the database has other content."""
        if self.path and not self.path.exists():
            return False
        with self.begin_read() as connection:
            table_names = set(inspect(connection).get_table_names())
        if table_names and not {schema.header.name, "alembic_version"} <= table_names:
            raise InputError(f"{self.name} is a database, but not a gallery")
        return bool(table_names)

    def upgrade_schema(self) -> None:
        """Migrate an older gallery to the current schema."""
        with self.begin_read() as connection:
            version = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if version != schema.VERSION:
            with self.begin_migration():
                pass

    def _build_unavailable_error(self, cause: str) -> GalleryUnavailableError:
        return GalleryUnavailableError(f"the gallery {self.name} cannot be used: {cause}")


def format_sqlite_uri(path: PurePath) -> str:
    """Return the URI of the absolute `path`. SQLite rejects a UNC server as the authority."""
    uri_path = quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file:///{uri_path.removeprefix('/')}"


def _create_sqlite_engine(path: Path) -> Engine:
    def open_connection() -> sqlite3.Connection:
        # mode=rw does not recreate a missing file as an empty database.
        connection = sqlite3.connect(
            f"{format_sqlite_uri(path)}?mode=rw",
            timeout=_SQLITE_BUSY_TIMEOUT_S,
            uri=True,
            isolation_level=None,
        )
        # A corrupt string must not fail the query that reads the other rows.
        connection.text_factory = lambda content: content.decode(errors="replace")
        # With the default rollback journal, secure_delete leaves no copy of a deleted row.
        try:
            connection.executescript(
                "PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON; PRAGMA synchronous=EXTRA"
            )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    # One connection per transaction detects a file that was removed or replaced.
    return create_engine(
        "sqlite://", creator=open_connection, poolclass=NullPool, hide_parameters=True
    )


def _create_engine_from_url(location: str) -> Engine:
    try:
        url = make_url(location)
    except exc.ArgumentError, ValueError:
        raise InputError("the gallery's URL is not postgresql://USER@HOST/DATABASE") from None
    if url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError("a gallery is a file's path or a postgresql:// URL")
    try:
        from ridgelight.gallery.postgres_engine import create_postgres_engine
    except ImportError:
        raise InputError(
            "PostgreSQL needs an extra",
            hint="in Ridgelight's source directory, run pip install '.[postgres]'",
        ) from None
    return create_postgres_engine(url)
