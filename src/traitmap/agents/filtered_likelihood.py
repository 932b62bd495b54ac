"""A planner's likelihood of a log that lacks state variables, which a forward filter sums out.

A choice set is a node of a `BeliefTree`, so people with the same history still share their counts.
The likelihood is that of the actions and the logged variables together: an app often records a
variable with only one action, and conditioning on its value would then bias the traits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from traitmap.agents.belief_tree import BeliefTree, run_forward_filter
from traitmap.agents.conditions import read_condition_column
from traitmap.agents.likelihood import (
    MIN_LOG_PROBABILITY,
    CellLayout,
    ChoiceTable,
    EncodedLog,
    Points,
    SharedValues,
    expand_ranges,
)
from traitmap.agents.planner_likelihood import PlannerLog, encode_planner_log
from traitmap.errors import InputError
from traitmap.logs import BehaviorLog
from traitmap.logs.behavior.candidates import CandidateStates
from traitmap.worlds import World

MAX_ENTRY_COUNT = 20_000_000
_MAX_VALUES_PER_RUN = 8_000_000
_MIN_PROBABILITY = np.float32(np.exp(MIN_LOG_PROBABILITY))


class TransitionGroup(NamedTuple):
    """Consecutive rows of the transition table, under the parameters that the log's columns set."""

    world_index: int
    column_values: dict[str, float]
    outcomes: np.ndarray


@dataclass(frozen=True, eq=False)
class FilteredLog(EncodedLog):
    """A log whose choice sets are histories.

    Attributes:
        entries: The planner's encoding of the candidate states. Its cells are the policy's rows.
        entry_state: The state of each entry of `tree`.
        last_cell: The cell of each person's last decision, or -1.
        scores_variables: Whether the likelihood includes the logged variables. Turn it off for
            choices that were simulated at the logged histories.
    """

    layout: CellLayout
    tree: BeliefTree
    entries: PlannerLog
    entry_state: np.ndarray
    transition_groups: list[TransitionGroup]
    last_cell: np.ndarray
    scores_variables: bool = True

    def build_table(self, worlds: Sequence[World], points: Points) -> "FilteredTable":
        return FilteredTable(self, worlds, points)

    def count_operations(self, worlds: Sequence[World], default_depth: int) -> int:
        return self.entries.count_operations(worlds, default_depth) + len(self.tree.edge_target)


def encode_filtered_log(
    log: BehaviorLog,
    candidates: CandidateStates,
    columns: Sequence[str],
    is_timed: bool,
    with_perseveration: bool,
) -> FilteredLog:
    """Merge the decisions that have the same history, and link each history to its predecessor."""
    values = pd.DataFrame(
        {"": log.world_index} | {n: read_condition_column(log, n) for n in columns}
    )
    condition = values.groupby(list(values), dropna=False).ngroup().to_numpy()
    sizes = np.diff(candidates.offsets)[candidates.set_index]
    follows = log.follows_previous & (np.roll(log.world_index, 1) == log.world_index)
    has_parent = follows & (np.roll(sizes, 1) > 1)
    context = pd.DataFrame({"set": candidates.set_index, "condition": condition})
    for name in list(context):
        context[f"previous_{name}"] = np.where(follows, np.roll(context[name], 1), -1)
    context = context.assign(
        action=log.previous_action, step=log.step if is_timed else log.step > 0
    )
    node = _merge_histories(context.groupby(list(context)).ngroup().to_numpy(), has_parent)
    decision = np.unique(node, return_index=True)[1]  # One of each node.
    sizes = sizes[decision]
    if sizes.sum() > MAX_ENTRY_COUNT:
        raise InputError(
            f"{log.table.name} leaves {sizes.sum():,} possible states, and the limit is "
            f"{MAX_ENTRY_COUNT:,}. Log more of the variables, or use fewer people."
        )
    entry_offsets, entry_node = _compute_offsets(sizes), np.arange(len(decision)).repeat(sizes)
    first_members = candidates.offsets[candidates.set_index[decision]]
    state = candidates.states[expand_ranges(first_members, sizes)]
    rows, pattern = decision[entry_node], _stack_worlds(log)
    stacked_state = state + pattern.first_state[log.world_index[rows]]
    first_pair = pattern.pair_offsets[stacked_state]
    local_pair = first_pair - pattern.pair_offsets[stacked_state - state]
    fields = ("person", "episode", "step", "action", "row_index", "world_index")
    arrays = {name: getattr(log, name)[rows] for name in fields}
    entry_log = replace(log, state=state, state_action=local_pair, **arrays)
    previous_action = log.previous_action[rows] if with_perseveration else None
    entries = encode_planner_log(entry_log, columns, is_timed, previous_action)

    pair_counts = pattern.pair_offsets[stacked_state + 1] - first_pair
    term_entry = np.arange(len(state)).repeat(pair_counts)
    term_pair = expand_ranges(first_pair, pair_counts)
    term_keys = entry_node[term_entry] * len(log.actions) + pattern.action[term_pair]
    order = np.argsort(term_keys, kind="stable")
    term_entry, term_pair = term_entry[order], term_pair[order]
    term_policy = (entries.layout.chosen_cell - first_pair)[term_entry] + term_pair
    cell_keys, term_counts = np.unique(term_keys, return_counts=True)
    term_offsets = _compute_offsets(term_counts)
    chosen_cell = cell_keys.searchsorted(node * len(log.actions) + log.action)

    children = np.flatnonzero(follows[decision])
    parent_cell = chosen_cell[decision - 1]
    counts = term_counts[parent_cell[children]]
    term = expand_ranges(term_offsets[parent_cell[children]], counts)
    outcome_counts = np.diff(pattern.outcome_offsets)[term_pair[term]]
    outcome = expand_ranges(pattern.outcome_offsets[term_pair[term]], outcome_counts)
    edge_node, term = children.repeat(counts).repeat(outcome_counts), term.repeat(outcome_counts)
    stride = len(pattern.pair_offsets)
    target = pd.Index(entry_node * stride + state).get_indexer(
        edge_node * stride + pattern.next_state[outcome]
    )
    edge_node, term, outcome, target = (x[target >= 0] for x in (edge_node, term, outcome, target))
    sources = decision[edge_node] - 1
    outcome -= pattern.first_outcome[log.world_index[sources]]
    edge_transition, groups = _group_transitions(log.worlds, values, sources, outcome)

    start = np.where(log.step[rows] == 0, pattern.start[stacked_state], 0)
    prior = np.where(np.bincount(entry_node, start)[entry_node] > 0, start, 1)
    term_entry -= entry_offsets[entry_node[term_entry]]
    tree = BeliefTree(
        parent=np.where(has_parent[decision], node[decision - 1], -1),
        parent_cell=parent_cell,
        entry_offsets=entry_offsets,
        prior=prior / np.bincount(entry_node, prior)[entry_node],
        edge_offsets=edge_node.searchsorted(np.arange(len(decision) + 1)),
        edge_source=term_entry[term],
        edge_policy=term_policy[term],
        edge_transition=edge_transition,
        edge_target=target - entry_offsets[edge_node],
        term_offsets=term_offsets,
        term_entry=term_entry,
        term_policy=term_policy,
    )
    cell_node, cell_action = np.divmod(cell_keys, len(log.actions))
    categories = _categorize_by_step(log, decision[cell_node], cell_action)
    last_cell = np.where(np.diff(log.person_offsets), chosen_cell[log.person_offsets[1:] - 1], -1)
    layout = CellLayout(chosen_cell, cell_node, *categories)
    return FilteredLog(layout, tree, entries, state, groups, last_cell)


def _compute_offsets(sizes: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], sizes.cumsum()])


def _merge_histories(context: np.ndarray, has_parent: np.ndarray) -> np.ndarray:
    """Return each decision's node: its `context`, and the previous node if it `has_parent`."""
    node, node_count = np.empty(len(context), np.int64), 0
    rows, continues = np.flatnonzero(~has_parent), np.append(has_parent[1:], False)
    keys = context[rows]
    while len(rows):
        codes, distinct = pd.factorize(keys)
        node[rows], node_count = node_count + codes, node_count + len(distinct)
        rows = rows[continues[rows]] + 1
        keys = node[rows - 1] * len(context) + context[rows]
    return node


class _StackedWorlds(NamedTuple):
    """The patterns of a log's worlds, end to end. `next_state` stays within its world."""

    first_state: np.ndarray
    first_outcome: np.ndarray
    pair_offsets: np.ndarray
    outcome_offsets: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    start: np.ndarray


def _stack_worlds(log: BehaviorLog) -> _StackedWorlds:
    worlds, actions = log.worlds, pd.Index(log.actions)
    return _StackedWorlds(
        _compute_offsets(np.array([len(world.states) for world in worlds])),
        _compute_offsets(np.array([len(world.next_state) for world in worlds])),
        _compute_offsets(np.concatenate([np.diff(world.state_action_offsets) for world in worlds])),
        _compute_offsets(np.concatenate([np.diff(world.outcome_offsets) for world in worlds])),
        np.concatenate([actions.get_indexer(w.actions)[w.action_indices] for w in worlds]),
        np.concatenate([world.next_state for world in worlds]),
        np.concatenate([world.start for world in worlds]),
    )


def _group_transitions(
    worlds: list[World], values: pd.DataFrame, decision: np.ndarray, outcome: np.ndarray
) -> tuple[np.ndarray, list[TransitionGroup]]:
    """Return the row of the transition table for each `outcome` of a `decision`, and the rows."""
    columns = [name for name in values if any(name in world.parameters for world in worlds)]
    edges = values[["", *columns]].iloc[decision].reset_index(drop=True)
    row, row_count, groups = np.empty(len(outcome), np.int64), 0, []
    for (world_index, *cells), members in edges.groupby(list(edges), dropna=False):
        outcomes, codes = np.unique(outcome[members.index], return_inverse=True)
        row[members.index], row_count = row_count + codes, row_count + len(outcomes)
        settings = pd.Series(cells, columns, dtype=float).dropna()
        settings = settings.filter(list(worlds[world_index].parameters)).to_dict()
        groups.append(TransitionGroup(world_index, settings, outcomes))
    return row, groups


def _categorize_by_step(
    log: BehaviorLog, decision: np.ndarray, action: np.ndarray
) -> tuple[np.ndarray, pd.DataFrame]:
    """Return the categories of a predictive check, which cannot be states."""
    keys = log.step[decision].astype(np.int64) * len(log.actions) + action
    distinct, category = np.unique(keys, return_inverse=True)
    labels = [
        (f"step {k // len(log.actions)}", log.actions[k % len(log.actions)]) for k in distinct
    ]
    return category, pd.DataFrame(labels, columns=["context", "option"])


class FilteredTable(ChoiceTable):
    """Each cell's probability, given the history and the logged variables. None is stored."""

    def __init__(self, log: FilteredLog, worlds: Sequence[World], points: Points) -> None:
        self._log, self._worlds, self._points = log, worlds, points
        self._point_count = len(next(iter(points.values())))
        self._entry_table = log.entries.build_table(worlds, points)
        self._get_policy = lru_cache(4)(self._compute_policy)
        self._get_transitions = lru_cache(4)(self._compute_transitions)

    def compute_probabilities(
        self, shared: SharedValues, cells: np.ndarray, points: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        probabilities = np.empty((len(cells), points.shape[1]), np.float32)
        stride = max(1, _MAX_VALUES_PER_RUN // self._point_count)
        for start in range(0, len(cells), stride):
            batch = slice(start, start + stride)
            distinct, codes = np.unique(cells[batch], return_inverse=True)
            indices = points[rows[batch]]
            is_used = np.zeros(self._point_count, bool)
            is_used[indices] = True
            tables = [table.compress(is_used, axis=1) for table in self._get_tables(shared)]
            table = self._filter_cells(tables, distinct, with_variables=False)
            probabilities[batch] = table[codes[:, None], (is_used.cumsum() - 1)[indices]]
        return probabilities

    def compute_log_likelihood(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        return self._sum_log_probabilities(shared, counts, self._log.scores_variables)

    def score_choices(self, shared: SharedValues, counts: sparse.csr_array) -> np.ndarray:
        return self._sum_log_probabilities(shared, counts, with_variables=False)

    def _sum_log_probabilities(
        self, shared: SharedValues, counts: sparse.csr_array, with_variables: bool
    ) -> np.ndarray:
        cells, codes = np.unique(counts.indices, return_inverse=True)
        compact = sparse.csr_array(
            (counts.data, codes, counts.indptr), (counts.shape[0], len(cells))
        )
        log_likelihood = np.zeros((counts.shape[0], self._point_count), np.float32)
        stride = max(1, _MAX_VALUES_PER_RUN // self._point_count)
        for start in range(0, len(cells), stride):
            columns, tables = slice(start, start + stride), self._get_tables(shared)
            table = self._filter_cells(tables, cells[columns], with_variables)
            batch = compact if len(cells) <= stride else compact[:, columns]
            log_likelihood += batch @ np.log(table, out=table)
        return log_likelihood

    def compute_final_beliefs(
        self, shared: SharedValues, people: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the state at the last decision of each of `people`, given its action too.

        Returns:
            States with shape (people, K), padded with -1, and their probabilities with shape
            (people, K, points). A person without a decision has only padding.
        """
        log, tree = self._log, self._log.tree
        cells, codes = np.unique(log.last_cell[people], return_inverse=True)
        sizes = np.where(cells < 0, 0, np.diff(tree.term_offsets)[cells])
        terms = expand_ranges(tree.term_offsets[cells], sizes)
        node = log.layout.choice_set[cells].repeat(sizes)
        is_filled = np.arange(sizes.max(initial=1)) < sizes[:, None]
        states = np.full(is_filled.shape, -1)
        states[is_filled] = log.entry_state[tree.entry_offsets[node] + tree.term_entry[terms]]
        beliefs = np.zeros((*states.shape, self._point_count), np.float32)
        weights = run_forward_filter(tree, *self._get_tables(shared), node, (terms, terms + 1))
        beliefs[is_filled] = weights.clip(_MIN_PROBABILITY)
        beliefs /= beliefs.sum(axis=1, keepdims=True).clip(_MIN_PROBABILITY)
        return states[codes], beliefs[codes]

    def _filter_cells(
        self, tables: Sequence[np.ndarray], cells: np.ndarray, with_variables: bool
    ) -> np.ndarray:
        tree, node = self._log.tree, self._log.layout.choice_set[cells]
        ranges = tree.term_offsets[cells], tree.term_offsets[cells + 1]
        table = run_forward_filter(tree, tables[0], tables[1], node, ranges, with_variables)
        return np.maximum(table, _MIN_PROBABILITY, out=table)

    def _get_tables(self, shared: SharedValues) -> tuple[np.ndarray, np.ndarray]:
        used_names = frozenset().union(*(world.used_names for world in self._worlds))
        names = used_names | {"ability"}
        transitions = self._get_transitions(**{n: x for n, x in shared.items() if n in names})
        planned = {n: x for n, x in shared.items() if n != "ability" or n in used_names}
        return self._get_policy(**planned), transitions

    def _compute_policy(self, /, **shared: float) -> np.ndarray:
        return self._entry_table.compute_table(shared)

    def _compute_transitions(self, /, **shared: float) -> np.ndarray:
        parts = [np.empty((0, self._point_count), np.float32)]
        for world_index, column_values, outcomes in self._log.transition_groups:
            world, given = self._worlds[world_index], {**self._points, **shared, **column_values}
            names = [
                name for name in given if name in world.trait_specs or name in world.parameters
            ]
            values = world.resolve_parameters(**{name: given[name] for name in names})
            probabilities, table = world.evaluate_true_dynamics(values)
            rows = probabilities.take(outcomes).evaluate_outcomes(table)
            parts.append(np.broadcast_to(rows, (len(outcomes), self._point_count)))
        return np.ascontiguousarray(np.concatenate(parts, dtype=np.float32))
