"""The model's forecast of a population under a policy, and its sensitivity to the settings."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from traitmap.trials.arrays import (
    Floats,
    Integers,
    divide_or_default,
    list_state_labels,
    sum_by_cell,
)
from traitmap.trials.data.trial_log import Log
from traitmap.trials.decisions import Decisions
from traitmap.trials.learning.model import (
    FitMethod,
    FittedModel,
    TabularModel,
    compute_action_values,
    find_best_allowed,
    rank_actions,
)
from traitmap.trials.reward import combine_outcomes, compute_rewards
from traitmap.trials.study import Study

# Without a horizon: the steps that a forecast shows, and those that a value sums over.
_FORECAST_STEP_COUNT = 20
_VALUE_STEP_COUNT = 500


@dataclass(frozen=True, eq=False)
class Course:
    """A population over time, by the model that chose the policy. It is therefore optimistic.

    Attributes:
        transition_matrix: State by next state, under the optimal policy.
        occupancy: Step by state, under the optimal policy, from a uniform distribution.
        rewards: Step by (policy, people). The people are "even", "everyone" or "lowest quarter".
    """

    transition_matrix: pd.DataFrame
    occupancy: pd.DataFrame
    rewards: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """The analysis under other reward weights, discounts and thresholds, with the same features.

    Attributes:
        policies: Each variant's action by state, its value, and the regret of the original policy.
        courses: Each variant's forecast.
    """

    policies: pd.DataFrame
    courses: dict[str, Course]


def list_state_names(fitted: FittedModel) -> list[str]:
    """Return the names of the model's states, including any dropout state."""
    names = [label or "everyone" for label in list_state_labels(len(fitted.features))]
    return [*names, "dropped out"][: len(fitted.model.rewards)]


def estimate_start_distributions(
    decisions: Decisions, study: Study, fitted: FittedModel
) -> dict[str, Floats]:
    """Return a uniform start, and those of everyone and of people whose first reward was low."""
    observed = decisions.select_rows(~np.isnan(decisions.score))
    rewards = compute_rewards(observed, study)[observed.person_starts]
    state = fitted.encode_states(observed)[observed.person_starts]
    groups = {
        "even": np.arange(2 ** len(fitted.features)),
        "everyone": state,
        "lowest quarter": state[rewards <= np.quantile(rewards, 0.25)],
    }
    shape = (len(fitted.model.rewards),)
    return {name: sum_by_cell(shape, states) / len(states) for name, states in groups.items()}


def forecast_course(decisions: Decisions, study: Study, fitted: FittedModel) -> Course:
    """Propagate state distributions exactly under the optimal, the uniform and the worst policy."""
    model, names = fitted.model, list_state_names(fitted)
    set_probabilities = _estimate_action_set_probabilities(decisions, fitted)
    negated_values = compute_action_values([replace(model, rewards=-model.rewards)], study)[0]
    worst_ranking = rank_actions(negated_values, model.is_available)
    policies = {
        "optimal": _build_policy(fitted.ranking, decisions, set_probabilities),
        "average": (set_probabilities @ decisions.uniform_policy)[None],
        "worst": _build_policy(worst_ranking, decisions, set_probabilities),
    }
    starts = estimate_start_distributions(decisions, study, fitted)
    step_count = study.horizon or _FORECAST_STEP_COUNT
    rewards = {
        (name, people): _propagate_occupancy(model, policy, start, step_count)[1]
        for name, policy in policies.items()
        for people, start in starts.items()
    }
    transition_matrix = np.einsum("sa,san->sn", policies["optimal"][0], model.transitions)
    occupancy = _propagate_occupancy(model, policies["optimal"], starts["even"], step_count)[0]
    return Course(
        pd.DataFrame(transition_matrix, pd.Index(names, name="state"), names),
        pd.DataFrame(occupancy, pd.RangeIndex(step_count + 1, name="step"), names),
        pd.DataFrame(rewards, pd.RangeIndex(1, step_count + 1, name="step")),
    )


def analyze_sensitivity(log: Log, fitted: FittedModel, method: FitMethod) -> Sensitivity:
    """Refit the model under each variant of the settings, and compare its policy with `fitted`."""
    records, courses = {}, {}
    for name, decisions, study, thresholds in _generate_variants(log, fitted):
        variant = method(decisions, study, fitted.features, thresholds)
        set_probabilities = _estimate_action_set_probabilities(decisions, variant)
        start = estimate_start_distributions(decisions, study, variant)["everyone"]
        step_count = study.horizon or _VALUE_STEP_COUNT
        discounts = study.discount ** np.arange(step_count)
        policies = (
            _build_policy(ranking, decisions, set_probabilities)
            for ranking in (variant.ranking, fitted.ranking)
        )
        optimal_value, original_value = (
            _propagate_occupancy(variant.model, policy, start, step_count)[1] @ discounts
            for policy in policies
        )
        states = list_state_names(variant)[: 2 ** len(fitted.features)]
        records[name] = {
            **{state: log.actions[variant.ranking[0, i, 0]] for i, state in enumerate(states)},
            "value": optimal_value,
            "value lost": np.round(optimal_value - original_value, 9),
        }
        courses[name] = forecast_course(decisions, study, variant)
    return Sensitivity(pd.DataFrame.from_dict(records, "index").rename_axis("variant"), courses)


def _generate_variants(
    log: Log, fitted: FittedModel
) -> Iterator[tuple[str, Decisions, Study, Floats]]:
    decisions, study, thresholds = log.decisions, log.study, fitted.thresholds
    yield "as analyzed", decisions, study, thresholds
    weights = np.array([outcome.weight for outcome in study.outcomes.values()])
    if np.count_nonzero(weights) > 1:
        is_first = np.arange(len(weights)) == np.flatnonzero(weights)[0]
        first_name = list(study.outcomes)[is_first.argmax()]
        for weight in (0.25, 0.5, 0.75):
            varied = np.where(is_first, weight, (1 - weight) * weights / weights[~is_first].sum())
            rescored = replace(decisions, score=combine_outcomes(log.outcomes, study, list(varied)))
            yield f"weight {weight} on {first_name}", rescored, study, thresholds
    for discount in sorted({0.0, 0.5, 0.95} - {study.discount}):
        discounted = study.model_copy(update={"discount": discount})
        yield f"discount {discount:g}", decisions, discounted, thresholds
    if study.reward == "centered":
        yield "linear reward", decisions, study.model_copy(update={"reward": "linear"}), thresholds
    if fitted.features:
        columns = pd.DataFrame(decisions.feature_values[:, decisions.visit].T)
        medians = columns.median()
        thresholds = np.where(medians > columns.min(), medians, thresholds)
        yield "cut at medians", decisions, study, thresholds


def _estimate_action_set_probabilities(decisions: Decisions, fitted: FittedModel) -> Floats:
    """Return how often each set of actions was allowed, as (states, sets)."""
    shape = (len(fitted.model.rewards), len(decisions.action_sets))
    counts = sum_by_cell(shape, fitted.encode_states(decisions), decisions.action_set)
    marginal = counts.sum(axis=0) / counts.sum()
    return divide_or_default(counts, counts.sum(axis=1, keepdims=True), marginal)


def _build_policy(ranking: Integers, decisions: Decisions, set_probabilities: Floats) -> Floats:
    """Return the probability of being the best allowed action, as (stages, states, actions)."""
    best = find_best_allowed(ranking, decisions.action_sets)
    one_hot = best[..., None] == np.arange(decisions.action_count)
    return np.einsum("sm,mtsa->tsa", set_probabilities, one_hot)


def _propagate_occupancy(
    model: TabularModel, policy: Floats, start: Floats, step_count: int
) -> tuple[Floats, Floats]:
    """Return the distribution before each step and after the last, and each step's mean reward."""
    transition_matrices = np.einsum("tsa,san->tsn", policy, model.transitions)
    stages, occupancy = np.minimum(np.arange(step_count), len(policy) - 1), [start]
    for stage in stages:
        occupancy.append(occupancy[-1] @ transition_matrices[stage])
    state_rewards = (policy * model.rewards).sum(axis=2)[stages]
    return np.array(occupancy), (occupancy[:-1] * state_rewards).sum(axis=1)
