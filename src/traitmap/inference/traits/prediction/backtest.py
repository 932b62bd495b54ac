"""Compare predictions from the first steps of each person's last episode with what followed.

A log may end before a person's ending is known. Dropping those people would favor the endings that
come early, so each remaining person is weighted by the inverse of the Kaplan-Meier probability of
not being censored (Graf et al., 1999).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.inference.traits.prediction.futures import (
    list_last_decisions,
    list_outcomes,
    list_terminal_states,
)
from traitmap.logs import BehaviorLog

_DECISION_FIELDS = (
    *("person", "episode", "step", "action", "row_index"),
    *("world_index", "state", "state_action", "next_state", "block"),
)
_MAX_BIN_COUNT, _MIN_PEOPLE_PER_BIN = 10, 20


class Observations(NamedTuple):
    """By person, what followed the cutoff.

    Attributes:
        is_active: Whether their last episode was in progress at the cutoff.
        ending: The index into `list_terminal_states` of the ending within the window, or -1.
        weight: The inverse probability of being uncensored, or 0 if censored or not active.
    """

    is_active: np.ndarray
    ending: np.ndarray
    weight: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Backtest:
    """How well earlier predictions matched the endings that followed.

    Attributes:
        cutoff: The number of steps of each person's last episode that the predictions used.
        person_count: The number of people who were still active then.
        censored_count: The number of them whose log ends too early to tell their ending.
        scores: By ending: the mean `predicted` and `observed` probability, `auc`, `brier`, and
            `calibration_error`, the mean absolute difference of the two over the bins.
        calibration: By ending and bin of the prediction: `people`, `predicted` and `observed`.
    """

    cutoff: int
    person_count: int
    censored_count: int
    scores: pd.DataFrame
    calibration: pd.DataFrame

    def to_dict(self) -> dict[str, Any]:
        """Convert the backtest for JSON.

        Returns:
            The attributes, with `scores` under the key `endings`.
        """
        return {
            "cutoff": self.cutoff,
            "people": self.person_count,
            "censored": self.censored_count,
            "endings": self.scores.to_dict("index"),
            "calibration": self.calibration.to_dict("records"),
        }


def truncate_log(log: BehaviorLog, cutoff: int) -> BehaviorLog:
    """Return `log` without the steps from `cutoff` on of each person's last episode."""
    last_episode = log.episode[log.person_offsets[log.person + 1] - 1]
    is_kept = (log.episode < last_episode) | (log.step < cutoff)
    if not is_kept.any():
        raise InputError(
            f"{log.table.name} has no decision before step {cutoff}. Raise `backtest`."
        )
    fields: dict[str, Any] = {name: getattr(log, name)[is_kept] for name in _DECISION_FIELDS}
    if log.candidates is not None:
        fields["candidates"] = log.candidates._replace(set_index=log.candidates.set_index[is_kept])
    return replace(log, **fields)


def observe_endings(log: BehaviorLog, cutoff: int, steps: int | None) -> Observations:
    """Return what happened within `steps` decisions after the first `cutoff` steps."""
    last, names, parts = list_last_decisions(log), pd.Index(list_terminal_states(log)), []
    for index, world in enumerate(log.worlds):
        rows = last[(last["world"] == index) & (last["decision"] >= 0)]
        known, is_open = rows[rows["next_state"] >= 0], rows["next_state"] < 0
        owners, outcomes = list_outcomes(world, rows["state_action"][is_open].to_numpy())
        rows = pd.concat(
            [known, rows[is_open].iloc[owners].assign(next_state=world.next_state[outcomes])]
        )
        ending = names.get_indexer(world.states)[rows["next_state"]]
        ending = np.where(world.terminal[rows["next_state"]], ending, -1)
        parts.append(rows.assign(ending=ending, horizon=world.horizon or np.inf))
    by_person = pd.concat(parts).groupby("person")[["ending", "step", "horizon", "decision"]]
    lowest, highest = (
        x.reindex(range(len(log.people)), fill_value=-1) for x in (by_person.min(), by_person.max())
    )
    is_certain, ending = (
        (lowest["ending"] == highest["ending"]).to_numpy(),
        lowest["ending"].to_numpy(),
    )
    elapsed = lowest["step"].to_numpy() + 1 - cutoff
    window = np.minimum(steps or np.inf, lowest["horizon"].to_numpy() - cutoff)
    has_ended = is_certain & (ending >= 0)
    # A person's last episode must have a decision before the cutoff, to predict from.
    first_step = pd.Series(log.step).groupby([log.person, log.episode]).transform("min").to_numpy()
    is_active = (elapsed >= has_ended) & (window > 0) & (first_step[lowest["decision"]] < cutoff)
    time = np.minimum(elapsed - ~is_certain, window).clip(0).astype(int)
    is_censored = is_active & ~has_ended & (time < window)
    if not (is_scored := is_active & ~is_censored).any():
        raise InputError(
            f"{log.table.name} has nobody whose last episode is in progress after {cutoff} steps "
            "and is followed for long enough to score. Lower `backtest` or `steps`."
        )
    censored, resolved = (
        np.bincount(time[x], minlength=time.max() + 1) for x in (is_censored, is_scored)
    )
    at_risk = (censored + resolved)[::-1].cumsum()[::-1] - resolved
    uncensored = np.append(1, np.cumprod(1 - censored / at_risk.clip(1)))
    weight = np.divide(1, uncensored[time], out=np.zeros(len(time)), where=is_scored)
    return Observations(is_active, np.where(has_ended & (elapsed <= window), ending, -1), weight)


def score_backtest(endings: pd.DataFrame, observations: Observations, cutoff: int) -> Backtest:
    """Compare the predicted `endings` of all people with the `observations`."""
    is_scored, scores, tables = observations.weight > 0, {}, []
    weight = observations.weight[is_scored] / observations.weight.sum()
    bin_count = int(np.clip(len(weight) // _MIN_PEOPLE_PER_BIN, 1, _MAX_BIN_COUNT))
    for index, (name, column) in enumerate(endings.items()):
        predicted, occurred = column.to_numpy()[is_scored], observations.ending[is_scored] == index
        sums = pd.DataFrame(
            {
                "people": 1,
                "weight": weight,
                "predicted": weight * predicted,
                "observed": weight * occurred,
            }
        )
        by_value = sums.groupby(predicted).sum()
        positive, negative = by_value["observed"], by_value["weight"] - by_value["observed"]
        concordant = positive @ (negative.cumsum() - negative / 2)
        bins = sums.groupby((pd.Series(predicted).rank() - 1) * bin_count // len(weight)).sum()
        scores[name] = {
            "predicted": weight @ predicted,
            "observed": weight @ occurred,
            "auc": concordant / (positive.sum() * negative.sum())
            if 0 < occurred.mean() < 1
            else np.nan,
            "brier": weight @ (predicted - occurred) ** 2,
            "calibration_error": (bins["predicted"] - bins["observed"]).abs().sum(),
        }
        means = bins[["predicted", "observed"]].div(bins["weight"], axis=0)
        tables.append(pd.DataFrame({"ending": name, "people": bins["people"], **means}))
    return Backtest(
        cutoff=cutoff,
        person_count=int(observations.is_active.sum()),
        censored_count=int((observations.is_active & ~is_scored).sum()),
        scores=pd.DataFrame.from_dict(scores, "index").rename_axis("ending"),
        calibration=pd.concat(tables, ignore_index=True),
    )
