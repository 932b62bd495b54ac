"""The log losses of predictors that only count choices, pooled over people.

| Baseline | The probability of action a in state s, with K available actions |
|---|---|
| `uniform` | 1 / K |
| `counts_by_state` | p = (n(s, a) + 1/2) / (n(s) + K/2) |
| `counts_by_state_and_last_action` | (n(s, l, a) + 2 p) / (n(s, l) + 2), after the action l |

The counts n include neither the held-out decisions nor the decision that is predicted. The last
action is the episode's previous one or the person's previous one in the same state, whichever
predicts the fitted decisions better.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.logs.behavior.log import BehaviorLog
from traitmap.logs.decision_log import DecisionLog
from traitmap.logs.hold_out import HoldOut

_BACKOFF_COUNT = 2


def find_choice_sets(log: BehaviorLog) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Identify the state of each decision across a log's worlds.

    If states are hidden, the state is the values of the variables that every decision determines.

    Args:
        log: The decisions.

    Returns:
        The arguments `state` and `action_count` of `score_baselines`.
    """
    offsets = np.cumsum([0, *(len(world.states) for world in log.worlds)])
    action_counts = np.concatenate([np.diff(world.state_action_offsets) for world in log.worlds])
    if log.candidates is None:
        state = offsets[log.world_index] + log.state
        return state, action_counts[state]
    state, action_count = np.empty((2, len(log)), np.int64)
    for index, world in enumerate(log.worlds):
        rows = log.world_index == index
        decision_set, sets = pd.factorize(log.candidates.set_index[rows])
        members = [log.candidates.states[slice(*log.candidates.offsets[k : k + 2])] for k in sets]
        states, owners = np.concatenate(members), np.arange(len(sets)).repeat([*map(len, members)])
        counts = pd.Series(action_counts[offsets[index] + states]).groupby(owners).max()
        action_count[rows] = counts.to_numpy()[decision_set]
        # Whether a variable was logged may reveal the action, so only those always known count.
        values = pd.DataFrame(world.variables.values[states] if world.variables else 0 * states)
        lowest = values.groupby(owners).min()
        known = lowest * (lowest == values.groupby(owners).max()).all()
        codes = known.groupby(list(known)).ngroup().to_numpy()
        state[rows] = offsets[index] + codes[decision_set]
    return state, action_count


def score_baselines(
    log: DecisionLog,
    state: NDArray[np.integer],
    action_count: NDArray[np.integer] | int,
    hold_out: HoldOut,
    people: NDArray[np.integer] | None = None,
) -> pd.DataFrame:
    """Compute each baseline's mean log loss per decision.

    Args:
        log: The decisions.
        state: A non-negative code for each decision's state.
        action_count: The number of actions that were available in each decision.
        hold_out: The decisions that are scored but not counted.
        people: The indices of the people to count and score. By default, all.

    Returns:
        One row per `baseline`, with the leave-one-out `log_loss` of the fitted decisions and, if
        any are held out, `held_out_log_loss`.
    """
    rows = slice(None) if people is None else np.isin(log.person, people)
    action, person, is_fitted = log.action[rows], log.person[rows], ~hold_out.is_held_out[rows]
    state, action_count = state[rows], np.broadcast_to(action_count, len(log))[rows]

    def count_others(*keys: NDArray) -> NDArray:
        codes = np.zeros(len(action), np.int64)
        for key in keys:
            codes = pd.factorize(codes * (key.max() + 1) + key)[0]
        return np.bincount(codes, is_fitted)[codes] - is_fitted

    def predict_after_last_action(context: NDArray) -> NDArray[np.float64]:
        last = pd.Series(action + 1).groupby([person, context]).shift(fill_value=0).to_numpy()
        matches = count_others(state, last, action) + _BACKOFF_COUNT * by_state
        return matches / (count_others(state, last) + _BACKOFF_COUNT)

    by_state = (count_others(state, action) + 1 / 2) / (count_others(state) + action_count / 2)
    probabilities = {
        "uniform": 1 / action_count,
        "counts_by_state": by_state,
        "counts_by_state_and_last_action": max(
            map(predict_after_last_action, (log.episode[rows], state)),
            key=lambda probability: np.log(probability[is_fitted]).sum(),
        ),
    }
    losses = -np.log(pd.DataFrame(probabilities))
    subsets = {"log_loss": is_fitted, "held_out_log_loss": ~is_fitted}
    means = {name: losses[subset].mean() for name, subset in subsets.items() if subset.any()}
    return pd.DataFrame(means).rename_axis("baseline").reset_index()


def get_baseline_losses(baselines: pd.DataFrame) -> dict[str, float]:
    """Convert the table of `score_baselines` for JSON.

    Args:
        baselines: The table, which may be empty.

    Returns:
        Each baseline's log loss: on the held-out decisions if there are any, else on the fitted.
    """
    return {
        row["baseline"]: row.get("held_out_log_loss", row["log_loss"])
        for row in baselines.to_dict("records")
    }


def format_baselines(baselines: pd.DataFrame) -> list[str]:
    """Describe the table of `score_baselines`.

    Args:
        baselines: The table.

    Returns:
        One indented summary line per baseline.
    """
    return [
        f"  baseline, {row['baseline'].replace('_', ' ')}: {row['log_loss']:.4f}"
        + format_held_out_loss(row)
        for row in baselines.to_dict("records")
    ]


def format_held_out_loss(row: Mapping) -> str:
    """Return the clause on `row["held_out_log_loss"]`, or nothing if that key is absent."""
    loss = row.get("held_out_log_loss")
    return "" if loss is None else f"; {loss:.4f} on the held-out choices"
