"""The data of a reward fit: a log, its worlds and their features, and the held-out decisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from traitmap.errors import InputError
from traitmap.inference.rewards.features import Features, RewardForm, build_shared_features
from traitmap.inference.rewards.inverse.likelihood import WorldDecisions
from traitmap.inference.traits.world_sets import WorldSet
from traitmap.logs import BehaviorLog, read_behavior_log
from traitmap.logs.baselines import find_choice_sets, score_baselines
from traitmap.logs.hold_out import HoldOut, HoldOutRule, split_log
from traitmap.results import Result
from traitmap.tables import Source
from traitmap.worlds.world import Floats, World


@dataclass(frozen=True, eq=False)
class RewardData:
    """A log, split by world.

    Attributes:
        log: The decisions.
        worlds: The worlds in which decisions were made, by a unique name.
        rows: For each world, the indices of its decisions.
        features: For each world, its features. All have the same labels.
        weights: How many decisions each of the log's stands for.
        hold_out: The decisions that are scored but not fitted.
    """

    log: BehaviorLog
    worlds: dict[str, World]
    rows: list[NDArray[np.intp]]
    features: list[Features]
    weights: Floats
    hold_out: HoldOut

    @cached_property
    def fitted_weights(self) -> Floats:
        """`weights`, with 0 for the held-out decisions."""
        return self.weights * ~self.hold_out.is_held_out

    @cached_property
    def episode(self) -> NDArray[np.intp]:
        """Each decision's episode, numbered consecutively across people."""
        person, episode = (np.diff(x, prepend=-1) for x in (self.log.person, self.log.episode))
        return np.cumsum((person != 0) | (episode != 0)) - 1

    @property
    def episode_count(self) -> float:
        """The weighted number of episodes with a fitted decision."""
        first_rows = np.flatnonzero(np.diff(self.episode, prepend=-1))
        return float(np.maximum.reduceat(self.fitted_weights, first_rows).sum())

    @cached_property
    def action_counts(self) -> list[Floats]:
        """For each world, the weighted count of each state-action among the fitted decisions."""
        return [
            np.bincount(
                self.log.state_action[rows], self.fitted_weights[rows], len(world.state_indices)
            ).astype(float)
            for world, rows in zip(self.worlds.values(), self.rows, strict=True)
        ]

    @cached_property
    def observations(self) -> Floats:
        """How often each unknown reward was expected to be paid in the fitted decisions."""
        parts = zip(self.features, self.worlds.values(), self.action_counts, strict=True)
        return np.sum([part.count_observations(world, n) for part, world, n in parts], axis=0)

    def score_baselines(self) -> pd.DataFrame:
        """Return the baselines' table. It is empty with weights, which they cannot use."""
        if (self.weights != 1).any():
            return pd.DataFrame()
        return score_baselines(self.log, *find_choice_sets(self.log), self.hold_out)

    def select_decisions(self, rows: NDArray[np.intp]) -> WorldDecisions:
        """Return the decisions at `rows`, which are all in one world."""
        return WorldDecisions(*(getattr(self.log, name)[rows] for name in WorldDecisions._fields))

    def compute_held_out_loss(self, log_probabilities: Floats) -> float | None:
        """Return the mean of -`log_probabilities` over the held-out decisions, if there are any."""
        weights = self.weights - self.fitted_weights
        return -float(np.average(log_probabilities, weights=weights)) if weights.any() else None


def read_reward_data(
    worlds: WorldSet,
    source: Source | Result,
    *,
    rewards: RewardForm,
    weight: str | None,
    columns: Mapping[str, str] | None,
    rule: HoldOutRule | None,
    seed: int,
) -> RewardData:
    """Read the log and the features. `irl` describes the arguments.

    Raises:
        InputError: If a row, a weight or a feature is invalid, or no decision is left to fit.
    """
    log = read_behavior_log(
        worlds,
        source,
        columns=columns,
        extra_columns=[weight] if weight else [],
        require_order=rule is not None and rule.kind != "people",
    )
    indices = np.flatnonzero(np.bincount(log.world_index))
    rows = [np.flatnonzero(log.world_index == index) for index in indices]
    names: list[str | None] = [None] * len(rows)
    if not isinstance(worlds, World):
        first_rows = log.table.take(log.row_index[[selected[0] for selected in rows]])
        names = [list(worlds)[code] for code in first_rows.codes("world", list(worlds))[0]]
    variants: dict[str, World] = {}
    for number, (index, name) in enumerate(zip(indices, names, strict=True), 1):
        label = name or log.worlds[index].name
        variants[f"{label} ({number})" if label in variants else label] = log.worlds[index]
    features = build_shared_features(list(variants.values()), names, rewards)
    weights, hold_out = _read_weights(log, weight), split_log(log, rule, seed)
    data = RewardData(log, variants, rows, features, weights, hold_out)
    if not data.fitted_weights.any():
        raise InputError(f"{log.table.name}: every {weight!r} is 0, so there is nothing to fit.")
    return data


def _read_weights(log: BehaviorLog, column: str | None) -> Floats:
    if column is None:
        return np.ones(len(log))
    weights = log.read_column(column)
    log.table.take(log.row_index).refuse(~(weights >= 0), column, "is no weight. Give 0 or more.")
    return weights
