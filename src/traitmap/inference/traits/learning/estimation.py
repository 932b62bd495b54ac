"""Fit a learner: the population, each person, the log losses, and the checks."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri

from traitmap.agents.likelihood import categorize_cells, expand_ranges
from traitmap.agents.trial_values import build_trial_table
from traitmap.inference.traits.candidates import LearnerCandidate
from traitmap.inference.traits.constants import (
    MAX_UNRESOLVED_PROPORTION,
    MIN_COLLINEARITY,
    QUANTILES,
)
from traitmap.inference.traits.diagnostics.predictions import summarize_categories
from traitmap.inference.traits.estimate import CandidateEstimate
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.inference.traits.learning.likelihood import ScoreLikelihood
from traitmap.inference.traits.learning.people import (
    adapt_to_draws,
    condition_new_people,
    sample_new_people,
    select_draw_count,
    summarize_scores,
)
from traitmap.inference.traits.learning.population import estimate_population
from traitmap.logs import BehaviorLog

_DRAW_COUNT = 2048
_RECOVERY_DECISION_COUNT = 15_000
_RECOVERY_PERSON_COUNTS = 24, 128
_RECOVERY_DRAW_COUNT = 128
_TRIAL_VALUE_DRAW_COUNT = 64


def estimate_learner(
    candidate: LearnerCandidate, rng: np.random.Generator, advance: Callable[[], None]
) -> CandidateEstimate:
    """Return the posterior of `candidate`. Held-out decisions teach, but are not scored."""
    log, is_held_out = candidate.log, candidate.hold_out.is_held_out
    encoded = candidate.agent.encode_log(log, candidate.condition_columns, candidate.log_worlds)
    fitted = encoded.with_scored(np.where(is_held_out, -1, encoded.decisions["scored"]))
    likelihood = ScoreLikelihood(fitted, candidate.hierarchy, candidate.design)
    mode, has_converged, particles = estimate_population(likelihood, rng, advance)
    draws = mode.transform_draws(ndtri(sample_sobol(_DRAW_COUNT, len(mode.center), rng)))
    thinned = draws[: select_draw_count(len(log.people))]
    move_count = 1 + len(candidate.traits) // 4
    scores, is_unresolved = adapt_to_draws(particles, thinned, move_count, rng, advance)

    losses, check = _score_decisions(likelihood, log, thinned, scores, rng)
    if candidate.hold_out.kind == "people":
        people = np.unique(log.person[is_held_out])
        new_people = replace(likelihood, log=encoded).select_people(people)
        log_marginals = condition_new_people(new_people, draws, len(thinned), rng)[1]
        losses.loc[losses.index[people], "held_out_loss"] = -log_marginals
    problems = [] if has_converged else ["the search for the posterior mode did not converge"]
    if is_unresolved.mean() > MAX_UNRESOLVED_PROPORTION:
        problems.append(f"{is_unresolved.sum():,} people's posteriors rest on too few draws")
    return CandidateEstimate(
        draws=draws,
        thinned_draws=thinned,
        sample_scores=lambda _: scores.transpose(2, 0, 1),
        estimates=summarize_scores(likelihood, thinned, scores),
        losses=losses,
        check=check,
        simulate_recovery=partial(_simulate_recovery, likelihood, mode.center),
        find_collinear_pairs=lambda _: _find_collinear_pairs(list(candidate.traits), scores),
        build_trial_values=partial(_build_trial_values, likelihood, log, thinned, scores),
        problems=problems,
        method=f"sequential Monte Carlo with {len(thinned)} draws for each person, and a normal "
        "approximation for the population",
    )


def _build_trial_values(
    likelihood: ScoreLikelihood, log: BehaviorLog, draws: np.ndarray, scores: np.ndarray
) -> pd.DataFrame:
    def get_values(people: np.ndarray) -> dict[str, np.ndarray]:
        return likelihood.compute_values(scores[people, :, ::stride], draws[::stride])

    stride = max(len(draws) // _TRIAL_VALUE_DRAW_COUNT, 1)
    return build_trial_table(log, likelihood.log, get_values, len(draws) // stride)


def _score_decisions(
    likelihood: ScoreLikelihood,
    log: BehaviorLog,
    draws: np.ndarray,
    scores: np.ndarray,
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each person's losses (see `PredictionAccumulator`), and the predictive check."""
    decisions = likelihood.log.decisions
    sizes, is_fitted = likelihood.log.action_counts, decisions["scored"] >= 0
    chosen = decisions["state_action"] - decisions["start"]
    state_actions = expand_ranges(log.state_action - chosen, sizes)
    category, categories = categorize_cells(
        log.worlds, log.world_index.repeat(sizes), state_actions
    )
    first_cells, is_counted = sizes.cumsum() - sizes, is_fitted.repeat(sizes).astype(np.float32)
    losses, moments = np.empty(len(log)), np.zeros((2, len(categories), len(draws)))
    for rows, first_cell, probabilities in likelihood.iterate_probabilities(scores, draws):
        predicted = probabilities[first_cell + chosen[rows]]
        leave_one_out, frozen = (1 / predicted).mean(axis=1), 1 / predicted.mean(axis=1)
        losses[rows] = np.log(np.where(is_fitted[rows], leave_one_out, frozen))
        cells = expand_ranges(first_cells[rows], sizes[rows])
        indices, shape = (category[cells], np.arange(len(cells))), (len(categories), len(cells))
        membership = sparse.csr_array((is_counted[cells], indices), shape=shape)
        means = membership @ probabilities
        moments += means, means - membership @ np.square(probabilities, out=probabilities)
    columns = {
        "count": is_fitted,
        "loss": losses * is_fitted,
        "held_out_count": ~is_fitted,
        "held_out_loss": losses * ~is_fitted,
    }
    sums = {name: np.bincount(log.person, x, len(log.people)) for name, x in columns.items()}
    visits = np.bincount(category, is_counted, len(categories))
    counts = np.bincount(category[first_cells + chosen], is_fitted, len(categories))
    check = summarize_categories(categories, visits, counts, moments, rng)
    return pd.DataFrame(sums, index=log.people), check


def _simulate_recovery(
    likelihood: ScoreLikelihood, hyperparameters: np.ndarray, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `Fit.recovery`. Each simulated person chooses after the histories of a real one."""
    hierarchy, log = likelihood.hierarchy, likelihood.log
    is_scored = np.append(0, (log.decisions["scored"] >= 0).cumsum())
    eligible = np.flatnonzero(np.diff(is_scored[log.person_offsets]))
    size = int(
        np.clip(_RECOVERY_DECISION_COUNT * len(eligible) / is_scored[-1], *_RECOVERY_PERSON_COUNTS)
    )
    likelihood = likelihood.select_people(np.resize(rng.permutation(eligible), size))
    noise = rng.standard_normal((size, len(hierarchy.traits)))
    scores = hierarchy.compute_scores(np.tile(hyperparameters, (size, 1)), likelihood.design, noise)
    decisions = likelihood.log.decisions
    scored = decisions["scored"].copy()
    for rows, first_cell, policy in likelihood.iterate_probabilities(
        scores[..., None], hyperparameters
    ):
        # Each decision's probabilities sum to 1, so one cumulative sum serves to sample them all.
        cumulative = np.append(0, policy[:, 0].cumsum(dtype=float))
        bounds = cumulative[np.append(first_cell, len(policy))]
        cell = cumulative[1:-1].searchsorted(rng.uniform(bounds[:-1], bounds[1:]), "right")
        scored[rows] = np.where(scored[rows] < 0, -1, decisions["start"][rows] + cell - first_cell)
    simulated = replace(likelihood, log=likelihood.log.with_scored(scored))
    draws = np.tile(hyperparameters, (_RECOVERY_DRAW_COUNT, 1))
    estimates = summarize_scores(simulated, draws, sample_new_people(simulated, draws, rng).scores)
    true_values = likelihood.compute_values(scores[..., None], hyperparameters)
    return pd.DataFrame(
        {
            "trait": np.tile(list(hierarchy.traits), size),
            "true": np.hstack([true_values[name] for name in hierarchy.traits]).ravel(),
            **{name: estimates[name].ravel() for name in QUANTILES},
        }
    )


def _find_collinear_pairs(traits: list[str], scores: np.ndarray) -> list[tuple[str, str]]:
    """Return the pairs of traits whose posterior is a ridge for the median person."""
    standard = scores - scores.mean(axis=2, keepdims=True)
    standard /= np.linalg.norm(standard, axis=2, keepdims=True) + 1e-12
    correlations = np.median(standard @ standard.mT, axis=0)
    return [
        (first, second)
        for (i, first), (j, second) in combinations(enumerate(traits), 2)
        if abs(correlations[i, j]) > MIN_COLLINEARITY
    ]
