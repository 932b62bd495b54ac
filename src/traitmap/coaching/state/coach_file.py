"""Read and write a coach's JSON file, which several processes may share."""

from __future__ import annotations

import os
import secrets
import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from traitmap.coaching.decision_model import DecisionModel
from traitmap.coaching.records import Decision, PersonRecord
from traitmap.coaching.state.configuration import FORMAT_KIND, FORMAT_VERSION, Header, decode_header
from traitmap.coaching.state.serialization import decode_person, encode_person
from traitmap.coaching.state.store import Transaction
from traitmap.coaching.state.world_signature import hash_bytes
from traitmap.errors import InputError
from traitmap.storage import (
    FilePath,
    create_format_stamp,
    lock_directory,
    parse_json,
    read_bytes,
    replace_atomically,
    translate_damage_errors,
    translate_write_errors,
)


@dataclass(frozen=True)
class SavedCoach:
    """The parsed content of a file. Its records are decoded once the decision model exists."""

    path: FilePath
    header: Header
    content: dict[str, Any]
    content_hash: str
    read_ns: int

    @classmethod
    def from_file(cls, path: FilePath) -> SavedCoach:
        """Read `path`, or raise InputError."""
        read_ns, raw = time.time_ns(), read_bytes(path)
        content = parse_json(raw, path, FORMAT_KIND)
        return cls(path, decode_header(content, path), content, hash_bytes(raw), read_ns)

    def decode_records(self, model: DecisionModel) -> dict[str, PersonRecord]:
        """Return the records, with contributions that `model` can use, or raise InputError."""
        restored = Transaction()
        with translate_damage_errors(self.path, FORMAT_KIND):
            records = {
                person_id: decode_person(person_id, stored, model.action_names)
                for person_id, stored in self.content["people"].items()
            }
            # Version 1 assumed noise-free users, so its contributions may need recomputing.
            if self.header.version == 1 and not model.estimate_noise({}).empty:
                restored.add_records({key: PersonRecord(r.decisions) for key, r in records.items()})
                for person_id in records:
                    restored.refresh_contribution(person_id, model)
            else:
                restored.add_records(records)
            model.estimate_effects(restored.totals)  # This raises if an array has another shape.
        return restored.list_records()

    def create_writer(self) -> CoachFile:
        """Return a writer that continues this file."""
        # Version 1 has no ID, so all coaches that are loaded from one file use its hash.
        coach_id = str(self.content.get("coach_id") or self.content_hash)
        with translate_damage_errors(self.path, FORMAT_KIND):
            erased_ids = set(map(str, self.content.get("erased", ())))
        content_hashes = {Path(self.path).resolve(): self.content_hash}
        return CoachFile(coach_id, self.read_ns, content_hashes, erased_ids)


@dataclass
class CoachFile:
    """Writes the file of one coach object, and merges the writes of other objects.

    Attributes:
        coach_id: Common to a coach and all that are loaded from its files.
        created_ns: When the object was created or loaded, in nanoseconds since the epoch.
        content_hashes: The hash of the content that it last read or wrote, by file.
        erased_ids: The IDs of erased people's decisions, which a merge must not restore.
    """

    coach_id: str = field(default_factory=lambda: secrets.token_hex(8))
    created_ns: int = field(default_factory=time.time_ns)
    content_hashes: dict[Path, str] = field(default_factory=dict)
    erased_ids: set[str] = field(default_factory=set)

    def save(
        self,
        path: FilePath,
        header: Header,
        model: DecisionModel,
        transaction: Transaction,
        *,
        can_merge: bool,
    ) -> None:
        """Merge concurrent writes into `transaction`, and replace `path` atomically.

        Raises:
            InputError: If `path` is not writable, or has decisions that cannot be merged.
        """
        directory = Path(path).resolve().parent
        with translate_write_errors(path):
            directory.mkdir(parents=True, exist_ok=True)
            with lock_directory(directory):
                if saved := self._read_concurrent_write(path):
                    differences = saved.header.list_differences(
                        header.configuration, compare_prior=False
                    )
                    if can_merge and not differences:
                        self._merge_saved(saved, model, transaction)
                    elif saved.content.get("people"):
                        raise InputError(
                            f"Another coach has saved decisions to {path}, and it differs from "
                            f"this one in its {', '.join(differences or ['database'])}. Nothing "
                            "was written. Save this coach to another path."
                        )
                self._write_file(path, header, transaction.list_records())

    def _read_concurrent_write(self, path: FilePath) -> SavedCoach | None:
        if not Path(path).is_file():
            return None
        raw = read_bytes(path)
        if (content_hash := hash_bytes(raw)) == self.content_hashes.get(Path(path).resolve()):
            return None
        try:
            content = parse_json(raw, path, FORMAT_KIND)
        except InputError:
            return None
        stamp = create_format_stamp(FORMAT_KIND, FORMAT_VERSION)
        is_newer = Path(path).stat().st_mtime_ns > self.created_ns
        is_related = content.get("coach_id", content_hash) == self.coach_id
        if content.get("format") != stamp["format"] or not (is_newer or is_related):
            return None
        return SavedCoach(path, decode_header(content, path), content, content_hash, 0)

    def _merge_saved(
        self, saved: SavedCoach, model: DecisionModel, transaction: Transaction
    ) -> None:
        others = saved.decode_records(model)
        self.erased_ids |= saved.create_writer().erased_ids
        for person_id in transaction.list_records() | others:
            local, other = transaction.get_record(person_id), others.get(person_id, PersonRecord())
            decisions = _merge_decisions(local.decisions, other.decisions, self.erased_ids)
            if decisions and decisions == local.decisions:
                continue
            transaction.delete_record(person_id)
            if decisions:
                transaction.put_record(person_id, PersonRecord(decisions), decisions)
                transaction.refresh_contribution(person_id, model)

    def _write_file(self, path: FilePath, header: Header, records: dict[str, PersonRecord]) -> None:
        content = header.to_dict() | {
            "coach_id": self.coach_id,
            "erased": sorted(self.erased_ids),
            "people": {person_id: encode_person(record) for person_id, record in records.items()},
        }
        raw = to_json(content, fallback=float)
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.write(raw)
            file.flush()
            os.fsync(file.fileno())  # The file may be the only copy of these decisions.
        self.content_hashes[Path(path).resolve()] = hash_bytes(raw)


def _merge_decisions(
    local: list[Decision], other: list[Decision], erased_ids: Collection[str]
) -> list[Decision]:
    """Return the decisions of both, those of `other` first, with every outcome of either."""
    merged = {decision.decision_id: decision for decision in other}
    for decision in local:
        known = merged.setdefault(decision.decision_id, decision)
        if decision.outcome is None or decision.decision_id in erased_ids:
            continue
        if known.outcome is None:
            merged[decision.decision_id] = decision
        elif known.outcome.report != decision.outcome.report:  # Two episodes followed one offer.
            copy = replace(decision.recommendation, decision_id=secrets.token_hex(16))
            merged[copy.decision_id] = replace(decision, recommendation=copy)
    # `update` takes the last decision, so one that was pending in either list goes last.
    for latest in [*other[-1:], *local[-1:]]:
        if merged[latest.decision_id].outcome is None:
            merged[latest.decision_id] = merged.pop(latest.decision_id)
    kept = (decision for key, decision in merged.items() if key not in erased_ids)
    return [replace(decision, index=index) for index, decision in enumerate(kept)]
