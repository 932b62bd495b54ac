"""What an inference engine returns: for one candidate model, and for new people."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.inference.traits.candidates import Candidate


@dataclass(frozen=True, eq=False, kw_only=True)
class CandidateEstimate:
    """The posterior of one model. Its functions are called only for the best model.

    Attributes:
        draws: Equally weighted draws of the hyperparameters.
        thinned_draws: Fewer draws, over which each person's posterior is averaged.
        sample_scores: Returns shape (thinned draws, people, traits), jointly with those draws.
        estimates: The columns of `Fit.people`, each of shape (people, traits).
        losses: By scored person: the `count` of fitted choices and their total leave-one-out
            `loss`, and likewise `held_out_count` and `held_out_loss`.
        check: `Fit.check`.
        simulate_recovery: Returns `Fit.recovery`.
        problems: Why the computation has not converged, as clauses.
        method: How the posterior was computed, in words.
        behaviors: `Fit.behaviors`, if the agent has intended behaviors.
        find_collinear_pairs: Returns `Fit.joint`.
        build_trial_values: Returns `Fit.trial_values`.
        noise_free_probability: `Fit.noise_free_probability`.
        replacement: The model that was estimated, if the evidence ruled out the given one.
    """

    draws: np.ndarray
    thinned_draws: np.ndarray
    sample_scores: Callable[[np.random.Generator], np.ndarray]
    estimates: dict[str, np.ndarray]
    losses: pd.DataFrame
    check: pd.DataFrame
    simulate_recovery: Callable[[np.random.Generator], pd.DataFrame]
    problems: list[str]
    method: str
    behaviors: pd.DataFrame | None = None
    find_collinear_pairs: Callable[[np.random.Generator], list[tuple[str, str]]] = lambda _: []
    build_trial_values: Callable[[], pd.DataFrame] = pd.DataFrame
    noise_free_probability: float | None = None
    replacement: Candidate | None = None


class PersonPredictions(NamedTuple):
    """New people's posteriors, and their futures after their last logged action.

    Attributes:
        estimates: mean, sd, low, median and high, each of shape (people, traits).
        next_action: Shape (people, the log's actions). A row of zeros means no further decision.
        endings: Shape (people, endings), ordered as `list_endings`.
        unresolved_count: The number of posteriors that rest on too few points.
    """

    estimates: dict[str, np.ndarray]
    next_action: np.ndarray
    endings: np.ndarray
    unresolved_count: int
