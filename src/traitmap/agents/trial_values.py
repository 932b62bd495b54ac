"""A learner's action values and prediction errors, decision by decision."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from traitmap.agents.learning.learner import Learner
from traitmap.agents.learning.likelihood import LearnerLog
from traitmap.agents.likelihood import expand_ranges
from traitmap.agents.registry import get_agent
from traitmap.errors import InputError
from traitmap.logs import BehaviorLog, read_behavior_log
from traitmap.results import Result
from traitmap.storage import FilePath
from traitmap.tables import Source
from traitmap.worlds import World, load_world


def compute_trial_values(
    world: World | FilePath, log: Source | Result, /, **settings: Any
) -> pd.DataFrame:
    """Replay a log through a learner with known traits. For fitted ones, see `Fit.trial_values`.

    Args:
        world: A world, its name or its file.
        log: A behavior log, or a simulation.
        settings: The `agent`, its traits, and the world's parameters.

    Returns:
        One row per decision, indexed by its row number in `log`: person, episode, step, state,
        action, reward, the chosen action's `probability` and `value` before the decision, the
        `prediction_error` after it, and value_ACTION for each action.

    Raises:
        InputError: If the agent does not learn, or the log does not determine what it learns.
    """
    world = load_world(world, **settings)
    if not isinstance(learner := get_agent(world.agent), Learner):
        raise InputError(
            f'The {world.agent_name} agent does not learn. Choose one, as in `agent="q_learning"`.'
        )
    decisions = read_behavior_log(world, log, require_order=True)
    encoded = learner.encode_log(decisions, decisions.list_condition_columns(), decisions.worlds)
    return build_trial_table(decisions, encoded, lambda people: {}, 1)


def build_trial_table(
    log: BehaviorLog,
    encoded: LearnerLog,
    get_values: Callable[[np.ndarray], Mapping[str, Any]],
    draw_count: int,
) -> pd.DataFrame:
    """Return the table of `compute_trial_values`, averaged over the draws of `get_values`."""
    batches = [
        [
            x.mean(axis=1)
            for x in encoded.record_decisions(people, get_values(people), with_values=True)
        ]
        for people in encoded.partition_people(draw_count)
    ]
    probabilities, values, errors = map(np.concatenate, zip(*batches, strict=True))
    decisions = encoded.decisions
    sizes, chosen = encoded.action_counts, decisions["state_action"] - decisions["start"]
    chosen_cells, actions = sizes.cumsum() - sizes + chosen, pd.Index(log.actions)
    pair_actions = np.hstack([actions.get_indexer(w.actions)[w.action_indices] for w in log.worlds])
    pair_states = np.hstack([np.array(w.states, object)[w.state_indices] for w in log.worlds])
    by_action = np.full((len(log), len(actions)), np.nan, np.float32)
    cell_actions = pair_actions[expand_ranges(decisions["start"], sizes)]
    by_action[np.arange(len(log)).repeat(sizes), cell_actions] = values
    columns = {
        "person": pd.Categorical.from_codes(log.person, pd.Index(log.people)),
        "episode": log.episode,
        "step": log.step,
        "state": pd.Categorical(pair_states[decisions["start"]]),
        "action": pd.Categorical.from_codes(log.action, actions),
        "reward": decisions["reward"],
        "probability": probabilities[chosen_cells],
        "value": values[chosen_cells],
        "prediction_error": np.where(encoded.has_unknown_outcome, np.nan, errors),
        **{f"value_{action}": column for action, column in zip(actions, by_action.T, strict=True)},
    }
    return pd.DataFrame(columns, pd.Index(log.table.rows[log.row_index], name="row"))
