"""The action values of one state, Q = r + ρ P V, without those of actions that cannot be best.

Action elimination keeps one invariant across iterations, steps and users who share P:

    P[a] · reference  ≤  bound[a] + drift       for every state-action a.

When the values change, `drift` grows by their largest increase, which no mean of them can exceed.
"""

import math

from traitmap.solvers.kernels.arithmetic import compute_dot_product
from traitmap.solvers.kernels.arrays import (
    DRIFT,
    MARGIN,
    REWARD_SCALE,
    Floats,
    Graph,
    Terms,
    Workspace,
)
from traitmap.solvers.kernels.compilation import compile_inline
from traitmap.solvers.kernels.lanes import (
    Lanes,
    absolute,
    any_lane,
    get_first_lane,
    load,
    maximum,
    splat,
    store,
    where,
)

# A loop over states is inlined once for each variant, which removes the others' branches from it.
# The first two are for greedy users in a sparse world, and are up to four times as fast.
CONSTANTS, FORMULAS, GENERAL = range(3)

# Relative to magnitudes. It covers ties, rounding, and probabilities that do not quite sum to 1.
_ELIMINATION_MARGIN = 1e-5


@compile_inline
def load_probability(terms: Terms, formulas: Floats, edge: int, has_formulas: bool) -> Lanes:
    """Return the probability of `edge`. A constant False for `has_formulas` saves a branch."""
    scale = load(terms.probability_scale, edge)
    if not (has_formulas and len(terms.probability_formula)):
        return splat(scale, formulas)
    return scale * load(formulas, load(terms.probability_formula, edge))


@compile_inline
def _load_constant_reward(terms: Terms, scale: Lanes, state_action: int) -> tuple[Lanes, Lanes]:
    reward = load(terms.constant_reward, state_action)
    return reward * scale, load(terms.constant_magnitude, state_action) * scale


@compile_inline
def sum_reward_terms(
    terms: Terms, formulas: Floats, reward_scale: Lanes, state_action: int
) -> tuple[Lanes, Lanes]:
    """Return the expected reward of `state_action`, and its magnitude."""
    reward, magnitude = _load_constant_reward(terms, reward_scale, state_action)
    term, stop = load(terms.term_offsets, state_action), load(terms.term_offsets, state_action + 1)
    while term < stop:
        term_value = load(terms.term_scale, term) * load(
            formulas, load(terms.term_reward_formula, term)
        )
        term_value *= reward_scale
        term_value *= load(formulas, load(terms.term_probability_formula, term))
        reward += term_value
        magnitude += absolute(term_value)
        term += 1
    return reward, magnitude


@compile_inline
def load_reward(terms: Terms, workspace: Workspace, state_action: int) -> tuple[Lanes, Lanes]:
    """Like `sum_reward_terms`, but from `workspace` if it stores the rewards."""
    if len(workspace.reward):
        return load(workspace.reward, state_action), load(workspace.reward_magnitude, state_action)
    reward_scale = load(workspace.scalars, REWARD_SCALE)
    return sum_reward_terms(terms, workspace.formulas, reward_scale, state_action)


@compile_inline
def update_drift(graph: Graph, workspace: Workspace, source: int) -> None:
    """Make the values that start at row `source` the reference of the bounds."""
    increase = splat(0.0 if graph.has_exits else -math.inf, workspace.value)
    max_magnitude = splat(0.0, workspace.value)
    for state in range(len(workspace.reference)):
        value = load(workspace.value, source + state)
        increase = maximum(value - load(workspace.reference, state), increase)
        max_magnitude = maximum(load(workspace.magnitude, source + state), max_magnitude)
        store(workspace.reference, state, value)
    drift = load(workspace.scalars, DRIFT) + increase + _ELIMINATION_MARGIN * absolute(increase)
    store(workspace.scalars, DRIFT, drift)
    store(workspace.scalars, MARGIN, _ELIMINATION_MARGIN * max_magnitude + 1e-12 * absolute(drift))


@compile_inline
def select_variant(terms: Terms, is_general: bool) -> int:
    """Return the simplest variant that covers `terms`, or `GENERAL` if `is_general`."""
    if is_general or len(terms.total_probability):
        return GENERAL
    return FORMULAS if len(terms.probability_formula) or len(terms.term_scale) else CONSTANTS


@compile_inline
def compute_action_values(
    terms: Terms,
    workspace: Workspace,
    state: int,
    offset: int,
    action_count: int,
    source: int,
    ratio: Lanes,
    increase: Lanes,
    variant: int,
    is_bounded: bool,
    is_repeated: bool,
    is_improvement: bool,
) -> tuple[Lanes, Lanes, Lanes]:
    """Set `action_value` and `action_magnitude`. Return the maximum, its magnitude and its action.

    Args:
        terms: The transitions and rewards.
        workspace: Holds the next values V, from row `source`.
        state: The state, whose `action_count` state-actions start at `offset`.
        offset: See `state`.
        action_count: See `state`.
        source: See `workspace`.
        ratio: The discount ρ.
        increase: The largest increase of a value since `update_drift`.
        variant: The result of `select_variant`, as a constant.
        is_bounded: Whether an action that cannot be best gets only an upper bound as its value.
        is_repeated: Whether the previous call had the same `state` and `source`.
        is_improvement: Whether magnitudes are omitted, and probability that is missing from a sum
            of 1 counts as a self-loop, as it does in a policy's equations.
    """
    zero = splat(0.0, ratio)
    max_value, max_magnitude, best_action = splat(-math.inf, ratio), zero, zero
    state_value = load(workspace.value, state) if is_improvement else zero
    reward_scale = load(workspace.scalars, REWARD_SCALE)
    is_bounded &= variant == GENERAL
    action = load(workspace.best_action, state) if is_bounded else 0
    for _ in range(action_count):
        state_action = offset + action
        if variant == CONSTANTS:
            reward, magnitude = _load_constant_reward(terms, reward_scale, state_action)
        else:
            reward, magnitude = load_reward(terms, workspace, state_action)
        value, is_needed = zero, True
        if is_bounded:
            bound = load(workspace.bound, state_action) + load(workspace.scalars, DRIFT) + increase
            value = reward + ratio * bound
            margin = _ELIMINATION_MARGIN * (magnitude + max_magnitude)
            margin += ratio * load(workspace.scalars, MARGIN)
            is_needed = any_lane(where(value + margin < max_value, 0.0, 1.0) > 0.0)
        if is_needed:
            if is_repeated:
                next_value = load(workspace.next_value, action)
                next_magnitude = load(workspace.next_magnitude, action)
            else:
                next_value, next_magnitude = _sum_edges(
                    terms, workspace, state_action, source, state_value, variant, is_improvement
                )
            if variant == GENERAL and not is_improvement:
                store(workspace.next_value, action, next_value)
                store(workspace.next_magnitude, action, next_magnitude)
            if is_bounded:
                store(workspace.bound, state_action, next_value - load(workspace.scalars, DRIFT))
            value = reward + ratio * next_value
            if not is_improvement:
                magnitude += ratio * next_magnitude
            max_magnitude = where(value > max_value, magnitude, max_magnitude)
            best_action = where(value > max_value, action, best_action)
            max_value = maximum(value, max_value)
        if variant == GENERAL or not is_improvement:
            store(workspace.action_value, action, value)
            store(workspace.action_magnitude, action, magnitude)
        action = 0 if is_bounded and action + 1 == action_count else action + 1
    if is_bounded:
        store(workspace.best_action, state, int(get_first_lane(best_action)))
    return max_value, max_magnitude, best_action


@compile_inline
def _sum_edges(
    terms: Terms,
    workspace: Workspace,
    state_action: int,
    source: int,
    state_value: Lanes,
    variant: int,
    is_improvement: bool,
) -> tuple[Lanes, Lanes]:
    """Return the mean next value, in which missing probability has `state_value`, and magnitude."""
    edge, stop = load(terms.edge_offsets, state_action), load(terms.edge_offsets, state_action + 1)
    magnitude = splat(0.0, state_value)
    if variant == GENERAL and len(terms.total_probability):
        scales, count = terms.probability_scale, stop - edge
        value = compute_dot_product(scales, edge, workspace.value, source, count)
        if not is_improvement:
            magnitude = compute_dot_product(scales, edge, workspace.magnitude, source, count)
        return value + (1.0 - load(terms.total_probability, state_action)) * state_value, magnitude
    value, missing_scale = magnitude, 1.0
    # One subtraction for each edge, or with constants one for all lanes.
    baseline = magnitude if variant == CONSTANTS else state_value
    while True:  # A state-action has at least one edge.
        probability = load_probability(terms, workspace.formulas, edge, variant != CONSTANTS)
        row = source + load(terms.next_state, edge)
        value += probability * (load(workspace.value, row) - baseline)
        magnitude += probability * load(workspace.magnitude, row)
        missing_scale -= load(terms.probability_scale, edge) if variant == CONSTANTS else 0.0
        edge += 1
        if edge >= stop:
            return value + missing_scale * state_value if is_improvement else value, magnitude
