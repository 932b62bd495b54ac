"""Write a coach's log files, and describe one decision as JSON."""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import tomli_w
from pydantic import TypeAdapter

from traitmap.coaching.records import Decision, OutcomeReport
from traitmap.errors import InputError
from traitmap.storage import FilePath, check_outputs, stage_outputs, write_bytes
from traitmap.tables import write_table

LOG_FILE, DECISIONS_FILE, STUDY_FILE = "log.csv", "decisions.csv", "study.toml"
_PRODUCER = "Coach.write_logs"
_REPORT = TypeAdapter(OutcomeReport)
# An outcome can arrive after an export, and a merge can renumber decisions, so neither identifies.
_IDENTIFYING_COLUMNS = ("person", "intervention", "probability", "unaided_chance")


@dataclass(frozen=True)
class LogTables:
    """The decisions with the study that describes them, for `trial`, and the steps, for `fit`."""

    decisions: pd.DataFrame
    study: dict[str, Any]
    steps: pd.DataFrame | None = None


def describe_decision(
    person_id: str, decision: Decision, action_names: Sequence[str]
) -> dict[str, Any]:
    """Return a decision as JSON-compatible data, with names in place of indices."""
    context, recommendation, outcome = decision.context, decision.recommendation, decision.outcome
    return {
        "decision_id": decision.decision_id,
        "intervention": recommendation.intervention,
        "probability": recommendation.probability,
        "reason": recommendation.reason,
        "person": person_id,
        "request_id": decision.request_id,
        "time": format_time(context.time),
        "state": context.state,
        "features": dict(context.features),
        "available": context.restriction != "unavailable",
        "allowed": [action_names[index] for index in context.allowed],
        "restriction": context.restriction,
        "probabilities": dict(zip(action_names, recommendation.probabilities, strict=False)),
        "chance": recommendation.chance,
        "unaided_chance": recommendation.unaided_chance,
        "outcome": outcome and _REPORT.dump_python(outcome.report, mode="json"),
    }


def format_time(time: float) -> str | None:
    """Return a Unix time in ISO 8601, or None for 0, which marks a decision of version 1."""
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds") if time else None


def write_log_files(
    output_directory: FilePath, tables: LogTables, *, force: bool
) -> dict[str, int]:
    """Write the tables and the study file in one transaction. Return each table's row count."""
    frames = {DECISIONS_FILE: tables.decisions}
    frames |= {} if tables.steps is None else {LOG_FILE: tables.steps}
    check_outputs(output_directory, [*frames, STUDY_FILE], producer=_PRODUCER, force=force)
    with stage_outputs(
        output_directory, producer=_PRODUCER, force=force, exclusive=True
    ) as staging:
        for name, frame in frames.items():
            write_table(frame, staging / name)
        write_bytes(staging / STUDY_FILE, tomli_w.dumps(tables.study).encode())
        if not force:
            _check_decisions_kept(Path(output_directory, DECISIONS_FILE), staging / DECISIONS_FILE)
    return {name: len(frame) for name, frame in frames.items()}


def _check_decisions_kept(existing_path: Path, staged_path: Path) -> None:
    """Raise InputError if `existing_path` has decisions that `staged_path` lacks."""
    if not existing_path.is_file():
        return

    def count_decisions(path: Path) -> Counter[tuple[str | None, ...]]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return Counter(
                tuple(map(row.get, _IDENTIFYING_COLUMNS)) for row in csv.DictReader(file)
            )

    if missing_count := (count_decisions(existing_path) - count_decisions(staged_path)).total():
        raise InputError(
            f"{existing_path} has {missing_count:,} decisions that this coach lacks. If their "
            "people were erased, overwrite with `force=True`. Otherwise load the coach that wrote "
            "them, or choose another directory."
        )
