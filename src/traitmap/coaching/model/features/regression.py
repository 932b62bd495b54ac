"""A Bayesian linear mixed model of the reward, with additive sufficient statistics.

For person i with the inputs x (the features, then the dose of recent prompts),

    reward = [1, x]·α + u_i + Σ_a (1[A = a] - p_a) ([1, x_m]·β_a + w t_a + v_ia) + noise,

where a runs over the actions but the control, p_a is the probability of a, x_m are the moderators,
and t_a is a trial's estimate of the effect. Centering the action by p_a keeps the effects unbiased
if the baseline is not linear (Greenewald et al., 2017). The person-level terms u and v are normal,
and are integrated out of each person's Gram matrix, so the matrices of people add up.

Statistics are in raw units, and priors are on standardized inputs, relative to the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from traitmap.coaching import constants
from traitmap.coaching.model.features import kernels
from traitmap.coaching.records import Statistics
from traitmap.errors import ConvergenceError
from traitmap.worlds.world import Floats

_GRAM_KEY, _MOMENTS_KEY, _HETEROGENEITY_KEY = "gram", "moments", "heterogeneity"
_INTERCEPT_PRECISION = 1e-4
_MIN_RELATIVE_VARIANCE = 1e-12  # A smaller variance is the rounding error of the totals.
_MIN_DOSE_VARIANCE, _MAX_SCALE = 0.25, 1e12
_RELATIVE_RIDGE = 1e-13
_NOISE_PRIOR_HALF_LIFE = 10  # In decisions. A fixed weight would swamp a narrow outcome's noise.
_MIN_NOISE_VARIANCE = 1e-12
_PERSON_EFFECT_VARIANCE_RANGE = 1e-4, 4.0
_NO_PERSON = np.empty((0, 0)), np.empty((0, 0))


class Posterior(NamedTuple):
    """The coefficients. `factor` is L, where LL' / `noise_variance` is the precision."""

    mean: Floats
    factor: Floats
    noise_variance: float
    person_effect_variance: float  # Relative to `noise_variance`.
    input_means: list[float]


class MixedRegression:
    """The model for `input_count` inputs, of which `moderators` index those that change effects.

    `trial_counts` is the number of a trial's decisions for each action, or zeros without a trial.
    A person's `data` has a row per decision with a reward: x, t, 1[A = a] - p_a, and the reward.
    """

    def __init__(self, input_count: int, moderators: list[int], trial_counts: Floats) -> None:
        self.effect_count = count = len(trial_counts) - 1
        self._input_count, self._terms = input_count, np.append(0, np.add(moderators, 1))
        self.size = input_count + count * len(self._terms) + 2  # The last coefficient is w.
        # Each effect is a difference from the control, so that all actions are alike a priori.
        self._effect_precision = np.linalg.inv((np.eye(count) + 1) / 2)
        self._working_precision = self._build_person_precision(constants.PERSON_EFFECT_SCALE**2)
        baseline = [_INTERCEPT_PRECISION] + [constants.BASELINE_PRIOR_SCALE**-2] * input_count
        slope_scales = [constants.MODERATOR_PRIOR_SCALE] * len(moderators)
        scales = [constants.EFFECT_PRIOR_SCALE, *slope_scales]
        # Each is a first column, its terms, and the precisions over terms and over actions.
        self._priors = [
            (0, np.arange(1 + input_count), np.array(baseline), np.ones((1, 1))),
            (1 + input_count, self._terms, np.power(scales, -2.0), self._effect_precision),
        ]
        if trial_counts.any():
            # A trial's information about the differences between actions, as in a one-way layout.
            counts = constants.TRIAL_DECISION_WEIGHT * trial_counts
            information = np.diag(counts[1:]) - np.outer(counts[1:], counts[1:]) / counts.sum()
            self._priors.append((1 + input_count, self._terms, np.ones(len(scales)), information))
        self._queries = np.eye(count, input_count + 2 * count + 1, input_count + count)
        self._cache: tuple[Statistics | None, Posterior | None] = None, None

    def compute_contribution(self, data: Floats, totals: Statistics) -> Statistics:
        """Return one person's statistics."""
        if not len(data):
            return {}
        posterior, count = self.compute_posterior(totals), self.effect_count
        rows = kernels.build_rows(data, self._input_count, self._terms)
        projections = kernels.project_person(data, rows, self._working_precision)[1]
        return {
            _GRAM_KEY: kernels.compute_gram(rows, projections),
            _MOMENTS_KEY: kernels.compute_moments(data, count),
            _HETEROGENEITY_KEY: kernels.measure_heterogeneity(
                data, rows, count, posterior.mean, posterior.noise_variance**0.5
            ),
        }

    def compute_posterior(self, totals: Statistics) -> Posterior:
        """Return the posterior over the shared coefficients."""
        cached_totals, posterior = self._cache
        if posterior is None or cached_totals is not totals:
            posterior = self._solve_posterior(totals)
            self._cache = totals, posterior
        return posterior

    def predict_effects(
        self, inputs: Sequence[float] | Floats, data: Floats | None, totals: Statistics
    ) -> tuple[Floats, Floats]:
        """Return the mean and covariance of the effects at `inputs`, which are x and t.

        They are the population's if `data` is None, and otherwise those of its person.
        """
        posterior, queries = self.compute_posterior(totals), self._queries.copy()
        queries[:, : len(inputs)] = inputs
        loadings = kernels.build_rows(queries, self._input_count, self._terms)
        loadings[:, : 1 + self._input_count] = 0
        person = _NO_PERSON
        if data is not None:
            rows = kernels.build_rows(data, self._input_count, self._terms)
            precision = self._build_person_precision(posterior.person_effect_variance)
            person = kernels.project_person(data, rows, precision)
        mean, covariance = kernels.predict_effects(
            loadings, posterior.mean, posterior.factor, *person
        )
        return mean, posterior.noise_variance * covariance

    def get_slopes(self, posterior: Posterior) -> tuple[float, Floats]:
        """Return the reward's slope in the dose, and the effects' as (actions, moderators)."""
        effects = posterior.mean[1 + self._input_count : -1].reshape(self.effect_count, -1)
        return float(posterior.mean[self._input_count]), effects[:, 1:]

    def _build_person_precision(self, effect_variance: float) -> Floats:
        """Return the prior precision of (u, v), relative to the noise."""
        precision = np.zeros((self.effect_count + 1,) * 2)
        precision[0, 0] = constants.PERSON_BASELINE_SCALE**-2
        precision[1:, 1:] = self._effect_precision / effect_variance
        return precision

    def _solve_posterior(self, totals: Statistics) -> Posterior:
        size, width = self.size, self._input_count + self.effect_count + 2
        moments = totals[_MOMENTS_KEY].tolist() if totals else [0]
        if count := round(moments[0]):
            packed = totals[_GRAM_KEY]
        else:  # Erasure leaves rounding errors, which are discarded here.
            packed, moments = np.zeros((size + 1) * (size + 2) // 2), [0.0] * 2 * width
        means = [1.0, *(total / max(count, 1) for total in moments[1:width])]
        variances = [
            total / count - mean**2 if count > 1 else 0.0
            for total, mean in zip(moments[width:], means, strict=True)
        ]
        # An input that has not varied has no scale. A large one fixes its coefficients near 0.
        scales = [
            variance**0.5 if variance > _MIN_RELATIVE_VARIANCE * (1 + mean**2) else _MAX_SCALE
            for variance, mean in zip(variances, means, strict=True)
        ]
        scales[self._input_count] = max(variances[self._input_count], _MIN_DOSE_VARIANCE) ** 0.5
        # Only the lower triangle is filled and read.
        precision = lapack.dtpttr(size, packed[: -size - 1])[0].T
        standardization = np.array(means), np.array(scales)
        for start, terms, *precisions in self._priors:
            kernels.add_prior(precision, start, terms, *standardization, *precisions)
        prior_squares = constants.PRIOR_NOISE_STANDARD_DEVIATION**2
        prior_squares /= 1 + count / _NOISE_PRIOR_HALF_LIFE
        # The prior on w is not relative to the noise, for which the reward's variance stands in.
        reward_variance = (prior_squares + count * max(variances[-1], 0)) / (1 + count)
        weight_precision = reward_variance / constants.TRIAL_WEIGHT_STANDARD_DEVIATION**2
        right_side = packed[-size - 1 : -1].copy()
        precision[-1, -1] += weight_precision
        right_side[-1] += weight_precision
        precision.reshape(-1)[:: size + 1] *= 1 + _RELATIVE_RIDGE
        factor, mean, status = lapack.dposv(precision.T, right_side, overwrite_a=True)
        if status:
            raise ConvergenceError(
                "The features' statistics are numerically singular. Rescale large features."
            )
        residual_squares = max(float(packed[-1] + weight_precision - mean.dot(right_side)), 0)
        noise_variance = max((prior_squares + residual_squares) / (1 + count), _MIN_NOISE_VARIANCE)
        products, weight = totals.get(_HETEROGENEITY_KEY, (0.0, 0.0))
        prior_weight = constants.PERSON_EFFECT_PRIOR_WEIGHT
        variance = products + prior_weight * constants.PERSON_EFFECT_SCALE**2
        low, high = _PERSON_EFFECT_VARIANCE_RANGE
        variance = min(max(variance / (weight + prior_weight), low), high)
        return Posterior(mean, factor.T, noise_variance, variance, means[1:-1])
