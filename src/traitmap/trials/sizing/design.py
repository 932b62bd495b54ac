"""A planned comparison of one action with the control: its power by formula and by simulation.

The trial's test concerns the overall effect, which averages over the decisions that are observed.
With m observed decisions a person, the arms' probabilities p and their mean outcomes μ, one
person's variance of the estimate is

    a difference in standard deviations:  (1 / p₀ + (1 + variance of the effect over time) / p₁) / m
    a log relative risk:                  ((1 - μ₀) / (μ₀ p₀) + (1 - μ₁) / (μ₁ p₁)) / m

Stable differences between people cancel, since every person is randomized to both arms.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from traitmap.errors import InputError
from traitmap.trials.arrays import Floats
from traitmap.trials.constants import INTERVAL_QUANTILE, SIGNIFICANCE_LEVEL
from traitmap.trials.evaluation.comparisons import Comparison
from traitmap.trials.evaluation.estimators import fit_difference, fit_ratio
from traitmap.trials.study import MAX_ACTION_COUNT

Profile = float | Sequence[float]  # One value, or values at equal intervals over the trial.

_PERSON_VARIANCE = 0.2  # Of a simulated outcome's unit variance.
_MAX_RATE_DEVIATION = 0.8  # A simulated person's rate is within this proportion of the mean.


@dataclass(frozen=True, eq=False)
class Design:
    """The assumed truth at each decision.

    Attributes:
        means: The mean outcome of the control and of the action, as (2, decisions).
        is_binary: Whether the outcome is binary. Otherwise its standard deviation is 1.
        probabilities: Those of the control and of the action.
        availability: The probability that a person can be randomized.
        retention: The probability that a person is still enrolled to report the outcome.
    """

    means: Floats
    is_binary: bool
    probabilities: Floats
    availability: Floats
    retention: Floats

    @cached_property
    def overall_means(self) -> Floats:
        """Each arm's mean outcome over the observed decisions."""
        return np.average(self.means, axis=1, weights=self.availability * self.retention)

    @cached_property
    def overall_effect(self) -> float:
        """The difference, or the log ratio, of `overall_means`."""
        means = self.overall_means
        return float(np.diff(np.log(means) if self.is_binary else means)[0])

    @cached_property
    def information(self) -> float:
        """The squared z statistic that one person adds."""
        observed, means = self.availability * self.retention, self.overall_means
        if self.is_binary:
            variances = (1 - means) / means
        else:
            variances = 1 + np.average((self.means.T - means) ** 2, axis=0, weights=observed)
        return self.overall_effect**2 * observed.sum() / (variances / self.probabilities).sum()

    def compute_power(self, people: Any) -> Floats:
        """Return the power of the two-sided test with `people` enrolled."""
        return ndtr(np.sqrt(self.information * people) - stdtrit(people - 3, INTERVAL_QUANTILE))

    def simulate_test(self, people: int, rng: np.random.Generator) -> bool:
        """Return whether the trial's own estimator finds the effect in one simulated trial."""
        shape = (people, len(self.retention))
        is_observed = rng.random((people, 1)) < self.retention
        is_observed &= rng.random(shape) < self.availability
        arm = np.searchsorted(np.cumsum(self.probabilities), rng.random(shape))
        person, step = np.nonzero(is_observed & (arm < 2))
        arm = arm[person, step]
        mean = self.means[arm, step]
        if self.is_binary:
            deviation = min(_MAX_RATE_DEVIATION, 1 / self.means.max() - 1)
            rate = mean * (1 + rng.uniform(-deviation, deviation, people))[person]
            outcome = (rng.random(len(rate)) < rate).astype(float)
        else:
            outcome = rng.normal(mean, np.sqrt(1 - _PERSON_VARIANCE))
            outcome += rng.normal(0, np.sqrt(_PERSON_VARIANCE), people)[person]
        comparison = Comparison(
            rows=np.arange(len(person)),
            person=person,
            is_treated=arm == 1,
            outcome=outcome,
            weight=1 / self.probabilities[arm],
            numerator_probability=self.probabilities[1] / self.probabilities.sum(),
        )
        estimator = fit_ratio if self.is_binary else fit_difference
        estimate = estimator(comparison, np.ones((len(person), 1)), np.empty((len(person), 0)))[0]
        return bool(estimate.get("p_value", 1) < SIGNIFICANCE_LEVEL)


def interpolate_profile(
    name: str, profile: Profile, bounds: tuple[float, float], decision_count: int
) -> Floats:
    """Return the value of the parameter `name` at each decision, or raise `InputError`."""
    values = _convert_numbers(name, profile)
    if not ((bounds[0] <= values) & (values <= bounds[1])).all():
        raise InputError(
            f"`{name}` must be from {bounds[0]:g} to {bounds[1]:g}, not {format_profile(profile)}."
        )
    if len(values) > decision_count:
        raise InputError(
            f"`{name}` has {len(values)} values for {decision_count} decisions. Raise `visits`."
        )
    return np.interp(np.linspace(0, 1, decision_count), np.linspace(0, 1, len(values)), values)


def validate_probabilities(probabilities: Sequence[float] | None, action_count: int) -> Floats:
    """Return each action's probability. They are equal by default."""
    if probabilities is None:
        return np.full(action_count, 1 / action_count)
    values = _convert_numbers("probabilities", probabilities)
    if not (
        2 <= len(values) <= MAX_ACTION_COUNT
        and values.min() >= 1e-3
        and abs(values.sum() - 1) <= 0.0051 * len(values)
    ):
        raise InputError(
            "`probabilities` needs a value of at least 0.001 for each action, the control's first, "
            f"that add up to 1, such as 0.4, 0.3 and 0.3. These add up to {values.sum():g}."
        )
    if action_count not in (2, len(values)):
        raise InputError(f"`actions` is {action_count}, and `probabilities` has {len(values)}.")
    return values / values.sum()


def format_profile(profile: Profile) -> str:
    """Return `0.3`, or `0.3 to 0.1` for a value that changes."""
    return " to ".join(f"{value:g}" for value in np.ravel(np.asarray(profile, float)))


def _convert_numbers(name: str, numbers: Profile) -> Floats:
    try:
        values = np.atleast_1d(np.asarray(numbers, float))
    except (TypeError, ValueError):
        values = np.empty(0)
    if values.ndim > 1 or not len(values):
        raise InputError(f"`{name}` must be one or more numbers, not {numbers!r}.")
    return values
