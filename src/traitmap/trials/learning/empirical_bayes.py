"""The default method: select features by Bayes factors, and shrink sparse cells.

A regression on the pre-treatment covariates removes what no action can change. The residual of
state s and action a is modeled as level(s) + Σ_t z_t(s) w_t(a), where z_t runs over the products
of the state's ±1 bits, including the empty product. Each w_t is normal over actions, with a
variance that is estimated and may be 0.
"""

from dataclasses import dataclass, replace

import numpy as np

from traitmap.trials.arrays import (
    Floats,
    Integers,
    Mask,
    divide_or_default,
    encode_bits,
    standardize_columns,
    sum_by_cell,
)
from traitmap.trials.constants import DEFAULT_MIN_COUNT, POSTERIOR_DRAW_COUNT
from traitmap.trials.decisions import Decisions
from traitmap.trials.learning.feature_selection import (
    GroupedResiduals,
    compute_threshold,
    select_features,
)
from traitmap.trials.learning.model import (
    FittedModel,
    TabularModel,
    compute_action_values,
    find_available_actions,
    find_best_allowed,
    rank_actions,
)
from traitmap.trials.learning.shrinkage import (
    compute_log_bayes_factor,
    shrink_cell_means,
    shrink_transitions,
)
from traitmap.trials.regression import CovariateRegression
from traitmap.trials.reward import compute_rewards
from traitmap.trials.study import Study


@dataclass(frozen=True, eq=False)
class BayesianModel(FittedModel):
    """The default method's model, with its posterior uncertainty.

    Attributes:
        main_effects: Each action's reward, up to a constant, if everyone were given it.
        regression: The reward's regression on the covariates.
        state_baselines: The regression's mean in each state, which `model.rewards` includes.
        reward_covariance: The posterior covariance of the flattened `model.rewards`.
        transition_variance: Each cell's variance relative to that of a single transition.
    """

    main_effects: Floats
    regression: CovariateRegression
    state_baselines: Floats
    reward_covariance: Floats
    transition_variance: Floats

    def predict_adjustments(self, decisions: Decisions, state: Integers) -> Floats:
        return self.regression.predict(decisions) - self.state_baselines[state]

    def choose_untailored_actions(self, decisions: Decisions) -> Integers:
        """Return the action that is best overall, or the next best where it is not allowed."""
        ranking = rank_actions(self.main_effects, np.isfinite(self.main_effects))
        return find_best_allowed(ranking, decisions.action_sets)[decisions.action_set]

    def estimate_probability_best(self, study: Study, rng: np.random.Generator) -> Floats:
        """Return the posterior probability of the highest value, by stage, state and action."""
        state_count, action_count = len(self.state_baselines), len(self.main_effects)
        covariance = self.reward_covariance.reshape((state_count, action_count) * 2)
        eigenvalues, eigenvectors = np.linalg.eigh(np.einsum("sasb->sab", covariance))
        shape = (state_count, POSTERIOR_DRAW_COUNT, action_count)
        reward_errors = rng.normal(size=shape) * np.sqrt(eigenvalues.clip(0))[:, None]
        reward_errors = reward_errors @ eigenvectors.transpose(0, 2, 1)
        z_scores = rng.normal(size=shape)
        action_values = np.where(self.model.is_available, self.action_values, -np.inf)
        values, transitions = action_values.max(axis=2), self.model.transitions
        counts = []
        for stage, following in enumerate(
            [*values[1:], 0 * values[0]] if study.horizon else values
        ):
            variance = (transitions @ following**2 - (transitions @ following) ** 2)[:state_count]
            deviation = study.discount * np.sqrt(variance.clip(0) * self.transition_variance)
            draws = action_values[stage, :state_count, None] + reward_errors
            best = (draws + deviation[:, None] * z_scores).argmax(axis=2)
            counts.append([np.bincount(row, minlength=action_count) for row in best])
        return np.array(counts) / POSTERIOR_DRAW_COUNT


def fit_empirical_bayes(
    decisions: Decisions,
    study: Study,
    features: list[int] | None = None,
    thresholds: Floats | None = None,
) -> BayesianModel:
    """Select features, then drop any whose value never changes the action."""
    thresholds = decisions.compute_thresholds() if thresholds is None else thresholds
    estimator = _Estimator(decisions, study, thresholds)
    if features is not None:
        return estimator.fit_model(features)
    delayed_evidence = estimator.compute_delayed_evidence()
    features, selection_scores = select_features(
        estimator.groups, estimator.variance, delayed_evidence, study.max_features
    )
    while True:
        fitted = estimator.fit_model(features)
        states = np.arange(2 ** len(features))
        actions = find_best_allowed(fitted.ranking[:, states], decisions.action_sets)
        redundant = [
            feature
            for bit, feature in enumerate(reversed(features))
            if delayed_evidence[feature] <= compute_threshold(len(delayed_evidence))
            and (actions == actions[..., states ^ 2**bit]).all()
        ]
        if not redundant:
            return replace(fitted, selection_scores=selection_scores)
        features = [feature for feature in features if feature != redundant[0]]


def refit_as_bayesian(fitted: FittedModel, decisions: Decisions, study: Study) -> BayesianModel:
    """Return the default model on the states of `fitted`, as a reference to judge it by."""
    if isinstance(fitted, BayesianModel):
        return fitted
    study = study.model_copy(update={"min_count": 0})
    return fit_empirical_bayes(decisions, study, fitted.features, fitted.thresholds)


class _Estimator:
    """Holds the residuals of one set of decisions, and fits a model on any features."""

    def __init__(self, decisions: Decisions, study: Study, thresholds: Floats) -> None:
        decisions = decisions.select_rows(decisions.weight > 0)
        self.decisions, self.study, self.thresholds = decisions, study, thresholds
        self.rewards = compute_rewards(decisions, study)
        self.sample_rows, self.sample = decisions.sample_rows(), decisions.sample_people()
        sample_rewards = self.rewards[self.sample_rows]
        self.regression = CovariateRegression.fit(self.sample, sample_rewards, thresholds)
        self.predicted = self.regression.predict(decisions)
        self.scale = float(np.std(self.rewards - self.predicted)) + 1e-9
        self.residual = (self.rewards - self.predicted) / self.scale
        self.bits = decisions.binarize_features(thresholds, decisions.visit)
        self.groups = GroupedResiduals.from_decisions(
            self.bits, decisions.action, decisions.action_count, decisions.weight, self.residual
        )
        self.variance = self._estimate_variance([])

    def compute_delayed_evidence(self) -> Floats:
        """Return each feature's lesser log Bayes factor: actions change it; it predicts reward."""
        sample, bits = self.sample, self.bits[:, self.sample_rows]
        rows = np.flatnonzero(sample.next_visit >= 0)
        if not len(rows) or not len(bits) or self.study.discount == 0 or self.study.horizon == 1:
            return np.full(len(bits), -np.inf)
        before = bits[:, rows]
        after = sample.binarize_features(self.thresholds, sample.next_visit[rows])
        rates = [
            divide_or_default((after & group).sum(axis=1), group.sum(axis=1))[:, None]
            for group in (before, ~before)
        ]
        change = standardize_columns((after - np.where(before, *rates)).T)
        weights = np.eye(sample.action_count)[sample.action[rows]] * sample.weight[rows, None]
        total_weight = weights.sum(axis=0)
        effective_counts = divide_or_default(total_weight**2, (weights**2).sum(axis=0))
        transition_evidence = compute_log_bayes_factor(
            divide_or_default(change.T @ weights, total_weight),
            np.tile(effective_counts, (len(bits), 1)),
        )
        rewards = standardize_columns(self.rewards[self.sample_rows])
        high_counts = bits.sum(axis=1)
        counts = np.column_stack([high_counts, len(sample) - high_counts])
        mean_rewards = divide_or_default(np.outer(bits @ rewards, [1, -1]), counts)
        return np.minimum(transition_evidence, compute_log_bayes_factor(mean_rewards, counts))

    def fit_model(self, features: list[int]) -> BayesianModel:
        decisions, study, state_count = self.decisions, self.study, 2 ** len(features)
        state = encode_bits(self.bits[features])
        counts = sum_by_cell((state_count, decisions.action_count), state, decisions.action)
        predicted_sums = sum_by_cell((state_count,), state, weights=self.predicted)
        baselines = divide_or_default(predicted_sums, counts.sum(axis=1), self.rewards.mean())
        effects, covariance = self._shrink_effects(features, self._estimate_variance(features))
        transitions, variance = shrink_transitions(self._count_transitions(features, state))
        min_count = DEFAULT_MIN_COUNT if study.min_count is None else study.min_count
        is_available = find_available_actions(decisions, state, state_count)
        model = TabularModel(
            rewards=baselines[:, None] + self.scale * effects,
            transitions=transitions,
            counts=counts,
            is_available=_exclude_sparse_actions(is_available, counts >= min_count),
        )
        if study.dropout_reward is not None:
            model = _add_dropout_state(model, study.dropout_reward)
        main_effects = self._shrink_effects([], self.variance)[0] if features else effects
        action_counts = counts.sum(axis=0)
        is_supported = _exclude_sparse_actions(action_counts > 0, action_counts >= min_count)
        return BayesianModel(
            features=features,
            thresholds=self.thresholds,
            selection_scores=[],
            model=model,
            action_values=compute_action_values([model], study)[0],
            main_effects=np.where(is_supported, main_effects[0], -np.inf),
            regression=self.regression,
            state_baselines=baselines,
            reward_covariance=self.scale**2 * covariance,
            transition_variance=variance,
        )

    def _shrink_effects(self, features: list[int], variance: float) -> tuple[Floats, Floats]:
        means, effective_counts = self.groups.compute_cell_means(features)
        return shrink_cell_means(means, effective_counts / variance)

    def _estimate_variance(self, features: list[int]) -> float:
        """Return the within-cell variance, inflated for correlation within person and action."""
        sample = self.sample
        means, counts = self.groups.compute_cell_means(features)
        state = encode_bits(self.bits[features][:, self.sample_rows])
        errors = sample.weight * (self.residual[self.sample_rows] - means[state, sample.action])
        keys = sample.person.astype(np.int64) * sample.action_count + sample.action
        cluster = np.unique(keys, return_inverse=True)[1]
        squares = max(errors @ errors, (np.bincount(cluster, errors) ** 2).sum())
        degrees_of_freedom = len(self.decisions) - np.count_nonzero(counts)
        total_squares = squares / (sample.weight @ sample.weight) * len(self.decisions)
        return float((total_squares + 1) / (degrees_of_freedom + 1))

    def _count_transitions(self, features: list[int], state: Integers) -> Floats:
        """Return effective counts by state, action and next state, which may be dropout."""
        decisions, state_count = self.decisions, 2 ** len(features)
        has_dropout_state = self.study.dropout_reward is not None
        is_absorbed = decisions.dropped_out & has_dropout_state
        next_state = decisions.encode_states(features, self.thresholds, decisions.next_visit)
        next_state = np.where(is_absorbed, state_count, next_state)
        weights = decisions.weight * ((decisions.next_visit >= 0) | is_absorbed)
        shape = (state_count, decisions.action_count, state_count + has_dropout_state)
        sums = sum_by_cell(shape, state, decisions.action, next_state, weights=weights)
        squares = sum_by_cell(shape[:2], state, decisions.action, weights=weights**2)
        return sums * divide_or_default(sums.sum(axis=2), squares)[..., None]


def _add_dropout_state(model: TabularModel, reward: float) -> TabularModel:
    """Append an absorbing state that pays `reward` at every step."""
    state_count, action_count = model.rewards.shape
    self_loops = np.tile(np.eye(state_count + 1)[state_count], (1, action_count, 1))
    return TabularModel(
        rewards=np.vstack([model.rewards, np.full(action_count, reward)]),
        transitions=np.vstack([model.transitions, self_loops]),
        counts=np.vstack([model.counts, np.zeros(action_count)]),
        is_available=np.vstack([model.is_available, np.ones(action_count, bool)]),
    )


def _exclude_sparse_actions(is_available: Mask, has_min_count: Mask) -> Mask:
    """Make actions with too few decisions unavailable, unless that would leave none."""
    is_supported = is_available & has_min_count
    return np.where(is_supported.any(axis=-1, keepdims=True), is_supported, is_available)
