"""What every coach does: make decisions, record outcomes, and export or erase people."""

from __future__ import annotations

import hashlib
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from traitmap.coaching.arguments import build_report, format_state, validate_flag, validate_mapping
from traitmap.coaching.decision_model import DecisionModel
from traitmap.coaching.errors import ConflictError, NotFoundError
from traitmap.coaching.records import Context, Decision, OutcomeReport, PersonRecord, Recommendation
from traitmap.coaching.restrictions import apply_budget, describe_restriction, index_allowed
from traitmap.coaching.state.coach_file import CoachFile, SavedCoach
from traitmap.coaching.state.configuration import Header
from traitmap.coaching.state.log_export import LogTables, describe_decision, write_log_files
from traitmap.coaching.state.store import MemoryStore, Store, Transaction
from traitmap.errors import InputError, import_optional
from traitmap.storage import FilePath, check_not_input

if TYPE_CHECKING:
    from traitmap.coaching.state.database.store import DatabaseStore


class BaseCoach(ABC):
    """A decision model joined to a state store. All methods are safe across threads.

    Attributes:
        options: The index of each intervention, by name. Index 0 is the control.
    """

    def __init__(
        self, model: DecisionModel, header: Header, database: DatabaseStore | None
    ) -> None:
        self._model, self._header = model, header
        self._store: Store = database or MemoryStore()
        if database:
            database.initialize_schema(header)
        self._file = CoachFile()
        self.options = {name: index for index, name in enumerate(model.action_names)}

    def recommend(
        self,
        person: object,
        *,
        state: object = None,
        features: Mapping[str, Any] | None = None,
        allowed: Iterable[str] | None = None,
        available: bool = True,
        request_id: object = None,
    ) -> Recommendation:
        """Decide what to offer a person now. The decision is stored before it is returned.

        Args:
            person: The person's ID, which is converted to text.
            state: The person's state, for a decision at a step: its name, or its variables.
            features: The person's features, or the covariates of the fit that is the prior.
            allowed: The interventions that may be offered, by default all. The control always may.
            available: False if the person must get no intervention. The decision is still logged.
            request_id: An idempotency key. One that this person has used returns that decision,
                and a new one makes a new decision. Without one, an episode's offer repeats until
                its outcome.

        Returns:
            The recommendation, with the `decision_id` that `record_outcome` takes.

        Raises:
            InputError: If an argument is invalid. Nothing is then stored.
            DatabaseError: If the database fails.
        """
        person_id, request_key = str(person), None if request_id is None else str(request_id)
        state_name, values = self._model.validate_context(
            format_state(state), validate_mapping("features", features)
        )
        context = Context(state_name, values, index_allowed(allowed, self.options), time.time())
        if not validate_flag("available", available):
            context = replace(context, allowed=(0,), restriction="unavailable")
        with self._store.begin() as transaction:
            record = transaction.get_record(person_id)
            decision = self._find_repeated_decision(record, context, request_key)
            if decision is None:
                decision = self._make_decision(transaction, person_id, record, context, request_key)
        return decision.recommendation

    def record_outcome(
        self,
        decision_id: str,
        *,
        action: object = None,
        next_state: object = None,
        behavior: str | None = None,
        steps: Iterable[Any] | None = None,
        outcomes: Mapping[str, float | None] | None = None,
        delivered: bool = True,
    ) -> None:
        """Learn from what followed a decision, at any later time. A repeat changes nothing.

        Args:
            decision_id: The recommendation's ID.
            action: What the person did, after a decision at a step.
            next_state: The state to which `action` led, if it is known.
            behavior: The behavior's name, after an episode. It takes precedence over `steps`.
            steps: The episode's (state, action) pairs, in order.
            outcomes: The values of a study's outcomes, by name.
            delivered: False if the offer did not reach the person. It then is no evidence of the
                intervention's effect, and does not count toward the budget.

        Raises:
            NotFoundError: If there is no such decision.
            ConflictError: If the decision has a different outcome, which is kept.
            InputError: If an argument is invalid. Nothing is then stored.
            DatabaseError: If the database fails.
        """
        report = build_report(
            action=action,
            next_state=next_state,
            behavior=behavior,
            steps=steps,
            outcomes=outcomes,
            delivered=delivered,
        )
        with self._store.begin() as transaction:
            person_id, decision = _find_decision(transaction, decision_id)
            if decision.outcome is None:
                self._add_outcome(transaction, person_id, decision, report)
            elif decision.outcome.report != report:
                raise ConflictError(
                    f"Decision {decision_id} already has a different outcome, which is kept."
                )

    def update(self, person: object, behavior: str | None = None, **outcome: Any) -> None:
        """Record the outcome of a person's latest decision. With no values, it is unobserved.

        Args:
            person: The person's ID.
            behavior: As for `record_outcome`.
            **outcome: The other arguments of `record_outcome`, such as `steps` or `action`.

        Raises:
            InputError: If that decision already has an outcome, or an argument is invalid.
        """
        person_id, report = str(person), build_report(behavior=behavior, **outcome)
        with self._store.begin() as transaction:
            decisions = transaction.get_record(person_id).decisions
            if not decisions or decisions[-1].outcome is not None:
                raise InputError(
                    f"No recommendation is pending for {person!r}. Call recommend before update."
                )
            self._add_outcome(transaction, person_id, decisions[-1], report)

    def get_decision(self, decision_id: str) -> dict[str, Any]:
        """Look up a decision.

        Args:
            decision_id: The recommendation's ID.

        Returns:
            The decision as JSON-compatible data, with its time and its `outcome` or None.

        Raises:
            NotFoundError: If there is no such decision.
        """
        with self._store.begin(read_only=True) as transaction:
            person_id, decision = _find_decision(transaction, decision_id)
        return describe_decision(person_id, decision, self._model.action_names)

    def posterior(self, person: object) -> Any:
        """Estimate a person's traits or, without a world, their own effects.

        Args:
            person: The person's ID.

        Returns:
            With a world, a `Population`. For a new person, this is the prior.
        """
        with self._store.begin(read_only=True) as transaction:
            record = transaction.get_record(str(person))
            return self._model.compute_posterior(record, transaction.totals)

    def export_person(self, person: object) -> dict[str, Any]:
        """Return what is known about a person.

        Args:
            person: The person's ID.

        Returns:
            JSON-compatible data with the keys `person`, `posterior` and `decisions`.

        Raises:
            NotFoundError: If the person has no decisions.
        """
        person_id, names = str(person), self._model.action_names
        with self._store.begin(read_only=True) as transaction:
            record = _find_record(transaction, person_id)
            posterior = self._model.describe_person(record, transaction.totals)
        decisions = [describe_decision(person_id, item, names) for item in record.decisions]
        return {"person": person_id, "posterior": posterior, "decisions": decisions}

    def erase_person(self, person: object) -> int:
        """Delete a person's records, and subtract their evidence from what is shared.

        Args:
            person: The person's ID.

        Returns:
            The number of decisions deleted, which is 0 for an unknown person.
        """
        with self._store.begin() as transaction:
            decisions = transaction.get_record(str(person)).decisions
            transaction.delete_record(str(person))
            self._file.erased_ids.update(decision.decision_id for decision in decisions)
        return len(decisions)

    @contextmanager
    def batch_calls(
        self, people: Iterable[object] = (), decision_ids: Iterable[str] = ()
    ) -> Iterator[None]:
        """Run the calls of a `with` block in one database transaction, which commits at its end.

        Args:
            people: The people that the block uses. They are locked and loaded together.
            decision_ids: The same for decisions.

        Yields:
            Nothing. Other threads wait until the block ends.

        Raises:
            DatabaseError: If the database fails. No result of the block may then be used.
        """
        with self._store.begin() as transaction:
            transaction.load_records([str(person) for person in people], list(decision_ids))
            yield

    @property
    def effects(self) -> pd.DataFrame:
        """Each intervention's effect as learned from everyone, with a 90% interval."""
        with self._store.begin(read_only=True) as transaction:
            return self._model.estimate_effects(transaction.totals)

    @property
    def decisions(self) -> pd.DataFrame:
        """One row per decision, with its probability and its outcome, as `trial` reads it."""
        return self._build_log_tables().decisions

    def write_logs(self, folder: FilePath, *, force: bool = False) -> dict[str, int]:
        """Write decisions.csv and study.toml for `trial` and, with a world, log.csv for `fit`.

        Args:
            folder: The output directory.
            force: Overwrite the files that would otherwise be refused.

        Returns:
            The number of rows in each table, by file name.

        Raises:
            InputError: If a file of these names was not written by a coach, was edited since, or
                has decisions that this coach lacks. Nothing is then written.
        """
        return write_log_files(folder, self._build_log_tables(), force=force)

    def save(self, path: FilePath) -> None:
        """Store everything but the world as JSON.

        Decisions that another coach object has saved to `path` are first merged into this one,
        under a file lock. An unrelated file that is older than this coach is replaced.

        Args:
            path: The file to write.

        Raises:
            InputError: If `path` cannot be written, or has decisions that cannot be merged.
        """
        check_not_input(self, path)
        with self._store.begin(read_only=True) as transaction:
            can_merge = isinstance(self._store, MemoryStore)
            self._file.save(path, self._header, self._model, transaction, can_merge=can_merge)

    @property
    def database(self) -> str | None:
        """The database's URL without its password, or None if the coach is in memory."""
        return self._store.location

    def close(self) -> None:
        """Close the database connections. A later call opens them again."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _restore_records(self, saved: SavedCoach, database: str | None) -> None:
        """Add the records of a file to this new coach, and continue in `database` if given."""
        records = saved.decode_records(self._model)
        self._file = saved.create_writer()
        if database is None:
            with self._store.begin() as transaction:
                transaction.add_records(records)
        else:
            self._store = store = open_database(database)
            store.initialize_schema(self._header, records, saved.content_hash)

    @abstractmethod
    def _build_log_tables(self) -> LogTables:
        """Return the tables that `write_logs` writes."""

    def _list_records(self) -> dict[str, PersonRecord]:
        with self._store.begin(read_only=True) as transaction:
            return transaction.list_records()

    def _find_repeated_decision(
        self, record: PersonRecord, context: Context, request_id: str | None
    ) -> Decision | None:
        if request_id is not None:
            return next((item for item in record.decisions if item.request_id == request_id), None)
        if self._header.configuration.decision_point != "episode" or not record.decisions:
            return None
        if (latest := record.decisions[-1]).outcome is not None:
            return None
        # The offer is repeated only under the restrictions that it was made under.
        context = self._apply_budget(context, record.decisions[:-1])
        return latest if replace(context, time=latest.context.time) == latest.context else None

    def _apply_budget(self, context: Context, decisions: list[Decision]) -> Context:
        control = self._model.action_names[0]
        return apply_budget(context, self._header.configuration.budget, decisions, control)

    def _make_decision(
        self,
        transaction: Transaction,
        person_id: str,
        record: PersonRecord,
        context: Context,
        request_id: str | None,
    ) -> Decision:
        context, index = self._apply_budget(context, record.decisions), len(record.decisions)
        draw = _draw_uniform(self._header.configuration.seed, person_id, index)
        recommendation = self._model.make_decision(context, record, transaction.totals, draw)
        recommendation = replace(
            recommendation,
            decision_id=secrets.token_hex(16),
            reason=describe_restriction(context) or recommendation.reason,
        )
        decision = Decision(index, request_id, context, recommendation)
        record = PersonRecord([*record.decisions, decision], record.contribution)
        transaction.put_record(person_id, record, [decision])
        return decision

    def _add_outcome(
        self, transaction: Transaction, person_id: str, decision: Decision, report: OutcomeReport
    ) -> None:
        record, totals = transaction.get_record(person_id), transaction.totals
        decision = decision.with_outcome(self._model.build_outcome(decision, report, totals))
        decisions = record.decisions.copy()
        decisions[decision.index] = decision
        record = PersonRecord(decisions, record.contribution)
        record = PersonRecord(decisions, self._model.compute_contribution(record, totals))
        transaction.put_record(person_id, record, [decision])


def open_database(url: str) -> DatabaseStore:
    """Return the store at a SQLAlchemy `url`. Only then is SQLAlchemy imported."""
    import_optional("sqlalchemy", "server")
    from traitmap.coaching.state.database.store import DatabaseStore

    return DatabaseStore(url)


def _find_decision(transaction: Transaction, decision_id: str) -> tuple[str, Decision]:
    if found := transaction.find_decision(str(decision_id)):
        return found
    raise NotFoundError(
        f"There is no decision {decision_id!r}. Give the decision_id of a recommendation. An "
        "erased person's decisions are deleted."
    )


def _find_record(transaction: Transaction, person_id: str) -> PersonRecord:
    if (record := transaction.get_record(person_id)).decisions:
        return record
    raise NotFoundError(f"No decision is stored for the person {person_id!r}.")


def _draw_uniform(seed: int, person_id: str, decision_index: int) -> float:
    """Return a draw in [0, 1) that depends on no state, so a restart cannot correlate draws."""
    key = f"{seed}:{decision_index}:{person_id}".encode(errors="surrogatepass")
    return (int.from_bytes(hashlib.blake2b(key, digest_size=8).digest()) >> 11) / 2**53
