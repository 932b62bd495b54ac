"""Validate a world's indices, and its probabilities and rewards for given users.

Throughout, `table` holds the value of each formula for each user, as (formulas, users).
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traitmap.worlds.data import Floats, WorldData
from traitmap.worlds.formulas import FormulaSums, OutcomeValues
from traitmap.worlds.offsets import compute_offsets, concatenate_ranges

# Constant probabilities may miss a sum of 1 by this much, as single precision and six digits do.
CONSTANT_SUM_TOLERANCE = 2e-6
_ROUNDING_ERROR = 4e-15
_SUM_TOLERANCE = 1e-9
_NEGATIVE_TOLERANCE = 1e-12  # Rounding can make an expression such as 1 - a - b slightly negative.
_MAX_ERROR_COUNT = 1_000
_MAX_CHUNK_ELEMENTS = 2**20
_MAX_LISTED_EXPRESSIONS = 6


class ValueValidator:
    """A fast test of a table. State-actions whose probabilities have equal sums are tested once."""

    @np.errstate(all="ignore")
    def __init__(self, world: WorldData) -> None:
        # Two sums are equal for all users if they are equal for random values of the formulas.
        if len(world.formulas) == 1 and len(world.probability.terms) == 1:
            probabilities = world.probability.terms[0].scale
            self._probability_rows = self._used_rows = np.zeros(1, np.intp)
        else:
            probe = np.random.default_rng(0).uniform(1, 2, len(world.formulas))
            probe[0] = 1
            probabilities = world.probability.evaluate_outcomes(probe)
            self._probability_rows = world.probability.list_formula_indices()
            self._used_rows = np.union1d(
                self._probability_rows, world.reward.list_formula_indices()
            )
        sums = np.add.reduceat(probabilities, world.outcome_offsets[:-1])
        is_exact = len(sums) and 1 - sums.min() <= _ROUNDING_ERROR >= sums.max() - 1
        self.has_inexact_sums = not is_exact and bool(find_inexact_sums(sums).any())
        offsets = world.outcome_offsets
        if is_exact:
            self._probability = world.probability.take(slice(offsets[1]))
            self._outcome_offsets = offsets[:1]
        else:
            indices = _find_representatives(sums.round(12))
            self._probability = world.probability.take(concatenate_ranges(offsets, indices))
            self._outcome_offsets = compute_offsets(offsets[indices + 1] - offsets[indices])[:-1]
        # A single term has the sign of its formula, but each distinct sum must be evaluated.
        self._distinct_sums: OutcomeValues | None = None
        if isinstance(world.probability, FormulaSums):
            self._distinct_sums = world.probability.take(_find_representatives(probabilities))
        self._last_valid_table = b""

    def is_valid(self, table: Floats) -> bool:
        """Return whether every user has valid probabilities and finite rewards."""
        if not (table.size and self._outcome_offsets.size):
            return True
        content = table.tobytes() if table.shape[1] == 1 else None
        if content == self._last_valid_table:
            return True
        is_valid = bool(
            (np.isfinite(table).all() or np.isfinite(table[self._used_rows]).all())
            and self._compute_minima(table).min() >= -_NEGATIVE_TOLERANCE
            and abs(self._sum_probabilities(table) - 1).max() <= _SUM_TOLERANCE
        )
        if is_valid and content:
            self._last_valid_table = content
        return is_valid

    def find_extreme_users(self, table: Floats) -> list[int]:
        """Return the users at whom a formula or a sum is extreme. If any fails, so does one."""
        with np.errstate(all="ignore"):
            rows = np.vstack([table, self._sum_probabilities(table), self._compute_minima(table)])
        return np.unique([rows.argmin(axis=1), rows.argmax(axis=1)]).tolist()

    def _sum_probabilities(self, table: Floats) -> Floats:
        return np.add.reduceat(self._probability.evaluate_outcomes(table), self._outcome_offsets)

    def _compute_minima(self, table: Floats) -> Floats:
        """Return a number for each user that is negative if one of their probabilities is."""
        if (sums := self._distinct_sums) is None:
            return table[self._probability_rows].min(axis=0)
        chunk_count = 1 + len(sums.terms[0].scale) * table.shape[1] // _MAX_CHUNK_ELEMENTS
        chunks = np.array_split(table, min(chunk_count, table.shape[1]), axis=1)
        return np.concatenate([sums.evaluate_outcomes(chunk).min(axis=0) for chunk in chunks])


def find_inexact_sums(sums: Floats) -> NDArray[np.bool_]:
    """Return whether each sum of constants misses 1 by more than rounding, but within tolerance."""
    errors = abs(sums - 1)
    return (errors > _ROUNDING_ERROR) & (errors <= CONSTANT_SUM_TOLERANCE)


def find_value_errors(
    world: WorldData,
    table: Floats,
    parameter_values: Mapping[str, Any],
    *,
    for_all_users: bool = False,
    has_known_sum: NDArray[np.bool_] | bool = True,
) -> list[str]:
    """Describe the state-actions that have invalid probabilities or rewards.

    Args:
        world: The world.
        table: The values of its formulas.
        parameter_values: The values from which `table` was computed.
        for_all_users: Whether to report only what is invalid for every user, instead of for any.
        has_known_sum: For each state-action, whether its probabilities must sum to 1.

    Returns:
        One message for each invalid state-action.
    """
    offsets = world.outcome_offsets[:-1]
    first_invalid_user = np.full(len(offsets), -1)
    is_always_invalid = np.ones(len(offsets), bool)
    users: Iterable[int] = (
        range(table.shape[1]) if for_all_users else ValueValidator(world).find_extreme_users(table)
    )
    for user in users:
        with np.errstate(all="ignore"):
            probabilities = world.probability.evaluate_outcomes(table[:, user])
            rewards = world.reward.evaluate_outcomes(table[:, user])
            is_finite = np.isfinite(probabilities) & np.isfinite(rewards)
            has_invalid_value = (probabilities < -_NEGATIVE_TOLERANCE) | ~is_finite
            has_invalid_sum = abs(np.add.reduceat(probabilities, offsets) - 1) > _SUM_TOLERANCE
        is_invalid = np.logical_or.reduceat(has_invalid_value, offsets)
        is_invalid |= has_invalid_sum & has_known_sum
        first_invalid_user[is_invalid & (first_invalid_user < 0)] = user
        is_always_invalid &= is_invalid
        if for_all_users and not is_always_invalid.any():
            return []
    invalid = np.flatnonzero(is_always_invalid if for_all_users else first_invalid_user >= 0)
    if world.program is not None:  # One state suffices to show that a rule is invalid.
        invalid = invalid[np.unique(world.program.rule_indices[invalid], return_index=True)[1]]
    return [
        _format_value_error(world, index, table, first_invalid_user[index], parameter_values)
        for index in invalid[:_MAX_ERROR_COUNT]
    ]


def format_true_probability_error(message: str) -> str:
    """Convert a `message` of `find_value_errors` that concerns `true_probability`."""
    return message.replace(": the probabilit", ": the true probabilit", 1)


def has_valid_indices(world: WorldData) -> bool:
    """Return whether all lengths agree and all indices are in range, which kernels do not check."""
    state_count, outcome_count = len(world.states), len(world.next_state)
    state_action_count = len(world.action_indices)
    sums = [world.probability, world.reward, world.default_probability, world.true_probability]
    values = [term for value in sums if value is not None for term in value.terms]
    lengths = {len(array) for value in values for array in value}
    if len(world.start) != state_count or lengths != {outcome_count}:
        return False
    if (variables := world.variables) is not None:
        nonterminal_count = state_count - np.count_nonzero(world.terminal)
        if variables.values.shape != (nonterminal_count, len(variables.specs)):
            return False
    index_limits = [
        (world.next_state, state_count),
        (world.action_indices, len(world.actions)),
        *((value.formula, len(world.formulas)) for value in values),
    ]
    return (
        all(((indices >= 0) & (indices < limit)).all() for indices, limit in index_limits)
        and _are_valid_offsets(world.state_action_offsets, state_count, state_action_count, 0)
        and _are_valid_offsets(world.outcome_offsets, state_action_count, outcome_count, 1)
    )


def _find_representatives(values: Floats) -> NDArray[np.intp]:
    """Return one index for each distinct value, without the stable sort of `return_index`."""
    if len(values) and values.min() == values.max():
        return np.zeros(1, np.intp)
    distinct = np.unique(values)
    indices = np.empty(len(distinct), np.intp)
    indices[np.searchsorted(distinct, values)] = np.arange(len(values))
    return indices


def _are_valid_offsets(offsets: np.ndarray, range_count: int, total: int, min_size: int) -> bool:
    has_valid_ends = len(offsets) == range_count + 1 and offsets[0] == 0 and offsets[-1] == total
    return bool(has_valid_ends and (np.diff(offsets) >= min_size).all())


def _format_value_error(
    world: WorldData, index: int, table: Floats, user: int, parameter_values: Mapping[str, Any]
) -> str:
    """Describe why the state-action `index` is invalid for `user`."""
    outcomes = slice(*world.outcome_offsets[index : index + 2])
    probability, reward = world.probability.take(outcomes), world.reward.take(outcomes)
    with np.errstate(all="ignore"):
        probabilities = probability.evaluate_outcomes(table[:, user])
        rewards = reward.evaluate_outcomes(table[:, user])
    if not np.isfinite(rewards).all():
        invalid = reward.take(np.flatnonzero(~np.isfinite(rewards))[:1])
        template = "the reward ({}) is not finite{}. Rewards must be finite numbers."
    elif not np.isfinite(probabilities).all():
        invalid = probability.take(np.flatnonzero(~np.isfinite(probabilities))[:1])
        template = "the probability ({}) is not finite{}. It must lie from 0 to 1."
    elif probabilities.min() < -_NEGATIVE_TOLERANCE:
        invalid = probability.take(np.array([probabilities.argmin()]))
        template = "the probability ({}) is negative{}. It must lie from 0 to 1."
    else:
        invalid, total = probability, probabilities.sum()
        template = f"the probabilities ({{}}) sum to {total:.10g}{{}}. They must sum to 1."
    count = len(probabilities) if invalid is probability else 1
    expressions = [
        str(invalid.format_outcome(outcome, world.formulas))
        for outcome in range(min(count, _MAX_LISTED_EXPRESSIONS))
    ] + ["..."] * (count > _MAX_LISTED_EXPRESSIONS)
    names = {name for row in invalid.list_formula_indices() for name in world.formulas[row].names}
    arrays = dict(
        zip(parameter_values, np.broadcast_arrays(*parameter_values.values()), strict=True)
    )
    condition = " and ".join(f"{name} is {arrays[name].flat[user]:.6g}" for name in sorted(names))
    message = template.format(", ".join(expressions), condition and f" when {condition}")
    return f"{world.format_state_action(index)}: {message}"
