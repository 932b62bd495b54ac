"""Parse a table with one row per decision: person, episode, step, state and action."""

from collections.abc import Mapping, Sequence

import numpy as np

from traitmap.errors import InputError
from traitmap.logs.behavior import world_matching as matching
from traitmap.logs.behavior.log import LOG_COLUMNS, BehaviorLog, format_table_notes
from traitmap.logs.behavior.variable_columns import find_candidate_states
from traitmap.logs.exclusions import apply_exclusions
from traitmap.logs.labels import parse_actions, parse_labels
from traitmap.logs.ordering import parse_blocks, parse_timeline
from traitmap.tables import Table
from traitmap.worlds import World


def parse_step_table(
    table: Table,
    world: World | Mapping[str, World],
    extra_columns: Sequence[str],
    require_order: bool,
    allow_hidden: bool,
) -> BehaviorLog:
    """Return the decisions of `table`. `read_behavior_log` describes the arguments."""
    timeline = parse_timeline(table, require_order=require_order)
    people, person, episode, step, order = timeline
    worlds, world_index = matching.select_worlds(table, world)
    actions, candidates, variable_notes = matching.list_actions(worlds), None, list[str]()
    if "state" in table:
        state = matching.parse_states(table, "state", worlds, world_index)
        is_terminal = matching.find_terminal_rows(worlds, world_index, state)
        action = parse_actions(table, actions, is_terminal)
        exclusions = {"without a state": state < 0, "in a terminal state": is_terminal}
    else:
        action, exclusions = parse_labels(table, "action", actions), {}
        candidates, variable_notes = find_candidate_states(
            table, timeline, worlds, world_index, actions, action
        )
        state = candidates.find_known_states()
        if not (is_hidden := (state < 0) & (action >= 0)).any():
            candidates = None
        elif not allow_hidden:
            names = ", ".join(matching.list_variable_names(worlds[0]))
            raise InputError(
                f"{table.format_location(is_hidden.argmax())} does not determine the state, which "
                f"this analysis needs. Give each of {names} on every row."
            )
    state_action = matching.index_state_actions(
        table, worlds, world_index, step, state, actions, action
    )
    counts_from_one = table.numbers("step").min() == 1
    if counts_from_one:
        matching.validate_step_offset(table, worlds, world_index, step, state, state_action)
    has_successor = np.diff(step[order]) == 1
    for column in (person, episode, world_index):
        has_successor &= np.diff(column[order]) == 0
    next_state = np.full(len(table), -1, np.int32)
    next_state[order[:-1][has_successor]] = state[order[1:][has_successor]]
    matching.validate_transitions(table, worlds, world_index, state_action, next_state)

    exclusions["without an action"] = action < 0
    is_included, excluded_rows = apply_exclusions(table, exclusions)
    if not is_included.any():
        raise InputError(f"{table.name} holds no decision: every row lacks a state or an action.")
    used_columns = [*LOG_COLUMNS, "next_state", *extra_columns]
    notes = format_table_notes(table, excluded_rows, worlds, used_columns) + variable_notes
    if counts_from_one and any(map(matching.depends_on_step, worlds)):
        notes.append("The log has no step 0, so its step 1 is the first decision.")
    rows = order[is_included[order]]
    log = BehaviorLog(
        people=people,
        person=person[rows],
        episode=episode[rows],
        step=step[rows],
        actions=actions,
        action=action[rows],
        table=table,
        row_index=rows,
        row_person=person,
        excluded_rows=excluded_rows,
        notes=notes,
        worlds=worlds,
        world_index=world_index[rows],
        state=state[rows],
        state_action=state_action[rows],
        next_state=next_state[rows],
        block=parse_blocks(table)[rows],
        candidates=candidates and candidates._replace(set_index=candidates.set_index[rows]),
    )
    _validate_action_variety(log)
    counts = {
        "Gaps in the steps": log.gap_count,
        "Unfinished episodes": log.unfinished_episode_count,
    }
    if any(counts.values()):
        notes.append(" ".join(f"{label}: {count:,}." for label, count in counts.items() if count))
    return log


def _validate_action_variety(log: BehaviorLog) -> None:
    """Reject a list of one action's occurrences, which omits the steps with any other action."""
    if len(log.actions) > 1 and (log.action == log.action[0]).all() and log.gap_count:
        action = log.actions[log.action[0]]
        raise InputError(
            f"{log.table.name} holds only the action {action!r}, and its steps have gaps "
            f"({log.gap_count:,}), so everyone would appear to choose {action!r} always. Add the "
            "steps with other actions. For an app's events, traitmap import-events does that."
        )
