"""The uncertainty of estimated rewards, and their invisible changes.

A Laplace approximation is overconfident where states or actions are rare, for three reasons.

1. The fit's prior makes an unmeasured reward look known. Errors use a normal prior whose standard
   deviation is 30 units of noise, or twice the largest estimate if that is more.
2. An action that is never chosen bounds its reward from above only, yet it has Fisher information.
   The squared scores of the observed actions have almost none, so each direction gets the smaller
   of the two informations.
3. The prior shrinks a weakly measured reward. One Newton step to the wide prior's mode estimates
   that bias, which is added to the error in quadrature.

An error above a third of the wide prior's standard deviation is reported as infinite.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from traitmap.inference.rewards.constants import (
    ERROR_PRIOR_DEVIATION,
    ERROR_PRIOR_FACTOR,
    MAX_RELATIVE_ERROR,
    MIN_OBSERVATIONS,
    TRAIT_PRIOR_SCALE,
)
from traitmap.inference.rewards.domain import Domain
from traitmap.inference.rewards.fisher_information import (
    MAX_INFORMATION_COST,
    compute_covariance_root,
)
from traitmap.inference.rewards.identifiability.arithmetic import FloatArithmetic
from traitmap.inference.rewards.identifiability.null_space import (
    compute_null_space,
    is_exact_test_feasible,
)
from traitmap.inference.rewards.inverse.posterior import Posterior
from traitmap.worlds.world import Floats, World


@dataclass(frozen=True, eq=False)
class RewardUncertainty:
    """The uncertainty of the weights, in units of noise.

    Attributes:
        information: The Fisher information of the weights.
        error_root: R such that R Rᵀ is the mean squared error of the weights.
        trait_errors: The standard error of each fitted trait, on its unconstrained scale.
        null_space: An orthonormal basis of the changes that are invisible in all worlds.
        is_unobserved: Whether each weight is expected never to have been paid.
        prior_deviation: The standard deviation of the wide prior.
    """

    information: Floats
    error_root: Floats
    trait_errors: Floats
    null_space: Floats
    is_unobserved: NDArray[np.bool_]
    prior_deviation: float

    @cached_property
    def errors(self) -> Floats:
        """The standard error of each weight's visible part."""
        return self.compute_errors(np.eye(len(self.null_space)))

    def compute_errors(self, contrasts: Floats) -> Floats:
        """Return the standard error of the visible part of each row of `contrasts`.

        It is infinite where the log does not determine that part.
        """
        visible = contrasts - contrasts @ self.null_space @ self.null_space.T
        # An unobserved weight is bounded on one side at most, whatever its information.
        errors = np.maximum(
            np.linalg.norm(visible @ self.error_root, axis=1),
            self.prior_deviation * np.linalg.norm(contrasts[:, self.is_unobserved], axis=1),
        )
        max_errors = MAX_RELATIVE_ERROR * self.prior_deviation * np.linalg.norm(visible, axis=1)
        return np.where(errors > max_errors, np.inf, errors)


def estimate_uncertainty(
    posterior: Posterior, mode: Floats, fitted_worlds: Sequence[World], observations: Floats
) -> RewardUncertainty | None:
    """Return the uncertainty at the posterior's `mode`, or None past the size limits."""
    likelihood, counts, prior_scale = posterior
    count = likelihood.feature_count
    if likelihood.information_cost > MAX_INFORMATION_COST:
        return None
    if (null_space := _compute_shared_null_space(posterior, fitted_worlds)) is None:
        return None
    max_weight = abs(mode[:count]).max(initial=prior_scale)
    prior_deviation = max(ERROR_PRIOR_DEVIATION, ERROR_PRIOR_FACTOR * max_weight)
    precision = np.full(len(mode), TRAIT_PRIOR_SCALE**-2)
    precision[:count] = prior_deviation**-2
    expected, empirical = likelihood.sum_score_products(mode, counts, empirical=True)
    root = compute_covariance_root(expected, precision)
    bias = root @ (likelihood(mode, counts)[1] @ root)
    ratios, rotation = np.linalg.eigh(root.T @ (empirical + np.diag(precision)) @ root)
    root = root @ rotation
    # The lower bound is the prior's own part of each ratio, which rounding could undercut.
    root = np.column_stack([root / np.sqrt(np.clip(ratios, precision @ root**2, 1)), bias])
    return RewardUncertainty(
        information=expected[:count, :count],
        error_root=root[:count],
        trait_errors=np.linalg.norm(root[count:], axis=1),
        null_space=null_space,
        is_unobserved=observations < MIN_OBSERVATIONS,
        prior_deviation=prior_deviation,
    )


def _compute_shared_null_space(
    posterior: Posterior, fitted_worlds: Sequence[World]
) -> Floats | None:
    likelihood, basis = posterior.likelihood, None
    for part, world in zip(likelihood.parts, fitted_worlds, strict=True):
        domain = part.domain
        if part.traits or domain.biased:
            domain = Domain(world, domain.entries)
        if not is_exact_test_feasible(domain, likelihood.feature_count):
            return None
        basis = compute_null_space(domain, part.features, FloatArithmetic(), basis)
    return basis
