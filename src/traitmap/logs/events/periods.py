"""Divide each person's events into periods, and follow the periods through the world."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.logs.behavior.candidates import EMPTY_SET, StateSets, StateVariable
from traitmap.logs.events.mapping import DAY_MS, EventMapping, format_duration
from traitmap.logs.events.timestamps import Clocks, Milliseconds
from traitmap.logs.ordering import Indices
from traitmap.worlds import World

MAX_PERIOD_COUNT = 50_000_000
MAX_PERIODS_PER_PERSON = 100_000


class Status(IntEnum):
    """Why a person's log stops."""

    CENSORED = 0
    FINISHED = 1
    UNAVAILABLE_ACTION = 2


@dataclass(frozen=True)
class Periods:
    """The periods of all people, in one sequence.

    Attributes:
        offsets: Person `i` has the periods from `offsets[i]` up to `offsets[i + 1]`.
        event_period: Each event's period.
        last_active: The period of each person's last event.
        is_silent: For each person, whether their last period stands for a silent dropout.
        is_open: For each person, whether the export ends within their last period.
    """

    offsets: NDArray[np.intp]
    event_period: NDArray[np.intp]
    last_active: NDArray[np.intp]
    is_silent: NDArray[np.bool_]
    is_open: NDArray[np.bool_]

    def select_first_values(self, values: Indices, sort_key: NDArray[np.integer]) -> Indices:
        """Return each period's nonnegative event value with the least `sort_key`, or -1."""
        rows, base = np.flatnonzero(values >= 0), int(values.max()) + 1
        unset = np.iinfo(np.int64).max
        least = np.full(self.offsets[-1], unset)
        keys = (sort_key[rows] - sort_key.min()).astype(np.int64) * base + values[rows]
        np.minimum.at(least, self.event_period[rows], keys)
        return np.where(least == unset, -1, least % max(base, 1)).astype(np.int32)


def divide_periods(
    mapping: EventMapping, clocks: Clocks, person: Indices, utc: Milliseconds, end: Milliseconds
) -> Periods:
    """Count periods on each person's clock from their first event. `end` is by person."""
    people = np.arange(len(end))
    local, local_end = clocks.convert_to_local(utc, person), clocks.convert_to_local(end, people)
    first, last = np.full(len(end), local.max()), np.full(len(end), local.min())
    np.minimum.at(first, person, local)
    np.maximum.at(last, person, local)
    has_events = np.bincount(person, minlength=len(end)) > 0
    if mapping.period_start == "midnight":
        first -= first % DAY_MS
    last_step = (last - first) // mapping.period
    complete_count = (local_end - first) // mapping.period
    if mapping.dropout:
        is_silent = has_events & (local_end - last >= mapping.dropout.timeout)
        counts = last_step + 1 + is_silent
    else:
        is_silent, counts = np.zeros(len(end), bool), np.maximum(last_step + 1, complete_count)
    counts *= has_events
    if counts.sum() > MAX_PERIOD_COUNT or counts.max() > MAX_PERIODS_PER_PERSON:
        raise InputError(
            f"A period of {format_duration(mapping.period)} gives {counts.sum():,} decisions, and "
            f"up to {counts.max():,} for one person. The limits are {MAX_PERIOD_COUNT:,} and "
            f"{MAX_PERIODS_PER_PERSON:,}. Lengthen the period, or split the export by person."
        )
    offsets = np.concatenate([[0], counts.cumsum()])
    event_period = offsets[person] + (local - first[person]) // mapping.period
    is_open = has_events & ~is_silent & (counts > complete_count)
    return Periods(offsets, event_period, offsets[:-1] + last_step, is_silent, is_open)


@dataclass(frozen=True)
class Episodes:
    """The outcome of following each person's periods.

    Attributes:
        lengths: Each person's number of decisions.
        status: Each person's `Status`.
        ending: Each person's terminal state, or -1 if it is unknown or there is none.
        values: For each variable, its code in each period, or -1 if it is undetermined.
        contradictions: For each logged variable, the periods in which its value is impossible.
    """

    lengths: NDArray[np.intp]
    status: NDArray[np.integer]
    ending: Indices
    values: dict[str, Indices]
    contradictions: dict[str, NDArray[np.bool_]]


def follow_episodes(
    world: World,
    variables: Mapping[str, StateVariable],
    periods: Periods,
    limits: NDArray[np.intp],
    action: Indices,
    observed: Mapping[str, Indices],
) -> Episodes:
    """Track everyone's possible states until the world ends or their `limits` of periods do."""
    sets, person_count = StateSets(world), len(limits)
    current = np.full(person_count, sets.start, np.int32)
    period_sets = np.zeros(len(action), np.int32)
    lengths, status = np.zeros(person_count, np.intp), np.full(person_count, Status.CENSORED)
    contradictions = {name: np.zeros(len(action), bool) for name in observed}
    terminal = world.terminal.astype(np.int8)
    is_nonterminal = StateVariable(["no", "yes"], 1 - terminal)
    people = np.flatnonzero(limits)
    while len(people):
        index = periods.offsets[people] + lengths[people]
        states = sets.restrict(current[people], "=", is_nonterminal, np.ones_like(people))
        for name, values in observed.items():
            restricted = sets.restrict(states, name, variables[name], values[index])
            contradictions[name][index] = is_impossible = restricted == EMPTY_SET
            states = np.where(is_impossible, states, restricted)
        period_sets[index] = states
        successors = sets.advance(states, action[index])
        is_available = successors != EMPTY_SET
        status[people[~is_available]] = Status.UNAVAILABLE_ACTION
        people, index = people[is_available], index[is_available]
        current[people] = successors[is_available]
        lengths[people] += 1
        has_ended = sets.find_unique_values(current[people], terminal)  # -1 if it may have.
        is_finished = (has_ended == 1) | (lengths[people] == world.horizon)
        status[people[is_finished]] = Status.FINISHED
        # If the episode may be over, only a later event shows that it is not.
        continues = (has_ended == 0) | (index < periods.last_active[people])
        people = people[~is_finished & continues & (lengths[people] < limits[people])]
    endings = np.where(world.terminal, np.arange(len(terminal)), -1)
    return Episodes(
        lengths,
        status,
        sets.find_unique_values(current, endings),
        {name: sets.find_unique_values(period_sets, v.codes) for name, v in variables.items()},
        contradictions,
    )
