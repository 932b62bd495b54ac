"""What differs between SQLite and PostgreSQL: connecting, locking and discarding erased data."""

from __future__ import annotations

import sqlite3
import zlib
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, StaticPool, create_engine, event, make_url, text
from sqlalchemy.exc import ArgumentError

from traitmap.errors import InputError, import_optional
from traitmap.storage import lock_directory, translate_write_errors

LOCK_TIMEOUT_SECONDS = 30
_CONNECT_TIMEOUT_SECONDS = 10
_CHECKPOINT_TIMEOUT_MS = 500
_CACHE_KIB = 32_768  # The default of 2 MB does not hold the indexes of 100,000 people.
# People share this many advisory locks, so that an import cannot fill PostgreSQL's lock table.
_PERSON_LOCK_COUNT = 2048
_SCHEMA_LOCK_KEY = -1
_LOCK_NAMESPACE = 0x74726D70
_ACQUIRE_LOCKS = text(
    f"SELECT pg_advisory_xact_lock({_LOCK_NAMESPACE}, key) "
    "FROM unnest(CAST(:keys AS integer[])) AS key"
)


class SqliteBackend:
    """A file with a write-ahead log. A writing transaction locks the whole database."""

    has_row_locks = False

    def __init__(self, url: URL) -> None:
        is_file = url.database not in (None, "", ":memory:")
        self._path = Path(str(url.database)).absolute() if is_file else None
        options = {
            "timeout": LOCK_TIMEOUT_SECONDS,
            "check_same_thread": False,
            "isolation_level": None,  # `begin_transaction` issues BEGIN itself.
        }
        self.engine: Engine = create_engine(
            url.set(database=str(self._path)) if self._path else url,
            connect_args=options,
            poolclass=StaticPool,
            hide_parameters=True,
        )
        event.listen(self.engine, "connect", self._configure_connection)

    def has_database(self) -> bool:
        """Return whether the database exists, without creating it."""
        return self._path is None or self._path.exists()

    def create_database(self) -> None:
        """Create the file if it is missing, readable only by its owner."""
        if self._path and not self._path.exists():
            with translate_write_errors(self._path):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(mode=0o600)

    def begin_transaction(self, connection: Connection, read_only: bool) -> None:
        """Start a transaction. A reader sees a snapshot, and blocks no writer."""
        connection.exec_driver_sql("BEGIN" if read_only else "BEGIN IMMEDIATE")

    def lock_people(self, connection: Connection, person_ids: Iterable[str]) -> None:
        """Do nothing, since `begin_transaction` has locked everyone."""

    def lock_schema(self, connection: Connection) -> None:
        """Do nothing, since `begin_transaction` has locked the schema."""

    def discard_erased(self, connection: Connection) -> None:
        """Empty the write-ahead log, which still holds the deleted rows."""
        # A reader, such as an export, postpones this until the next erasure or the shutdown.
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_CHECKPOINT_TIMEOUT_MS}")
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()
        connection.exec_driver_sql(f"PRAGMA busy_timeout={1000 * LOCK_TIMEOUT_SECONDS}").close()

    def _configure_connection(self, connection: sqlite3.Connection, _: object) -> None:
        if self._path and connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            # SQLite does not wait for a process that changes the mode at the same time.
            with lock_directory(self._path.parent):
                connection.execute("PRAGMA journal_mode=WAL")
        connection.execute("PRAGMA synchronous=FULL")  # A commit survives a power failure.
        connection.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
        connection.execute("PRAGMA secure_delete=ON")  # Deleted rows are overwritten.


class PostgresBackend:
    """A server that several processes share. A transaction locks only the people that it uses."""

    has_row_locks = True

    def __init__(self, url: URL) -> None:
        import_optional("psycopg", "server")
        defaults = {"connect_timeout": str(_CONNECT_TIMEOUT_SECONDS), "client_encoding": "utf8"}
        self.engine: Engine = create_engine(
            url.set(drivername="postgresql+psycopg", query=defaults | dict(url.query)),
            pool_pre_ping=True,  # Reconnect after a restart of the server.
            hide_parameters=True,
        )

    def has_database(self) -> bool:
        """Return True. A missing database fails on connecting."""
        return True

    def create_database(self) -> None:
        """Do nothing, since an administrator creates the database."""

    def begin_transaction(self, connection: Connection, read_only: bool) -> None:
        """Start a transaction. A writer must see what was committed while it waited for a lock."""
        level = "REPEATABLE READ" if read_only else "READ COMMITTED"
        connection.exec_driver_sql(
            f"SET TRANSACTION ISOLATION LEVEL {level}; "
            f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT_SECONDS}s'"
        )

    def lock_people(self, connection: Connection, person_ids: Iterable[str]) -> None:
        """Lock people until the transaction ends. The sorted order prevents deadlocks."""
        keys = {zlib.crc32(person_id.encode()) % _PERSON_LOCK_COUNT for person_id in person_ids}
        connection.execute(_ACQUIRE_LOCKS, {"keys": sorted(keys)})

    def lock_schema(self, connection: Connection) -> None:
        """Exclude other processes that create the tables."""
        connection.execute(_ACQUIRE_LOCKS, {"keys": [_SCHEMA_LOCK_KEY]})

    def discard_erased(self, connection: Connection) -> None:
        """Do nothing, since autovacuum reclaims deleted rows."""


Backend = SqliteBackend | PostgresBackend


def create_backend(database: object) -> Backend:
    """Return the backend for a SQLAlchemy URL or the path of a SQLite file, or raise InputError."""
    location = database.render_as_string(False) if isinstance(database, URL) else str(database)
    try:
        url = (
            make_url(location) if ":/" in location[2:] else URL.create("sqlite", database=location)
        )
        if location and url.get_backend_name() == "sqlite":
            return SqliteBackend(url)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return PostgresBackend(url)
    except InputError:
        raise
    except (ArgumentError, ValueError):
        pass
    # The message omits the URL, which may hold a password.
    raise InputError(
        "`database` must be a SQLite or PostgreSQL URL, such as sqlite:///coach.db or "
        "postgresql://user@host/name."
    )
