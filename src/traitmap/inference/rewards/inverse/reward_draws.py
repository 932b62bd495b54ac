"""Other rewards that fit a log about as well as the estimate. They decide where a map is hatched.

A draw adds these changes to the estimate:

1. A Laplace draw under the wide prior of the errors. An undetermined reward keeps the fit's own
   prior here, since the log usually bounds it on one side, which no normal distribution respects.
2. An invisible change as large as the largest weight.
3. A shift of some undetermined rewards, as far as the likelihood allows. Five shifts each raise one
   group of them, and one lowers them all. Every shift is in three draws, which suffices to hatch.
4. If undetermined rewards were observed often, they are confounded with others. The draws then
   spread along their least known combination, again as far as the likelihood allows.
"""

import numpy as np
from numpy.typing import NDArray

from traitmap.inference.rewards.constants import MAX_LOG_LIKELIHOOD_LOSS, REWARD_DRAW_PAIRS
from traitmap.inference.rewards.fisher_information import compute_covariance_root
from traitmap.inference.rewards.inverse.posterior import Posterior
from traitmap.inference.rewards.inverse.uncertainty import RewardUncertainty
from traitmap.worlds.world import Floats

_MAX_GROUPS = 5
_MAX_ENDING_GROUPS = 3
_BISECTION_COUNT = 5


def draw_weights(
    posterior: Posterior,
    mode: Floats,
    uncertainty: RewardUncertainty,
    *,
    is_rare: NDArray[np.bool_],
    is_ending: NDArray[np.bool_],
    seed: int,
) -> Floats:
    """Return the draws as (features, draws), in units of noise.

    Args:
        posterior: The fitted posterior.
        mode: Its mode.
        uncertainty: The uncertainty at `mode`.
        is_rare: Whether each weight was observed too rarely for a normal approximation.
        is_ending: Whether each weight is paid on reaching a terminal state.
        seed: The seed of the draws.
    """
    rng, null_space = np.random.default_rng(seed), uncertainty.null_space
    count, nullity = null_space.shape
    weights, is_undetermined = mode[:count], is_rare | np.isinf(uncertainty.errors)
    precision = np.where(
        is_undetermined,
        posterior.compute_prior_precision(mode)[:count],
        uncertainty.prior_deviation**-2,
    )
    root = compute_covariance_root(uncertainty.information, precision)
    changes = root @ rng.normal(size=(count, REWARD_DRAW_PAIRS))
    changes -= null_space @ (null_space.T @ changes)
    invisible = null_space @ rng.normal(size=(nullity, REWARD_DRAW_PAIRS))
    max_weight = abs(weights).max(initial=posterior.prior_scale)
    changes += invisible * max_weight / abs(invisible).max(axis=0, initial=1e-9)
    draws = weights[:, None] + np.hstack([changes, -changes])
    if not is_undetermined.any():
        return draws
    directions = _build_directions(is_undetermined, is_ending, uncertainty.information.diagonal())
    shifts = _extend_directions(posterior, mode, uncertainty.prior_deviation * directions)
    draws += shifts[np.arange(draws.shape[1]) % len(shifts)].T
    if (is_confounded := is_undetermined & ~is_rare).any():
        root = uncertainty.error_root - null_space @ (null_space.T @ uncertainty.error_root)
        direction = root @ np.linalg.svd(root[is_confounded], full_matrices=False)[2][0]
        ends = _extend_directions(posterior, mode, np.outer([-1, 1], direction))
        factors = rng.permutation(np.linspace(-1, 1, draws.shape[1]))
        draws += abs(factors) * ends[1 * (factors > 0)].T
    return draws


def _build_directions(
    is_undetermined: NDArray[np.bool_], is_ending: NDArray[np.bool_], information: Floats
) -> Floats:
    """Return the indicators of groups of undetermined weights, then the negated one of them all.

    A group has similar information, and so a similar bound. Endings hold a task's large rewards,
    so they have groups of their own.
    """
    order = np.argsort(information, kind="stable")
    order = order[is_undetermined[order]]
    groups = [x for x in np.array_split(order[is_ending[order]], _MAX_ENDING_GROUPS) if len(x)]
    groups += np.array_split(order[~is_ending[order]], _MAX_GROUPS - len(groups))
    indicators = [np.bincount(x, minlength=len(information)) for x in groups if len(x)]
    return np.array([*indicators, -1.0 * is_undetermined])


def _extend_directions(posterior: Posterior, mode: Floats, directions: Floats) -> Floats:
    """Scale each row by the largest factor up to 1 at which the log still fits about as well."""
    likelihood, counts, _ = posterior
    threshold = counts @ likelihood.compute_log_probabilities(mode) - MAX_LOG_LIKELIHOOD_LOSS

    def is_plausible(shift: Floats) -> bool:
        point = mode + np.append(shift, np.zeros(len(likelihood.traits)))
        return bool(counts @ likelihood.compute_log_probabilities(point) >= threshold)

    factors = np.ones(len(directions))
    for index, direction in enumerate(directions):
        if is_plausible(direction):
            continue
        root = 0.0  # The bisection is on the factor's square root, to resolve small bounds.
        for step in 0.5 ** np.arange(1, _BISECTION_COUNT + 1):
            root += step * is_plausible((root + step) ** 2 * direction)
        factors[index] = root**2
    return factors[:, None] * directions
