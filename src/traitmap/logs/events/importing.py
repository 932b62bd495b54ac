"""`import_events`: from an app's export to one decision per person and period."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.behavior.candidates import StateVariable, list_state_variables
from traitmap.logs.behavior.log import LOG_COLUMNS
from traitmap.logs.events.mapping import EventMapping, format_duration
from traitmap.logs.events.periods import Episodes, Periods, Status, divide_periods, follow_episodes
from traitmap.logs.events.properties import read_variable
from traitmap.logs.events.result import EventImport
from traitmap.logs.events.timestamps import (
    Clocks,
    Milliseconds,
    parse_timestamps,
    validate_time_span,
)
from traitmap.logs.exclusions import apply_exclusions, partition_rows
from traitmap.logs.ordering import Indices, expand_ranges
from traitmap.progress import track_progress
from traitmap.results import ResultWarning
from traitmap.storage import FilePath, read_toml, record_input, track_inputs, validate_settings
from traitmap.tables import Source, Table, normalize_name, read_table
from traitmap.worlds import World, load_world


class _Events(NamedTuple):
    """The rows that have a person, a type and a time within the export. `end` is by person."""

    table: Table
    people: list[str]
    person: Indices
    utc: Milliseconds
    end: Milliseconds
    clocks: Clocks


@track_inputs
def import_events(
    mapping: FilePath | Mapping[str, Any],
    *,
    events: Source | None = None,
    world: World | FilePath | None = None,
) -> EventImport:
    """Turn an app's export of events into a behavior log.

    Each period from a person's first event is one decision. A state variable that the events lack
    is derived where the history determines it, and is otherwise left blank for `fit` to sum out.

    Args:
        mapping: A TOML file, or its keys, that says which events are which actions.
        events: The export, instead of the mapping's.
        world: The world, instead of the mapping's.

    Returns:
        The log, with counts of the censored people and the excluded rows.

    Raises:
        InputError: If the mapping is invalid, a cell cannot be read, or no decision results.
    """
    if isinstance(mapping, Mapping):
        name, directory = "the mapping", Path()
        settings = validate_settings(mapping, EventMapping, name)
    else:
        name, directory = str(mapping), Path(mapping).parent
        record_input(mapping)
        settings = read_toml(mapping, EventMapping)
    if events is None:
        events = directory / _require_key(settings.events, "events", name)
    if world is None:
        world = _require_key(settings.world, "world", name)
        world = directory / world if Path(world).suffix else world
    world = load_world(world)
    state = StateVariable(list(world.states), np.arange(len(world.states)))
    # A variable named like one of the log's own columns can only be derived.
    variables = {n: v for n, v in list_state_variables(world).items() if n not in LOG_COLUMNS}
    variables = {"state": state} if world.variables is None else variables
    settings.validate_names(world, list(variables), name)
    with track_progress("Importing events", 3) as advance_progress:
        advance_progress(0)
        table = read_table(events, [settings.person, settings.time, settings.event])
        advance_progress()
        parsed = _parse_events(table, settings)
        advance_progress()
        return _convert_events(parsed, settings, world, variables)


def _require_key(value: str | None, key: str, source: str) -> str:
    if value is None:
        raise InputError(f'{source} lacks the key {key}. Add it, as in {key} = "FILE".')
    return value


def _parse_events(table: Table, settings: EventMapping) -> _Events:
    person, people = table.parse_ids(settings.person, allow_missing=True)
    times = parse_timestamps(table, settings.time)
    is_complete, excluded = partition_rows(
        {
            "without a person": person < 0,
            "without a time": np.isnan(times),
            "without an event type": table.codes(settings.event)[0] < 0,
        }
    )
    is_kept = np.ones(len(table), bool)
    for reason, mask in excluded.items():
        table, is_kept = table.exclude_rows(mask[is_kept], reason), is_kept & ~mask
    person, times = person[is_complete], times[is_complete]
    if not len(table):
        raise InputError(f"{table.name} has no row with a person, a time and an event type.")
    clocks = Clocks(table, settings.time_zone, person, len(people))
    utc = clocks.interpret_times(table, settings.time, times.astype(np.int64), person)
    validate_time_span(table, settings.time, utc, settings.export_end is not None)
    end = clocks.resolve_end(settings.export_end, utc)
    is_late = utc > end[person]
    if is_late.all():
        raise InputError(f"Every event of {table.name} is after export_end. Correct that key.")
    table = table.exclude_rows(is_late, "after export_end")
    return _Events(table, people, person[~is_late], utc[~is_late], end, clocks)


def _convert_events(
    events: _Events, settings: EventMapping, world: World, variables: dict[str, StateVariable]
) -> EventImport:
    table, person = events.table, events.person
    event_type, types = table.codes(settings.event)
    type_ranks, warnings = _rank_event_types(settings, types, table.name)
    rank = type_ranks[event_type]
    periods = divide_periods(settings, events.clocks, person, events.utc, events.end)
    period_rank = periods.select_first_values(rank, rank)
    # The rank -1 selects the last entry.
    names = [*settings.actions, settings.default_action]
    action = pd.Index(world.actions).get_indexer(names).astype(np.int32)[period_rank]
    last_period, counts = periods.offsets[1:] - 1, np.diff(periods.offsets)
    if settings.dropout:
        action[last_period[periods.is_silent]] = world.actions.index(settings.dropout.action)
    # The default action is known only once its period is over.
    limits = counts - (periods.is_open & (period_rank[last_period] < 0))
    event_values = {
        name: read_variable(table, source, name, variables[name])
        for name, source in settings.variables.items()
    }
    observed = {n: periods.select_first_values(v, events.utc) for n, v in event_values.items()}
    episodes = follow_episodes(world, variables, periods, limits, action, observed)
    lengths, status = episodes.lengths, episodes.status
    is_past = periods.event_period >= (periods.offsets[:-1] + lengths)[person]
    is_used, excluded_rows = apply_exclusions(
        table,
        {
            "after the episode ended": is_past & (status == Status.FINISHED)[person],
            "from an unavailable action on": is_past
            & (status == Status.UNAVAILABLE_ACTION)[person],
            "in an unfinished period": is_past,
            "overridden by another action": rank > period_rank[periods.event_period],
        },
    )
    warnings += _warn_of_initial_dropout(settings, world)
    warnings += _warn_of_unavailable_actions(events, world, periods, episodes, action)
    if not lengths.any():
        advice = " ".join(map(str, warnings)) or "No period is over. Shorten it, or set export_end."
        raise InputError(f"{table.name} gives no decision. {advice}")
    rows = expand_ranges(periods.offsets[:-1], lengths)
    step = rows - periods.offsets[:-1].repeat(lengths)
    variable_counts = []
    for name, values in episodes.values.items():
        is_logged = np.zeros(len(action), bool)
        if name in observed:
            is_logged = (observed[name] >= 0) & ~episodes.contradictions[name]
            is_rejected = episodes.contradictions[name][periods.event_period] & is_used
            is_rejected &= event_values[name] == observed[name][periods.event_period]
            warnings += _warn_of_contradictions(table, name, periods, is_rejected)
        logged_count, unknown_count = int(is_logged[rows].sum()), int((values[rows] < 0).sum())
        derived_count = len(rows) - logged_count - unknown_count
        variable_counts.append((name, logged_count, derived_count, unknown_count))
        if name == "state" and unknown_count:
            message = (
                f"The state of {unknown_count:,} decisions is unknown, so `fit` will exclude them. "
                "Map the variable state, or describe the world with [variables]."
            )
            warnings.append(ResultWarning("unknown_states", message, {"count": unknown_count}))
    action_counts = np.zeros((lengths.max(), len(world.actions)), int)
    np.add.at(action_counts, (step, action[rows]), 1)
    ending_counts = np.bincount(episodes.ending + 1, minlength=len(world.states) + 1)[1:]
    return EventImport(
        world=world,
        log=pd.DataFrame(
            {
                "person": _build_column(np.arange(len(lengths)).repeat(lengths), events.people),
                "episode": np.ones(len(rows), np.int8),
                "step": step,
                **{
                    name: _build_variable_column(values[rows], variables[name].labels)
                    for name, values in episodes.values.items()
                },
                "action": _build_column(action[rows], list(world.actions)),
            }
        ),
        people=int(np.count_nonzero(lengths)),
        censored=int(np.count_nonzero((lengths > 0) & (status != Status.FINISHED))),
        silent_dropouts=int(np.count_nonzero(periods.is_silent & (lengths == counts))),
        people_without_decisions=int(np.count_nonzero(lengths == 0)),
        endings=dict(
            zip(world.terminal_states, ending_counts[world.terminal].tolist(), strict=True)
        ),
        action_counts=pd.DataFrame(action_counts, columns=world.actions).rename_axis("step"),
        event_types=pd.DataFrame(
            {
                "event_type": types,
                "action": np.array([*settings.actions, ""])[type_ranks],
                "events": np.bincount(event_type[is_used], minlength=len(types)),
            }
        ),
        variables=pd.DataFrame(
            variable_counts, columns=["variable", "logged", "derived", "unknown"]
        ),
        excluded_rows=excluded_rows,
        encoding=table.encoding,
        assumptions=_format_assumptions(settings, events.end),
        warnings=tuple(warnings),
    )


def _rank_event_types(
    settings: EventMapping, types: list[str], table_name: str
) -> tuple[Indices, list[ResultWarning]]:
    """Return each type's index into the mapping's actions or -1, and warn of absent types."""
    mapped = {name: rank for rank, names in enumerate(settings.actions.values()) for name in names}
    ranks = {normalize_name(name): rank for name, rank in mapped.items()}
    present = [normalize_name(name) for name in types]
    absent = [name for name in mapped if normalize_name(name) not in present]
    messages = [f"{table_name}: {format_unknown_name('event type', n, types)}" for n in absent]
    if len(absent) == len(mapped):
        raise InputError(*messages)
    warnings = [
        ResultWarning("absent_event_type", message, {"event_type": name})
        for name, message in zip(absent, messages, strict=True)
    ]
    return np.array([ranks.get(name, -1) for name in present], np.int32), warnings


def _warn_of_initial_dropout(settings: EventMapping, world: World) -> list[ResultWarning]:
    """An inferred dropout follows an event, so it is never a person's first decision."""
    if settings.dropout is None or (name := settings.dropout.action) in settings.actions:
        return []
    initial_actions = world.action_indices[world.start[world.state_indices] > 0]
    if world.actions.index(name) not in initial_actions:
        return []
    message = (
        f"{world.name} allows {name!r} as the first decision, which events cannot show: the first "
        "period is the one with a person's first event. A fit would conclude that nobody leaves at "
        f"once, and be badly biased. Allow {name!r} only after the first step, as with "
        'when = "week > 1" in its rule.'
    )
    return [ResultWarning("unobservable_dropout", message, {"action": name})]


def _warn_of_unavailable_actions(
    events: _Events, world: World, periods: Periods, episodes: Episodes, action: Indices
) -> list[ResultWarning]:
    people = np.flatnonzero(episodes.status == Status.UNAVAILABLE_ACTION)
    if not len(people):
        return []
    step = int(episodes.lengths[people[0]])
    name = world.actions[action[periods.offsets[people[0]] + step]]
    message = (
        f"The logs of {len(people):,} people stop before an action that {world.name} does not "
        f"allow there, such as {name!r} at step {step} of {events.people[people[0]]!r}. Allow it "
        "in the world, or change the mapping."
    )
    return [ResultWarning("unavailable_action", message, {"people": len(people)})]


def _warn_of_contradictions(
    table: Table, name: str, periods: Periods, is_rejected: NDArray[np.bool_]
) -> list[ResultWarning]:
    if not is_rejected.any():
        return []
    count = len(pd.unique(periods.event_period[is_rejected]))
    message = (
        f"In {count:,} periods, the world cannot reach the logged value of {name}, which counts as "
        f"missing. See {table.format_location(is_rejected.argmax())}. If such changes are real, "
        "add them to the world."
    )
    return [ResultWarning("impossible_value", message, {"variable": name, "periods": count})]


def _build_column(codes: NDArray[np.integer], labels: list[str]) -> pd.Categorical:
    return pd.Categorical.from_codes(codes, pd.Index(labels))


def _build_variable_column(codes: Indices, labels: list[str]) -> Any:
    if all(label.removeprefix("-").isdecimal() and str(int(label)) == label for label in labels):
        return pd.arrays.IntegerArray(np.array(labels).astype(np.int64)[codes], codes < 0)
    return _build_column(codes, labels)


def _format_assumptions(settings: EventMapping, end: Milliseconds) -> str:
    origin = "each person's first event"
    if settings.period_start == "midnight":
        origin = f"midnight before {origin}"
    parts = [
        f"periods of {format_duration(settings.period)} from {origin} "
        f"({settings.time_zone or 'UTC'})",
        f"{settings.default_action} in a period without an action's event",
    ]
    if dropout := settings.dropout:
        parts.append(
            f"{dropout.action} after a final silence of {format_duration(dropout.timeout)}"
        )
    parts.append(f"the export ends at {pd.Timestamp(end.max(), unit='ms'):%Y-%m-%d %H:%M} UTC")
    return f"Assumed: {'; '.join(parts)}."
