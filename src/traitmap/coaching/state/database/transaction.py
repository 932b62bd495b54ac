"""A unit of work: records are locked and loaded on demand, and their changes are written together.

The totals are locked only while they are written. Since they are additive, a transaction adds its
own change to whatever other processes have committed meanwhile.
"""

from __future__ import annotations

import secrets
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Executable, and_, bindparam, case, select, text

from traitmap.coaching.records import Decision, PersonRecord, Statistics, replace_contribution
from traitmap.coaching.state import serialization
from traitmap.coaching.state.database.backends import Backend
from traitmap.coaching.state.database.schema import CONTRIBUTIONS, DECISIONS, TOTALS
from traitmap.coaching.state.store import Transaction
from traitmap.errors import InputError

MAX_ID_LENGTH = 256
_MAX_KEYS_PER_QUERY = 10_000

_KEYS: Any = bindparam("keys", expanding=True)
_SELECT_RECORDS = select(
    DECISIONS.c.person_id, DECISIONS.c.content, CONTRIBUTIONS.c.content
).outerjoin_from(
    DECISIONS,
    CONTRIBUTIONS,
    and_(DECISIONS.c.decision_index == 0, CONTRIBUTIONS.c.person_id == DECISIONS.c.person_id),
)
_SELECT_ALL_RECORDS = _SELECT_RECORDS.order_by(DECISIONS.c.row_id)
_SELECT_SOME_RECORDS = _SELECT_RECORDS.where(DECISIONS.c.person_id.in_(_KEYS))
_SELECT_OWNERS = select(DECISIONS.c.person_id).where(DECISIONS.c.decision_id.in_(_KEYS))
_SELECT_TOTALS = select(
    TOTALS.c.revision, case((TOTALS.c.revision != bindparam("known"), TOTALS.c.content))
)
_LOCK_TOTALS = _SELECT_TOTALS.with_for_update()
_UPDATE_TOTALS = TOTALS.update()
_INSERT_DECISION = DECISIONS.insert().inline()
_UPDATE_DECISION = DECISIONS.update().where(DECISIONS.c.decision_id == bindparam("key"))
_UPSERT_CONTRIBUTION = text(
    f"INSERT INTO {CONTRIBUTIONS.name} (person_id, content) VALUES (:person_id, :content) "
    "ON CONFLICT (person_id) DO UPDATE SET content = excluded.content"
)


@dataclass(frozen=True)
class StoredTotals:
    """The totals as committed. While `revision` is current, they need not be read again."""

    revision: str = ""
    values: Statistics = field(default_factory=dict)


class DatabaseTransaction(Transaction):
    """The records that one database transaction uses.

    Attributes:
        stored_totals: The totals as last read or written.
        erased_ids: The people whose rows it deletes.
    """

    def __init__(
        self, connection: Connection, backend: Backend, stored_totals: StoredTotals, read_only: bool
    ) -> None:
        super().__init__()
        self.connection, self._backend, self._read_only = connection, backend, read_only
        self.stored_totals, self._totals = stored_totals, stored_totals.values
        self.erased_ids: set[str] = set()
        self._are_totals_current = False
        self._loaded_person_ids: set[str] = set()
        self._searched_decision_ids: set[str] = set()
        # The rows to write, by decision ID or person ID.
        self._inserts: dict[str, dict[str, Any]] = {}
        self._updates: dict[str, dict[str, Any]] = {}
        self._contributions: dict[str, dict[str, Any]] = {}

    @property
    def totals(self) -> Statistics:
        """The totals, no older than any loaded record, with this transaction's changes."""
        if not self._are_totals_current:
            self._read_totals(_SELECT_TOTALS)
        return self._totals

    def load_records(self, person_ids: Sequence[str], decision_ids: Sequence[str] = ()) -> None:
        """Lock and load these people and the owners of these decisions, unless they are loaded."""
        searched = self._searched_decision_ids
        if keys := [
            key for key in decision_ids if key not in self._locations and key not in searched
        ]:
            searched.update(keys)
            owners = self._select_by_keys(_SELECT_OWNERS, filter(_is_valid_id, keys))
            person_ids = [*person_ids, *(row[0] for row in owners)]
        new_ids = {key for key in person_ids if key not in self._loaded_person_ids}
        if not (new_ids := set(filter(_is_valid_id, new_ids))):
            return
        if not self._read_only:
            self._backend.lock_people(self.connection, new_ids)
        for key, record in _decode_rows(
            self._select_by_keys(_SELECT_SOME_RECORDS, new_ids)
        ).items():
            self._index_record(key, record, record.decisions)
        self._loaded_person_ids |= new_ids
        self._are_totals_current = False

    def list_records(self) -> dict[str, PersonRecord]:
        """Return all records, with this transaction's changes, without locking them."""
        stored = _decode_rows(self.connection.execute(_SELECT_ALL_RECORDS))
        return {
            key: item for key, item in stored.items() if key not in self.erased_ids
        } | self._records

    def put_record(self, person_id: str, record: PersonRecord, changed: Sequence[Decision]) -> None:
        """Store `record`. It is encoded now, so that an invalid one cannot fail the commit."""
        if not _is_valid_id(person_id):
            raise InputError(
                f"`person` must have 1 to {MAX_ID_LENGTH} valid Unicode characters, without NUL."
            )
        old = self.get_record(person_id)
        try:
            contents = [serialization.encode_decision(decision) for decision in changed]
        except ValueError as error:
            raise InputError("An argument has text that is not valid Unicode.") from error
        for decision, content in zip(changed, contents, strict=True):
            key = decision.decision_id
            if key in self._inserts or key not in self._locations:
                self._inserts[key] = {
                    "decision_id": key,
                    "person_id": person_id,
                    "decision_index": decision.index,
                    "content": content,
                }
            else:
                self._updates[key] = {"key": key, "content": content}
        if record.contribution is not old.contribution and (
            record.contribution or old.contribution
        ):
            encoded = serialization.encode_statistics(record.contribution)
            self._contributions[person_id] = {"person_id": person_id, "content": encoded}
        super().put_record(person_id, record, changed)

    def delete_record(self, person_id: str) -> None:
        """Delete a person's rows, and any that were still to be written."""
        if not (decisions := self.get_record(person_id).decisions):
            return
        for decision in decisions:
            self._inserts.pop(decision.decision_id, None)
            self._updates.pop(decision.decision_id, None)
        self._contributions.pop(person_id, None)
        self.erased_ids.add(person_id)
        super().delete_record(person_id)

    def flush(self) -> None:
        """Write all changes. The caller then commits."""
        if self.erased_ids:
            for table in (DECISIONS, CONTRIBUTIONS):
                statement = table.delete().where(table.c.person_id == bindparam("key"))
                self.connection.execute(statement, [{"key": key} for key in self.erased_ids])
        writes: list[tuple[Executable, dict[str, Any]]] = [
            (_INSERT_DECISION, self._inserts),
            (_UPDATE_DECISION, self._updates),
            (_UPSERT_CONTRIBUTION, self._contributions),
        ]
        for write, rows in writes:
            if rows:
                self.connection.execute(write, list(rows.values()))
        if self._totals is not self.stored_totals.values:
            if self._backend.has_row_locks:
                self._read_totals(_LOCK_TOTALS)
            self.stored_totals = StoredTotals(secrets.token_hex(8), self._totals)
            content = serialization.encode_statistics(self._totals)
            row = {"revision": self.stored_totals.revision, "content": content}
            self.connection.execute(_UPDATE_TOTALS, row)

    def _read_totals(self, query: Executable) -> None:
        old = self.stored_totals
        revision, content = self.connection.execute(query, {"known": old.revision}).one()
        if content is not None:
            values = serialization.decode_statistics(content)
            self.stored_totals = StoredTotals(revision, values)
            self._totals = replace_contribution(values, old.values, self._totals)
        self._are_totals_current = True

    def _select_by_keys(self, query: Executable, keys: Iterable[str]) -> list[Any]:
        key_list, rows = list(keys), list[Any]()
        for start in range(0, len(key_list), _MAX_KEYS_PER_QUERY):
            chunk = key_list[start : start + _MAX_KEYS_PER_QUERY]
            rows += self.connection.execute(query, {"keys": chunk}).all()
        return rows


def _decode_rows(rows: Iterable[Any]) -> dict[str, PersonRecord]:
    """Convert rows of (person ID, decision, contribution or None)."""
    texts, contributions = defaultdict(list), {}
    for person_id, decision, contribution in rows:
        texts[person_id].append(decision)
        if contribution is not None:
            contributions[person_id] = serialization.decode_statistics(contribution)
    return {
        person_id: PersonRecord(
            sorted(serialization.decode_decisions(items), key=lambda decision: decision.index),
            contributions.get(person_id, {}),
        )
        for person_id, items in texts.items()
    }


def _is_valid_id(key: str) -> bool:
    """Return whether both databases can store and index `key`."""
    is_encodable = key.isascii() or key.encode(errors="replace").decode() == key
    return 0 < len(key) <= MAX_ID_LENGTH and "\0" not in key and is_encodable
