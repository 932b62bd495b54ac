"""How well states predict rewards and next states, and descriptive statistics of the log."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from traitmap.trials.arrays import (
    Floats,
    Integers,
    add_intercept,
    divide_or_default,
    list_state_labels,
    sum_by_cell,
)
from traitmap.trials.constants import INTERVAL_QUANTILE
from traitmap.trials.data.trial_log import Log
from traitmap.trials.decisions import Decisions
from traitmap.trials.learning.model import FittedModel
from traitmap.trials.regression import fit_clustered_least_squares
from traitmap.trials.reward import compute_rewards, normalize_outcome

ALL_STATES = "all"
_SCORE_INDEX = ["score", "predictor", "state"]
_SCORE_COLUMNS = ["mean", "low", "high", "low_by_person", "high_by_person"]
_KAPPA_BIN_COUNT = 11  # Outcomes are compared on a common scale from 0 to 10.


def score_leave_one_out(log: Log, fitted: FittedModel) -> pd.DataFrame:
    """Predict each person's transitions from the other people's raw cell means.

    Returns:
        Each score's mean by start state, with the poster's 95% interval, which treats rows as
        independent. Over all states, `low_by_person` and `high_by_person` cluster by person.
    """
    decisions = log.decisions.select_rows(log.decisions.is_transition)
    if len(decisions) < 2:
        return pd.DataFrame(columns=[*_SCORE_INDEX, *_SCORE_COLUMNS]).set_index(_SCORE_INDEX)
    state, ones = fitted.encode_states(decisions), np.ones(len(decisions))
    scores = _score_predictions(decisions, compute_rewards(decisions, log.study), state, fitted)
    labels = list_state_labels(len(fitted.features))
    groups = {labels[index]: state == index for index in np.unique(state) if fitted.features}
    groups[ALL_STATES] = ones > 0
    records = []
    for (score, predictor), values in scores.items():
        for label, mask in groups.items():
            mean, degrees_of_freedom = values[mask].mean(), mask.sum() - 1
            margin = stdtrit(degrees_of_freedom, INTERVAL_QUANTILE) * values[mask].std()
            margin /= max(degrees_of_freedom, 1) ** 0.5
            records.append(
                [score, predictor, label, mean, mean - margin, mean + margin, np.nan, np.nan]
            )
        clustered = fit_clustered_least_squares(ones[:, None], values, ones, decisions.person)
        records[-1][-2:] = [clustered.low[0], clustered.high[0]]
    frame = pd.DataFrame(records, columns=[*_SCORE_INDEX, *_SCORE_COLUMNS])
    return frame.set_index(_SCORE_INDEX).sort_index()


def check_markov_property(log: Log, fitted: FittedModel) -> pd.DataFrame:
    """Return the reward's slopes on what the state omits. The model assumes that they are 0."""
    decisions = log.decisions.select_rows(~np.isnan(log.decisions.score))
    rewards, state = compute_rewards(decisions, log.study), fitted.encode_states(decisions)
    has_predecessor = np.roll(decisions.next_visit, 1) == decisions.visit
    state_rewards = fitted.model.rewards.mean(axis=1)[state]
    previous_rewards = np.where(has_predecessor, np.roll(state_rewards, 1), state_rewards)
    predictors = {
        "visit number": decisions.step,
        "earlier outcomes": decisions.history,
        "previous state's reward": previous_rewards,
    }
    design = add_intercept(state_rewards, *predictors.values())
    residuals = rewards - fitted.model.rewards[state, decisions.action]
    fit = fit_clustered_least_squares(design, residuals, np.ones(len(rewards)), decisions.person)
    fit = fit[["estimate", "low", "high", "p_value"]]
    return fit[2:].set_axis(pd.Index(list(predictors), name="predictor")).dropna()


def compute_outcome_agreement(log: Log) -> pd.DataFrame:
    """Return Cohen's kappa and the rank correlation of each pair of normalized outcomes."""
    outcomes = zip(log.study.outcomes.items(), log.outcomes, strict=True)
    frame = pd.DataFrame({name: normalize_outcome(row, spec) for (name, spec), row in outcomes})
    correlations, records = frame.corr("spearman"), []
    for first, second in combinations(frame.columns, 2):
        values = frame[[first, second]].dropna().to_numpy().T
        bins = np.rint((_KAPPA_BIN_COUNT - 1) * values).astype(int)
        joint = sum_by_cell((_KAPPA_BIN_COUNT,) * 2, *bins) / max(1, bins.shape[1])
        expected = joint.sum(axis=0) @ joint.sum(axis=1)
        kappa = float(divide_or_default(joint.trace() - expected, 1 - expected, np.nan))
        records.append([first, second, kappa, correlations.loc[first, second]])
    return pd.DataFrame(records, columns=["outcome", "other", "kappa", "rank_correlation"])


def summarize_actions(log: Log) -> pd.DataFrame:
    """Return each action's count, raw outcome means, and dropout rate."""
    decisions, shape = log.decisions, (len(log.actions),)

    def average_by_action(values: np.ndarray) -> Floats:
        sums = sum_by_cell(shape, decisions.action, weights=np.nan_to_num(values))
        counts = sum_by_cell(shape, decisions.action, weights=~np.isnan(values))
        return divide_or_default(sums, counts, np.nan)

    columns = {"decisions": sum_by_cell(shape, decisions.action).astype(int)}
    for name, values in zip(log.study.outcomes, log.outcomes, strict=True):
        columns[f"mean {name}"] = average_by_action(values)
    columns["dropout rate"] = average_by_action(decisions.dropped_out)
    return pd.DataFrame(columns, pd.Index(log.actions, name="action"))


def _score_predictions(
    decisions: Decisions, rewards: Floats, state: Integers, fitted: FittedModel
) -> dict[tuple[str, str], Floats]:
    """Return each transition's leave-one-person-out scores, by score and predictor."""
    state_count, ones = 2 ** len(fitted.features), np.ones(len(decisions))
    next_state = fitted.encode_states(decisions, decisions.next_visit)
    cell = state * decisions.action_count + decisions.action

    def sum_within_person(key: Integers, values: Floats) -> Floats:
        group = pd.factorize(decisions.person.astype(np.int64) * (key.max() + 1) + key)[0]
        return np.bincount(group, values)[group]

    def sum_other_people(key: Integers, values: Floats = ones) -> Floats:
        return np.bincount(key, values)[key] - sum_within_person(key, values)

    scores = {("reward", "observed"): rewards}
    for name, key in {"action": decisions.action, "state": state, "state and action": cell}.items():
        error = rewards - divide_or_default(sum_other_people(key, rewards), sum_other_people(key))
        scores |= {("absolute error", name): np.abs(error), ("squared error", name): error**2}
    scores["absolute error", "gain from the state"] = (
        scores["absolute error", "action"] - scores["absolute error", "state and action"]
    )
    transition, cell_count = cell * state_count + next_state, sum_other_people(cell)
    total_count, other_count = np.bincount(transition)[transition], sum_other_people(transition)
    # Σ (N - n)² over next states, for all people's counts N and this person's counts n.
    squares = np.bincount(cell, total_count)[cell]
    squares -= sum_within_person(cell, total_count + other_count)
    # The probability of the observed next state, and the sum of squared probabilities.
    forecasts = {
        "uniform": (ones / state_count, 1 / state_count),
        "stay": (1.0 * (state == next_state), 1),
        "model": (
            divide_or_default(other_count, cell_count, 1 / state_count),
            divide_or_default(squares, cell_count**2, 1 / state_count),
        ),
    }
    for name, (probability, squared_norm) in forecasts.items():
        scores["probability", name] = probability
        scores["Brier score", name] = 1 - 2 * probability + squared_norm
    return scores
