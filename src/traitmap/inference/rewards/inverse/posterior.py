"""The posterior of the unknowns, and the search for its mode.

Without a prior, the reward of an unobserved action diverges to minus infinity. The prior is Cauchy,
since most rewards are small and a few, such as a goal's, are very large.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from traitmap.inference.rewards.constants import GRADIENT_TOLERANCE, TRAIT_PRIOR_SCALE
from traitmap.inference.rewards.fisher_information import compute_covariance_root
from traitmap.inference.rewards.inverse.joint_likelihood import JointLikelihood
from traitmap.progress import track_progress
from traitmap.worlds.world import Floats

MAX_RESTARTS = 40

_MAX_WHITENING_COST = 1e9
_WHITENED_ITERATIONS = 15
_DIAGONAL_ITERATIONS = 300
_DAMPING = 10  # A pseudo-count that limits the step size of a rarely observed reward.


class PosteriorMode(NamedTuple):
    """The optimizer's last point, with its unnormalized log density and preconditioner."""

    point: Floats
    log_density: float
    converged: bool
    whitening: Floats | sparse.csr_array


class Posterior(NamedTuple):
    """A likelihood, the counts of its distinct decisions, and the prior scale of the rewards."""

    likelihood: JointLikelihood
    counts: Floats
    prior_scale: float

    def compute_prior_precision(self, point: Floats) -> Floats:
        """Return the precision of the normal prior with the Cauchy prior's gradient at `point`."""
        return 2 / (self._get_prior_scales() ** 2 + point**2)

    def find_mode(
        self, start: Floats, whitening: Floats | sparse.csr_array | None = None
    ) -> PosteriorMode:
        """Maximize by L-BFGS from `start`, and renew the preconditioner at each restart."""
        whiten = self.likelihood.information_cost <= _MAX_WHITENING_COST
        # With very large counts, rounding error in the log-likelihood limits the accuracy.
        tolerance = max(GRADIENT_TOLERANCE, 1e-6 * np.sqrt(self.counts.sum()))
        max_iterations = _WHITENED_ITERATIONS if whiten else _DIAGONAL_ITERATIONS
        options = {"gtol": tolerance, "ftol": 0, "maxcor": 20, "maxiter": max_iterations}
        point = start
        with track_progress("Fitting rewards") as advance:
            for restart in range(MAX_RESTARTS):
                if restart or whitening is None:
                    whitening = (
                        self._compute_whitening(point)
                        if whiten
                        else self._compute_diagonal_scaling(point)
                    )
                result = minimize(
                    partial(
                        self._compute_loss, point, whitening, whitening.T, self._get_prior_scales()
                    ),
                    np.zeros(len(point)),
                    jac=True,
                    method="L-BFGS-B",
                    options=options,
                    callback=lambda _: advance(),
                )
                point = point + whitening @ result.x
                if converged := bool(abs(result.jac).max() <= tolerance):
                    break
        return PosteriorMode(point, -result.fun, converged, whitening)

    def _compute_loss(
        self, origin: Floats, transform: Floats, transposed: Floats, scales: Floats, step: Floats
    ) -> tuple[float, Floats]:
        point = origin + transform @ step
        value, gradient = self.likelihood(point, self.counts)
        prior_gradient = 2 * point / (scales**2 + point**2)
        return np.log1p((point / scales) ** 2).sum() - value, transposed @ (
            prior_gradient - gradient
        )

    def _get_prior_scales(self) -> Floats:
        sizes = self.likelihood.feature_count, len(self.likelihood.traits)
        return np.repeat([self.prior_scale, TRAIT_PRIOR_SCALE], sizes)

    def _compute_whitening(self, point: Floats) -> Floats:
        information = self.likelihood.sum_score_products(point, self.counts, empirical=False)[0]
        return compute_covariance_root(information, self.compute_prior_precision(point))

    def _compute_diagonal_scaling(self, point: Floats) -> sparse.csr_array:
        diagonal = self.likelihood.approximate_information_diagonal(
            self.counts
        ) + _DAMPING * self.compute_prior_precision(point)
        return sparse.diags_array(diagonal**-0.5, format="csr")
