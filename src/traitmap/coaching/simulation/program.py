"""Users in a program with a decision at each step: their policies, and the value of each offer.

With an intervention a, user θ takes the state-action b with probability π[b, a, θ], and reaches the
state s' with the true probability P[b, s', θ]. A coach that knows θ has the values

    Q[s, a, θ] = -cost[a] + Σ_b π[b, a, θ] Σ_s' P[b, s', θ] V[s', θ],    V[s, θ] = max_a Q[s, a, θ],

where V is 1 in the target state, and 0 in other terminal states and after the horizon. A state
is a node of the `ProgramGraph`. Users are the last axis of every array, so that inner loops
vectorize.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.csgraph import connected_components, dijkstra

from traitmap.coaching import constants
from traitmap.coaching.simulation.behaviors import get_step_limit
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.coaching.simulation.graph import ProgramGraph
from traitmap.coaching.simulation.responses import Float32s
from traitmap.compiling import compile_kernel
from traitmap.errors import InputError, format_unknown_name
from traitmap.planning import Intervention, log_policy
from traitmap.progress import track_progress
from traitmap.worlds import World
from traitmap.worlds.world import Floats, Indices

_VALUE_TOLERANCE = 1e-6
_MIN_PROBABILITY = 1e-12  # Smaller values would be slow subnormal floats in later products.
_NO_VISITS = np.empty((0, 0, 0), np.float32)


class OfferValues(NamedTuple):
    """The solution of a program. Its arrays have one stage more than the policies.

    Attributes:
        offers: Q, as (stages, states, interventions, users).
        states: V, as (stages, states, users).
        gains: The expected sum of each intervention's later gains before costs, shaped as Q.
        common_offers: The offer in each (stage, state), if all users must get the same.
    """

    offers: Float32s
    states: Float32s
    gains: Float32s
    common_offers: Indices


def find_target_state(world: World, name: object) -> int:
    """Return the index of the terminal state `name`, or raise InputError."""
    if not world.terminal_states:
        raise InputError(
            f'With `decision_point="step"`, `to` is a terminal state, and {world.name} has none. '
            'Add one, or use `decision_point="episode"`.'
        )
    if str(name) not in world.terminal_states:
        raise InputError(format_unknown_name("terminal state", name, world.terminal_states))
    return world.states.index(str(name))


def count_max_steps(world: World) -> int:
    """Return the length of the longest episode, or the step limit if the world has cycles."""
    order, is_acyclic = _order_states(world)
    if not is_acyclic:
        return get_step_limit(world)
    lengths = np.zeros(len(world.states), int)
    offsets = world.outcome_offsets[world.state_action_offsets]
    for state in order:
        lengths[state] = 1 + lengths[world.next_state[offsets[state] : offsets[state + 1]]].max()
    return min(int(lengths.max()), get_step_limit(world))


def count_min_steps(world: World) -> Indices:
    """Return the length of the shortest path from a start to each state, within the horizon."""
    starts = np.flatnonzero(world.start)
    lengths = dijkstra(_build_state_graph(world), indices=starts, unweighted=True, min_only=True)
    max_length = world.horizon - 1 if world.horizon else np.inf
    return np.minimum(np.nan_to_num(lengths, posinf=0), max_length).astype(np.int32)


class Program:
    """A cohort's policies under each intervention, at several multiples of its shift.

    Args:
        cohort: The users and the menu.
        target: The index of the target state.
        multiples: The multiples of each shift to tabulate.

    Attributes:
        graph: The nodes, which are the states of all arrays.
        world: The graph's pattern.
        policies: π, as (stages, state-actions, rows, users). Row 0 has no shift.
        rows: The row of each (intervention, multiple).
        transitions: P, as (outcomes, users).

    Raises:
        InputError: If `policies` would exceed `MAX_PROGRAM_CELLS`.
    """

    def __init__(self, cohort: Cohort, target: int, multiples: Floats) -> None:
        values = cohort.parameter_values
        self.graph = ProgramGraph(cohort.world, cohort.menu, values)
        self.world = world = self.graph.pattern
        self.target, self.user_count = target, cohort.size
        self.costs = np.array([item.cost for item in cohort.menu], np.float32)
        has_effect = [bool(item.mean or item.spread) for item in cohort.menu]
        is_shifted = np.outer(has_effect, multiples) != 0
        self.rows = is_shifted.cumsum().reshape(is_shifted.shape) * is_shifted
        self.stage_count = world.horizon or _count_stages(cohort)
        shape = self.stage_count, len(world.state_indices), int(self.rows.max()) + 1, cohort.size
        if (cell_count := np.prod(shape, dtype=float)) > constants.MAX_PROGRAM_CELLS:
            raise InputError(
                f"Decisions at each step of {world.name} need a table of {cell_count:,.0f} "
                f"probabilities, over the limit of {constants.MAX_PROGRAM_CELLS:,}. Use fewer "
                "states, steps, interventions or simulated people."
            )
        self.policies = np.empty(shape, np.float32)
        self.policies[:, :, 0] = self._compute_policy(values)
        with track_progress("Mapping responses", int(is_shifted.sum())) as advance:
            for index, column in np.argwhere(is_shifted):
                policy = self._compute_shifted_policy(cohort, cohort.menu[index], multiples[column])
                self.policies[:, :, self.rows[index, column]] = policy
                advance()
        transitions = cohort.world.compute_true_probabilities(**values).T
        self.transitions = np.ascontiguousarray(transitions[self.graph.source_outcomes], np.float32)
        self._state_order, is_acyclic = _order_states(world)
        self._sweep_count = 1 if is_acyclic or world.horizon else get_step_limit(world)

    def solve(
        self,
        rows: Sequence[int] | Indices,
        costs: ArrayLike,
        *,
        with_gains: bool = False,
        visits: Float32s = _NO_VISITS,
    ) -> OfferValues:
        """Compute the best use of the interventions that have these `rows` and `costs`.

        Args:
            rows: Each intervention's row of `policies`. The first is no intervention.
            costs: Each intervention's cost.
            with_gains: Whether to compute `OfferValues.gains`.
            visits: Weights as (stages, states, users). If given, all users in a state get the
                offer with the highest weighted value.

        Returns:
            The values.
        """
        world = self.world
        shape = self.stage_count + 1, len(world.states), len(rows), self.user_count
        values = OfferValues(
            offers=np.zeros(shape, np.float32),
            states=np.zeros((*shape[:2], shape[3]), np.float32),
            gains=np.zeros(shape if with_gains else (*shape[:2], 0, shape[3]), np.float32),
            common_offers=np.zeros(shape[:2], np.int32),
        )
        values.offers[:, self.target] = values.states[:, self.target] = 1
        graph = self._state_order, world.state_action_offsets, world.outcome_offsets
        tables = world.next_state, self.transitions, np.array(rows), np.array(costs, np.float32)
        for stage in reversed(range(self.stage_count)):
            next_stage = self.get_next_stage(stage)
            for _ in range(self._sweep_count if next_stage == stage else 1):
                arguments = self.policies[stage], visits, stage, next_stage, *values
                if _back_up_states(*graph, *tables, *arguments) < _VALUE_TOLERANCE:
                    break
        return values

    def get_stage(self, step: int) -> int:
        """Return the stage of the decision that follows `step` others in its episode."""
        return min(step, self.stage_count - 1)

    def get_next_stage(self, stage: int) -> int:
        """Return the stage after `stage`. Without a horizon, the last one repeats."""
        return stage + 1 if self.world.horizon else self.get_stage(stage + 1)

    def _compute_policy(self, parameter_values: dict[str, Floats]) -> Float32s:
        table = np.maximum(self.graph.compute_policy(parameter_values), _MIN_PROBABILITY)
        stages = np.minimum(np.arange(self.stage_count), table.shape[1] - 1)
        return table.astype(np.float32).transpose(1, 2, 0)[stages]

    def _compute_shifted_policy(
        self, cohort: Cohort, item: Intervention, multiple: float
    ) -> Float32s:
        """Average the policy over the shift, whose spread shrinks with a weaker effect."""
        name, node_count = str(item.shifts), constants.SHIFT_NODE_COUNT if item.spread else 1
        nodes, weights = np.polynomial.hermite_e.hermegauss(node_count)
        shifts = item.mean * multiple + item.spread * min(abs(multiple), 1) * nodes
        policies = [
            self._compute_policy(cohort.parameter_values | {name: cohort.shift_parameter(name, x)})
            for x in shifts
        ]
        return np.tensordot((weights / weights.sum()).astype(np.float32), policies, 1)


def _count_stages(cohort: Cohort) -> int:
    """Return the stage count of the user with the highest discount, who has the most."""
    user = cohort.select_users(cohort.parameter_values["discount"].argmax())
    return len(log_policy(cohort.world, **user))


def _build_state_graph(world: World) -> sparse.csr_array:
    sources, size = world.state_indices[world.outcome_state_actions], len(world.states)
    return sparse.csr_array((np.ones(len(sources)), (sources, world.next_state)), (size, size))


def _order_states(world: World) -> tuple[Indices, bool]:
    """Return the nonterminal states, successors first, and whether the world has no cycle."""
    sources = world.state_indices[world.outcome_state_actions]
    components = connected_components(_build_state_graph(world), connection="strong")[1]
    order = np.argsort(components, kind="stable").astype(np.int32)
    is_acyclic = bool((components[world.next_state] < components[sources]).all())
    return order[~world.terminal[order]], is_acyclic


@compile_kernel(fastmath=True)
def _back_up_states(
    state_order: Indices,
    state_action_offsets: Indices,
    outcome_offsets: Indices,
    next_state: Indices,
    transitions: Float32s,
    rows: Indices,
    costs: Float32s,
    policies: Float32s,
    visits: Float32s,
    stage: int,
    next_stage: int,
    offer_values: Float32s,
    state_values: Float32s,
    gains: Float32s,
    common_offers: Indices,
) -> float:
    """Update one stage of an `OfferValues` in place, and return the largest change of a value."""
    user_count, offer_count, gain_count = transitions.shape[1], len(rows), gains.shape[2]
    continuation, max_change = np.empty(user_count, np.float32), 0.0
    best, flow = np.empty(user_count, np.int32), np.empty(user_count, np.float32)
    new_gains = np.empty((gain_count, user_count), np.float32)
    for state in state_order:
        values = offer_values[stage, state]
        state_actions = range(state_action_offsets[state], state_action_offsets[state + 1])
        for offer in range(offer_count):
            values[offer] = -costs[offer]
        for action in state_actions:
            continuation[:] = 0
            for outcome in range(outcome_offsets[action], outcome_offsets[action + 1]):
                successor = state_values[next_stage, next_state[outcome]]
                _add_product(continuation, transitions[outcome], successor)
            for offer in range(offer_count):
                _add_product(values[offer], policies[action, rows[offer]], continuation)
        best[:] = 0
        if len(visits):
            best_total = 0.0
            for offer in range(offer_count):
                total = 0.0
                for user in range(user_count):
                    total += visits[stage, state, user] * values[offer, user]
                if offer == 0 or total > best_total:
                    best_total, common_offers[stage, state] = total, offer
            best[:] = common_offers[stage, state]
        else:
            for offer in range(1, offer_count):
                for user in range(user_count):
                    if values[offer, user] > values[best[user], user]:
                        best[user] = offer
        for user in range(user_count):
            value = values[best[user], user]
            max_change = max(max_change, abs(value - state_values[stage, state, user]))
            state_values[stage, state, user] = value
        if not gain_count:
            continue
        new_gains[:] = 0
        for user in range(user_count):
            offer = best[user]
            new_gains[offer, user] = values[offer, user] + costs[offer] - values[0, user]
        for action in state_actions:
            for user in range(user_count):
                continuation[user] = policies[action, rows[best[user]], user]
            for outcome in range(outcome_offsets[action], outcome_offsets[action + 1]):
                flow[:] = 0
                _add_product(flow, continuation, transitions[outcome])
                for offer in range(1, gain_count):
                    later = gains[next_stage, next_state[outcome], offer]
                    _add_product(new_gains[offer], flow, later)
        for offer in range(gain_count):
            for user in range(user_count):
                gains[stage, state, offer, user] = new_gains[offer, user]
    return max_change


@compile_kernel(fastmath=True)
def _add_product(total: Float32s, first: Float32s, second: Float32s) -> None:
    for index in range(len(total)):
        total[index] += first[index] * second[index]
