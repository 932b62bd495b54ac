"""Convert records to and from their stored form, and read the layout of version 1.

A person is stored as {"decisions": [...], "contribution": {...}}, with the field names of
`records`. In version 1, a person has `episodes`, `waiting` (the pending decision) and `messages`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic import ConfigDict, TypeAdapter
from pydantic_core import from_json, to_json

from traitmap.coaching.records import Decision, PersonRecord, Statistics
from traitmap.coaching.state.world_signature import hash_bytes

# A list, since an adapter of a bare dataclass takes no configuration.
_DECISIONS = TypeAdapter(list[Decision], config=ConfigDict(ser_json_inf_nan="constants"))


def encode_decision(decision: Decision) -> str:
    """Return the JSON of a decision."""
    return _DECISIONS.dump_json([decision], warnings=False, fallback=float)[1:-1].decode()


def decode_decisions(texts: Sequence[str]) -> list[Decision]:
    """Invert `encode_decision` for each of `texts`."""
    return _DECISIONS.validate_json(f"[{','.join(texts)}]")


def encode_statistics(statistics: Statistics) -> bytes:
    """Return a line of JSON with each key's shape, then all values as little-endian doubles."""
    shapes = to_json({key: values.shape for key, values in statistics.items()})
    return b"".join([shapes, b"\n", *(x.astype("<f8").tobytes() for x in statistics.values())])


def decode_statistics(content: bytes) -> Statistics:
    """Invert `encode_statistics`."""
    shapes, _, buffer = content.partition(b"\n")
    values, start, statistics = np.frombuffer(buffer, "<f8").copy(), 0, {}
    for key, shape in from_json(shapes).items():
        statistics[key] = values[start : start + math.prod(shape)].reshape(shape)
        start += statistics[key].size
    return statistics


def encode_person(record: PersonRecord) -> dict[str, Any]:
    """Return a person's entry in a file, for `pydantic_core.to_json`."""
    contribution = {key: values.tolist() for key, values in record.contribution.items()}
    return {"decisions": record.decisions, "contribution": contribution}


def decode_person(
    person_id: str, stored: Mapping[str, Any], action_names: Sequence[str]
) -> PersonRecord:
    """Convert a person's entry in a file, or raise LookupError, TypeError or ValueError."""
    if "episodes" in stored:
        stored = _migrate_person(person_id, stored, len(action_names))
    decisions = _DECISIONS.validate_python(stored["decisions"])
    for index, decision in enumerate(decisions):
        if decision.index != index or decision.recommendation.intervention not in action_names:
            raise ValueError(f"Decision {index} of {person_id!r} does not match the menu.")
    contribution = {key: np.array(values, float) for key, values in stored["contribution"].items()}
    return PersonRecord(decisions, contribution)


def _migrate_person(person_id: str, stored: Mapping[str, Any], action_count: int) -> dict[str, Any]:
    pairs: list[Any] = [
        (episode["offer"], _migrate_outcome(episode)) for episode in stored["episodes"]
    ]
    pairs += [(stored["waiting"], None)] if stored["waiting"] else []
    decisions = []
    for index, (offer, outcome) in enumerate(pairs):
        # All coaches that load one file must derive the same ID.
        decision_id = hash_bytes(ascii([person_id, index, offer]).encode())
        decisions.append(
            {
                "index": index,
                "request_id": None,
                "context": {"allowed": tuple(range(action_count))},
                "recommendation": offer | {"decision_id": decision_id},
                "outcome": outcome,
            }
        )
    return {"decisions": decisions, "contribution": stored["messages"]}


def _migrate_outcome(episode: Mapping[str, Any]) -> dict[str, Any]:
    behaviors, steps = episode["behaviors"], episode["steps"]
    return {
        "report": {"behavior": behaviors[0] if len(behaviors) == 1 else None, "steps": steps},
        "behaviors": behaviors,
        "steps": steps,
        "is_explained": episode["explained"],
        "is_truncated": episode.get("truncated", False),
    }
