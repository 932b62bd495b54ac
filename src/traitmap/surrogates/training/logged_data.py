"""What training derives from a log: its closed actions, and the scores on its held-out choices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from traitmap.logs import FeatureLog
from traitmap.logs.baselines import get_baseline_losses, score_baselines
from traitmap.logs.hold_out import HoldOut
from traitmap.simulators import Histories
from traitmap.surrogates.constants import MIN_CLOSING_VISIT_COUNT
from traitmap.surrogates.encoding.batches import EncodedHistories
from traitmap.surrogates.encoding.vocabulary import Vocabulary
from traitmap.surrogates.metadata import HeldOutScores
from traitmap.surrogates.metrics import aggregate_metrics, compute_step_metrics


def infer_available_actions(log: pd.DataFrame) -> dict[str, Sequence[str]]:
    """Return the actions taken in each named state that has no decision, or very many."""
    if "state" not in log or log["state"].dtype != "category":
        return {}
    counts = log.groupby(["state", "action"], observed=False).size().unstack()
    totals = counts.sum(axis=1)
    is_known = (totals == 0) | ((totals >= MIN_CLOSING_VISIT_COUNT) & (counts == 0).any(axis=1))
    return {str(state): list(row.index[row > 0]) for state, row in counts[is_known].iterrows()}


def encode_fitted_rows(
    histories: Histories, vocabulary: Vocabulary, hold_out: HoldOut | None
) -> EncodedHistories:
    """Encode `histories`, whose last rows are the log's, without the held-out choices.

    Under the rule "every", later predictions read those rows, so they stay as inputs.
    """
    if hold_out is None or hold_out.kind is None:
        return EncodedHistories(histories, vocabulary)
    is_fitted = np.ones(len(histories.log), bool)
    is_fitted[-len(hold_out.is_held_out) :] = ~hold_out.is_held_out
    if hold_out.kind == "every":
        return EncodedHistories(histories, vocabulary, is_target=is_fitted)
    log = histories.log[is_fitted]
    parameters = histories.parameters.iloc[log["person"].unique()]
    return EncodedHistories(replace(histories, log=log, parameters=parameters), vocabulary)


def hold_out_people(log: FeatureLog, users: np.ndarray) -> HoldOut:
    """Return the choices of `users`, which index the people who have a decision."""
    is_held_out = np.isin(log.person, np.unique(log.person)[users])
    note = (
        f"Held out: all choices of {len(users):,} people ({is_held_out.sum():,}), which also "
        "selected the weights. For an independent score, set `hold_out`."
    )
    return HoldOut("people", is_held_out, (note,))


def score_held_out_choices(
    log: FeatureLog, vocabulary: Vocabulary, hold_out: HoldOut, probabilities: np.ndarray
) -> HeldOutScores:
    """Compare `probabilities`, one row for each held-out choice, with the baselines of `fit`."""
    metrics = compute_step_metrics(probabilities, log.action[hold_out.is_held_out])
    steps = pd.DataFrame(metrics).assign(person=log.person[hold_out.is_held_out], group=0)
    overall = aggregate_metrics(steps, ["group"]).iloc[0]
    current = [name for name in log.features if name not in vocabulary.lagged_features]
    state = log.features.groupby(current or np.zeros(len(log)), observed=True).ngroup().to_numpy()
    action_counts = vocabulary.get_action_mask(vocabulary.encode_states(log.features)).sum(axis=1)
    return HeldOutScores(
        description=" ".join(hold_out.notes),
        log_loss=overall["log_loss"],
        standard_error=None if np.isnan(error := overall["log_loss_error"]) else error,
        baselines=get_baseline_losses(score_baselines(log, state, action_counts, hold_out)),
    )
