"""Operations on weighted draws: systematic resampling and the Bayesian update of the weights."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traitmap.errors import InputError
from traitmap.worlds.world import Floats


def resample_indices(
    weights: Floats, size: int, rng: np.random.Generator, order: NDArray[np.intp] | None = None
) -> NDArray[np.intp]:
    """Select draws by systematic resampling.

    A draw with normalized weight w is selected floor(size * w) or ceil(size * w) times.

    Args:
        weights: The non-negative weight of each draw. They need not sum to 1.
        size: The number of indices to return.
        rng: The source of randomness.
        order: A permutation of the draws along which to stratify. The default is a random one,
            which cannot alias with a periodic pattern in the draws.

    Returns:
        The indices of the selected draws, in random order.
    """
    if order is None:
        order = rng.permutation(len(weights))
        if np.ptp(weights) == 0:
            return np.resize(order, size)
    cumulative = weights[order].cumsum()
    quantiles = (rng.permutation(size) + rng.random()) / size * cumulative[-1]
    return order[cumulative[:-1].searchsorted(quantiles, side="right")]


def update_weights(weights: ArrayLike, log_likelihood: ArrayLike) -> Floats:
    """Apply Bayes' rule to weighted draws, which lie along the last axis.

    Args:
        weights: The prior weights. They need not sum to 1.
        log_likelihood: The log likelihood of each draw. It broadcasts against `weights`.

    Returns:
        The posterior weights, which sum to 1 along the last axis.

    Raises:
        InputError: If no draw with a positive weight has a positive, finite likelihood.
    """
    with np.errstate(divide="ignore"):
        log_weights = np.log(weights) + log_likelihood
    maximum = log_weights.max(axis=-1, keepdims=True)
    if not np.isfinite(maximum).all():
        raise InputError("log_likelihood must be finite for some draw with a positive weight.")
    posterior = np.exp(log_weights - maximum)
    return posterior / posterior.sum(axis=-1, keepdims=True)
