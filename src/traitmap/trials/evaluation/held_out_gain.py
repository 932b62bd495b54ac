"""Off-policy evaluation of a policy's one-step gain, on people who were held out of its fit.

For a held-out decision with action a, reward r and weight w = 1 / (propensity x response
probability), the doubly robust score of action b is G(b) = μ(b) + 1[b = a] w (r - μ(a)), where μ
is the training model's prediction (Dudík, Langford and Li, 2011). A gain is a mean difference of G.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from traitmap.progress import track_progress
from traitmap.trials import constants
from traitmap.trials.arrays import Floats, Integers
from traitmap.trials.decisions import Decisions
from traitmap.trials.learning.empirical_bayes import refit_as_bayesian
from traitmap.trials.learning.model import FitMethod, FittedModel
from traitmap.trials.reward import compute_rewards
from traitmap.trials.study import Study


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% confidence interval."""

    estimate: float
    low: float
    high: float

    @classmethod
    def from_standard_error(
        cls, estimate: float, standard_error: float, degrees_of_freedom: float
    ) -> "Interval":
        margin = stdtrit(degrees_of_freedom, constants.INTERVAL_QUANTILE) * standard_error
        return cls(float(estimate), float(estimate - margin), float(estimate + margin))

    def __str__(self) -> str:
        return self.format_values()

    def format_values(self, *, sign: str = "+", unit: str = "") -> str:
        """Return the estimate, `unit` and the interval, with two digits of the interval's width."""
        width = self.high - self.low
        digits = 1 - int(np.floor(np.log10(width))) if 1e-9 < width < 0.01 else 3
        spec = f"{sign}.{digits}f"
        return f"{self.estimate:{spec}}{unit} ({self.low:{spec}} to {self.high:{spec}})"


@dataclass(frozen=True)
class Gain:
    """The held-out gain in the next step's reward. The attribute names are JSON keys.

    Attributes:
        vs_random: The gain over a uniform choice among the allowed actions.
        vs_best_action: The gain over the action that was best in the training folds.
        bounds: The minimum and maximum of `vs_random` over all values of the missing rewards.
        followers: The number of people who were assigned the policy's action at every decision.
        scheme: A description of the splits.
    """

    vs_random: Interval
    vs_best_action: Interval
    bounds: tuple[float, float]
    followers: float
    scheme: str


def estimate_held_out_gain(
    decisions: Decisions, study: Study, method: FitMethod, seed: int
) -> Gain:
    """Refit with `method` without each fold of people, and score that fold.

    The folds' policies share their training data, so their scores are correlated, especially if
    the policy is unstable. To allow for that, the variance between repeated splits is added to the
    person-clustered variance.
    """
    rewards, person_count = compute_rewards(decisions, study), decisions.person_count
    splits = list(_generate_splits(decisions, np.random.default_rng(seed)))
    repeat_count = 1 + splits[-1][0]
    totals, is_tested = np.zeros((repeat_count, 5, person_count)), np.zeros(person_count, bool)
    with track_progress("Testing on held-out people", len(splits)) as advance:
        for repeat, training_people, test_people in splits:
            training = decisions.select_rows(decisions.find_person_rows(training_people))
            rows = decisions.find_person_rows(test_people)
            fitted, held_out = method(training, study), decisions.select_rows(rows)
            reference = refit_as_bayesian(fitted, training, study)
            untailored = reference.choose_untailored_actions(held_out)
            totals[repeat][:, test_people] = _sum_scores(
                fitted, untailored, held_out, rewards[rows]
            )
            is_tested[test_people] = True
            advance()
    totals = totals[..., is_tested]
    sizes = np.diff(decisions.person_starts, append=len(decisions))[is_tested]
    estimates = totals.sum(axis=2) / sizes.sum()
    deviations = totals[:, :2] - estimates[:, :2, None] * sizes
    variance = (deviations**2).sum(axis=2).mean(axis=0) / sizes.sum() ** 2
    variance *= len(sizes) / (len(sizes) - 1)
    scheme = "half of the people, with the other half for learning"
    if repeat_count > 1:
        variance += estimates[:, :2].var(axis=0, ddof=1)
        fold_count = min(constants.FOLD_COUNT, person_count)
        scheme = f"{fold_count} folds of people, split {repeat_count} times"
    means = estimates.mean(axis=0)
    vs_random, vs_best_action = (
        Interval.from_standard_error(mean, standard_error, len(sizes) - 1)
        for mean, standard_error in zip(means[:2], np.sqrt(variance), strict=True)
    )
    return Gain(
        vs_random,
        vs_best_action,
        bounds=(float(means[2]), float(means[3])),
        followers=float((totals[:, 4] == 0).mean() * person_count),
        scheme=scheme,
    )


def is_tailoring_significant(fitted: FittedModel, gain: Gain) -> bool:
    """Return whether the policy uses a feature and beat the best single action."""
    return bool(fitted.features) and gain.vs_best_action.low > 0


def _generate_splits(
    decisions: Decisions, rng: np.random.Generator
) -> Iterator[tuple[int, Integers, Integers]]:
    """Yield each repeat's training and test people, stratified by having little usable data."""
    usable_counts = np.add.reduceat(
        1 * decisions.is_transition + (decisions.weight > 0), decisions.person_starts
    )
    is_large = (
        len(decisions) > constants.SINGLE_SPLIT_MIN_DECISIONS
        and decisions.person_count >= constants.SINGLE_SPLIT_MIN_PEOPLE
    )
    fold_count = 2 if is_large else min(constants.FOLD_COUNT, decisions.person_count)
    for repeat in range(1 if is_large else constants.SPLIT_REPEAT_COUNT):
        order = np.lexsort((rng.random(decisions.person_count), usable_counts.clip(max=2)))
        fold = np.argsort(order) % fold_count
        for test_fold in range(1 if is_large else fold_count):
            yield repeat, np.flatnonzero(fold != test_fold), np.flatnonzero(fold == test_fold)


def _sum_scores(
    fitted: FittedModel, untailored: Integers, decisions: Decisions, rewards: Floats
) -> Floats:
    """Return each person's sums of both gains, both bounds, and deviations from the policy."""
    state, given = fitted.encode_states(decisions), decisions.action
    chosen, cell_rewards = fitted.choose_actions(decisions, state), fitted.model.rewards
    predicted = fitted.predict_adjustments(decisions, state) + cell_rewards[state, given]
    is_missing = decisions.weight == 0
    residual = np.where(is_missing, 0, rewards - predicted)

    model_gain = fitted.predict_gains(decisions)
    contrast = (given == chosen) - decisions.uniform_policy[decisions.action_set, given]
    vs_random = model_gain + contrast * decisions.weight * residual
    vs_untailored = cell_rewards[state, chosen] - cell_rewards[state, untailored]
    vs_untailored += (1.0 * (given == chosen) - (given == untailored)) * decisions.weight * residual
    extreme_residuals = (
        np.where(is_missing, sign * np.sign(contrast) - predicted, residual) for sign in (-1, 1)
    )
    bounds = (model_gain + contrast / decisions.propensity * values for values in extreme_residuals)
    scores = (vs_random, vs_untailored, *bounds, 1.0 * (given != chosen))
    return np.array([np.add.reduceat(score, decisions.person_starts) for score in scores])
