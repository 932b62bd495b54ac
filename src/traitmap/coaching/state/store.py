"""The interface of a state store, and the store that stays in memory."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from traitmap.coaching.decision_model import DecisionModel
from traitmap.coaching.records import Decision, PersonRecord, Statistics, replace_contribution


class Transaction:
    """Records by person ID, and the totals of their contributions. A database subclasses it."""

    def __init__(self) -> None:
        self._totals: Statistics = {}
        self._records: dict[str, PersonRecord] = {}
        self._locations: dict[str, tuple[str, int]] = {}  # Person ID and index, by decision ID.

    @property
    def totals(self) -> Statistics:
        """The sum of all contributions. Read it after the record that it is used with."""
        return self._totals

    def load_records(self, person_ids: Sequence[str], decision_ids: Sequence[str] = ()) -> None:
        """Load these people and the owners of these decisions. In memory, they are loaded."""

    def list_records(self) -> dict[str, PersonRecord]:
        """Return all records, in the order in which people were added."""
        return dict(self._records)

    def get_record(self, person_id: str) -> PersonRecord:
        """Return a person's record. An unknown person gets an empty one, which is not stored."""
        if person_id not in self._records:
            self.load_records([person_id])
        return self._records.get(person_id) or PersonRecord()

    def find_decision(self, decision_id: str) -> tuple[str, Decision] | None:
        """Return the person's ID and the decision, or None."""
        if decision_id not in self._locations:
            self.load_records([], [decision_id])
        if decision_id not in self._locations:
            return None
        person_id, index = self._locations[decision_id]
        return person_id, self._records[person_id].decisions[index]

    def put_record(self, person_id: str, record: PersonRecord, changed: Sequence[Decision]) -> None:
        """Store `record`, whose `changed` decisions are new or have gained an outcome."""
        old = self.get_record(person_id).contribution
        self._totals = replace_contribution(self.totals, old, record.contribution)
        self._index_record(person_id, record, changed)

    def delete_record(self, person_id: str) -> None:
        """Delete a person's record, if there is one, and subtract its contribution."""
        record = self.get_record(person_id)
        self._totals = replace_contribution(self.totals, record.contribution, {})
        self._records.pop(person_id, None)
        for decision in record.decisions:
            del self._locations[decision.decision_id]

    def add_records(self, records: Mapping[str, PersonRecord]) -> None:
        """Store the records of people who have none."""
        self.load_records(list(records))
        for person_id, record in records.items():
            self.put_record(person_id, record, record.decisions)

    def refresh_contribution(self, person_id: str, model: DecisionModel) -> None:
        """Recompute a person's contribution from their decisions."""
        record = self.get_record(person_id)
        contribution = model.compute_contribution(record, self.totals)
        self.put_record(person_id, PersonRecord(record.decisions, contribution), [])

    def _index_record(
        self, person_id: str, record: PersonRecord, changed: Sequence[Decision]
    ) -> None:
        self._records[person_id] = record
        for decision in changed:
            self._locations[decision.decision_id] = person_id, decision.index


class Store(Protocol):
    """Hands out one transaction at a time. A nested `begin` joins the enclosing transaction."""

    @property
    def location(self) -> str | None:
        """The database's URL without its password, or None in memory."""

    def begin(self, *, read_only: bool = False) -> AbstractContextManager[Transaction]:
        """Return a context manager that commits at the end of its block."""

    def close(self) -> None:
        """Release the store's connections."""


class MemoryStore:
    """A store in which a transaction is a lock, and changes apply at once."""

    location: str | None = None

    def __init__(self) -> None:
        self._lock, self._content = threading.RLock(), Transaction()

    @contextmanager
    def begin(self, *, read_only: bool = False) -> Iterator[Transaction]:
        """Yield the content, with other threads excluded."""
        with self._lock:
            yield self._content

    def close(self) -> None:
        """Do nothing, since there is no connection."""
