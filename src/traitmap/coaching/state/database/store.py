"""The store that commits every transaction to a database."""

from __future__ import annotations

import json
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from traitmap.coaching.errors import DatabaseError
from traitmap.coaching.records import PersonRecord
from traitmap.coaching.state.configuration import FORMAT_KIND, Header, decode_header
from traitmap.coaching.state.database.backends import create_backend
from traitmap.coaching.state.database.schema import (
    COACH,
    DECISIONS,
    METADATA,
    SCHEMA_VERSION,
    TOTALS,
)
from traitmap.coaching.state.database.transaction import DatabaseTransaction, StoredTotals
from traitmap.coaching.state.serialization import encode_statistics
from traitmap.errors import InputError
from traitmap.storage import translate_damage_errors


class DatabaseStore:
    """A `Store` that keeps no person in memory between transactions.

    Args:
        database: A SQLAlchemy URL, or the path of a SQLite file.

    Attributes:
        location: The URL without its password, for messages.

    Raises:
        InputError: If `database` names neither SQLite nor PostgreSQL.
    """

    def __init__(self, database: object) -> None:
        self._backend = create_backend(database)
        url = self._backend.engine.url
        self.location: str = url.set(query={}).render_as_string(hide_password=True)
        self._lock, self._totals = threading.RLock(), StoredTotals()
        self._active: DatabaseTransaction | None = None
        weakref.finalize(self, self._backend.engine.dispose)

    @contextmanager
    def begin(self, *, read_only: bool = False) -> Iterator[DatabaseTransaction]:
        """Yield a transaction, which commits at the end of the block unless that raises."""
        with self._lock:
            if self._active is not None:
                with self._translate_errors():
                    yield self._active
                return
            with self._translate_errors(), self._backend.engine.connect() as connection:
                self._backend.begin_transaction(connection, read_only)
                transaction = DatabaseTransaction(
                    connection, self._backend, self._totals, read_only
                )
                self._active = transaction
                try:
                    yield transaction
                finally:
                    self._active = None
                transaction.flush()
                connection.commit()
                self._totals = transaction.stored_totals
                if transaction.erased_ids:
                    self._backend.discard_erased(connection)

    def close(self) -> None:
        """Close the connections."""
        with self._lock:
            self._backend.engine.dispose()

    def read_header(self) -> Header | None:
        """Return the stored configuration, or None if no coach has used the database."""
        if not self._backend.has_database():
            return None
        with self.begin(read_only=True) as transaction:
            row = self._read_coach_row(transaction.connection)
        return row and self._decode_header(row)

    def initialize_schema(
        self,
        header: Header,
        records: Mapping[str, PersonRecord] | None = None,
        file_hash: str | None = None,
    ) -> None:
        """Create the tables, or check that they belong to this coach. Then import `records`.

        Args:
            header: The coach's configuration.
            records: The content of a saved coach.
            file_hash: The hash of its file. A file is imported only once, so that repeating the
                import restores no erased person.

        Raises:
            InputError: If the database belongs to another coach, or has decisions already.
        """
        self._backend.create_database()
        with self.begin() as transaction:
            connection = transaction.connection
            self._backend.lock_schema(connection)
            if row := self._read_coach_row(connection):
                self._check_header(self._decode_header(row), header)
            else:
                METADATA.create_all(connection)
                content = json.dumps(header.to_dict())
                connection.execute(
                    COACH.insert(), {"schema_version": SCHEMA_VERSION, "header": content}
                )
                totals = {"revision": "initial", "content": encode_statistics({})}
                connection.execute(TOTALS.insert(), totals)
            if records is None or (row and row.imported_file_hash == file_hash):
                return
            if connection.execute(select(DECISIONS.c.row_id).limit(1)).first():
                raise InputError(
                    f"{self.location} has decisions already, so nothing was imported. Import into "
                    "a new database."
                )
            transaction.add_records(records)
            connection.execute(COACH.update(), {"imported_file_hash": file_hash})

    def _read_coach_row(self, connection: Connection) -> Any:
        if not inspect(connection).has_table(COACH.name):
            return None
        version = connection.execute(select(COACH.c.schema_version)).scalar_one()
        if version > SCHEMA_VERSION:
            raise InputError(
                f"{self.location} has schema version {version}, and this traitmap reads up to "
                f"version {SCHEMA_VERSION}. Upgrade traitmap."
            )
        return connection.execute(select(COACH)).one()

    def _decode_header(self, row: Any) -> Header:
        with translate_damage_errors(self.location, FORMAT_KIND):
            content = dict(json.loads(row.header))
        return decode_header(content, self.location)

    def _check_header(self, stored: Header, current: Header) -> None:
        if differences := stored.list_differences(current.configuration):
            raise InputError(
                f"{self.location} belongs to a coach that differs from this one in its "
                f"{', '.join(differences)}, so what it has learned does not apply. Nothing was "
                "changed. Restore the earlier settings to continue or to export its decisions, or "
                "give another `database` to start anew."
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (SQLAlchemyError, sqlite3.Error) as error:
            # The driver's later lines can quote a row.
            cause = str(getattr(error, "orig", error)).partition("\n")[0].rstrip(".")
            raise DatabaseError(f"The database {self.location} failed: {cause}.") from error
