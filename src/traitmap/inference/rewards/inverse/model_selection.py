"""Fit the rewards under each model of discounting, and compare them by cross-validation."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from traitmap.errors import InputError
from traitmap.inference.rewards.constants import (
    DISCOUNTING_TRAITS,
    FOLD_COUNT,
    MIN_HELD_OUT_GAIN,
    PLAUSIBLE_STANDARD_ERRORS,
    PRIOR_SCALE_FACTORS,
    TRAIT_STARTS,
)
from traitmap.inference.rewards.inverse.joint_likelihood import JointLikelihood
from traitmap.inference.rewards.inverse.likelihood import constrain_traits
from traitmap.inference.rewards.inverse.posterior import Posterior, PosteriorMode
from traitmap.inference.rewards.inverse.reward_data import RewardData
from traitmap.progress import track_progress
from traitmap.worlds.world import Floats, World


class ModelSpecification(NamedTuple):
    """The traits to fit, and the kind of planner if it affects the policy."""

    traits: tuple[str, ...] = ()
    agent: str | None = None


def list_candidate_models(
    families: Iterable[tuple[str, ...]], agents: Sequence[str]
) -> list[ModelSpecification]:
    """Return the baseline without a fitted trait, then each of `families` with each of `agents`."""
    return [ModelSpecification()] + [
        ModelSpecification(traits, agent)
        for traits in families
        for agent in ([None] if traits == ("discount",) else agents)
    ]


def select_model(
    data: RewardData,
    worlds: Sequence[World],
    candidates: Sequence[ModelSpecification],
    *,
    prior_scale: float,
    seed: int,
) -> tuple[Posterior, PosteriorMode, pd.DataFrame]:
    """Return the selected model's posterior and mode, and a table of all `candidates`.

    The first candidate is selected unless another gains `MIN_HELD_OUT_GAIN` on held-out episodes.

    Raises:
        InputError: If one of `worlds` has no horizon, or `data` has fewer episodes than folds.
    """
    if any(world.horizon is None for world in worlds):
        raise InputError("A bias is fitted over finite episodes. Give a horizon: `horizon=20`.")
    if data.episode_count < FOLD_COUNT:
        raise InputError(f"Biases are compared on held-out episodes. Log at least {FOLD_COUNT}.")
    episode, weights, features = data.episode, data.fitted_weights, data.features[0]
    folds = _assign_folds(episode, weights, np.random.default_rng(seed))

    def build_posterior(specification: ModelSpecification) -> Posterior:
        variants = [world.set(agent=specification.agent or world.agent) for world in worlds]
        likelihood = JointLikelihood(data, variants, specification.traits)
        return Posterior(likelihood, likelihood.count_decisions(weights), prior_scale)

    build_posterior(candidates[-1])  # The largest model, so that a size limit raises early.
    modes, rows, scores = [], [], []
    rewards = np.zeros(len(features))
    with track_progress("Comparing biases", len(candidates)) as advance:
        for specification in candidates:
            (traits, agent), posterior = specification, build_posterior(specification)
            starts = [
                np.append(rewards, [x] * len(traits)) for x in TRAIT_STARTS[: 1 + len(traits)]
            ]
            mode = max(map(posterior.find_mode, starts), key=lambda mode: mode.log_density)
            rewards = rewards if traits else mode.point
            held_out, converged = _cross_validate(posterior, mode, folds)
            modes.append(mode)
            scores.append(np.bincount(episode, held_out))
            rows.append(
                {
                    "fitted": ", ".join(traits) or "nothing",
                    "agent": agent,
                    **constrain_traits(traits, mode.point[len(features) :]),
                    "converged": converged,
                }
            )
            advance()
    episode_weights = np.bincount(episode, weights) / np.bincount(episode)
    table = pd.DataFrame(rows, columns=["fitted", "agent", *DISCOUNTING_TRAITS, "converged"])
    table["held_out"] = np.sum(scores, axis=1) / weights.sum()
    table = table.join(_rank_models(np.array(scores), episode_weights))
    chosen = table["chosen"].argmax()
    best = build_posterior(candidates[chosen]), modes[chosen]
    return *_select_prior_scale(*best, scores[chosen].sum(), folds), table


def _assign_folds(episode: np.ndarray, weights: Floats, rng: np.random.Generator) -> Floats:
    """Return each decision's weight in each fold. A weight of n is split like n episodes."""
    is_fitted = np.bincount(episode, weights) > 0
    fold = rng.permutation(is_fitted.sum())[is_fitted.cumsum()[episode] - 1] % FOLD_COUNT
    quotient, remainder = np.divmod(weights, FOLD_COUNT)
    return quotient + remainder * (fold == np.arange(FOLD_COUNT)[:, None])


def _cross_validate(
    posterior: Posterior, mode: PosteriorMode, folds: Floats
) -> tuple[Floats, bool]:
    """Return each decision's weighted held-out log probability, and whether all fits converged."""
    likelihood = posterior.likelihood
    scores, converged = np.zeros(folds.shape[1]), True
    for fold in folds:
        training = posterior._replace(
            counts=(posterior.counts - likelihood.count_decisions(fold)).clip(0)
        )
        refit = training.find_mode(mode.point, mode.whitening) if mode.converged else mode
        scores += (
            fold * likelihood.compute_log_probabilities(refit.point)[likelihood.decision_indices]
        )
        converged &= refit.converged
    return scores, converged


def _select_prior_scale(
    posterior: Posterior, mode: PosteriorMode, score: float, folds: Floats
) -> tuple[Posterior, PosteriorMode]:
    """Return the same model at the prior scale with the best held-out score."""
    best = posterior, mode
    for factor in PRIOR_SCALE_FACTORS:
        rescaled = posterior._replace(prior_scale=factor * posterior.prior_scale)
        rescaled_mode = rescaled.find_mode(mode.point)
        held_out, converged = _cross_validate(rescaled, rescaled_mode, folds)
        if converged and held_out.sum() > score:
            best, score = (rescaled, rescaled_mode), held_out.sum()
    return best


def _rank_models(scores: Floats, episode_weights: Floats) -> pd.DataFrame:
    """Return each model's deficit to the best, from held-out `scores` as (models, episodes)."""
    best = scores.sum(axis=1).argmax()
    differences = scores[best] - scores
    behind = differences.sum(axis=1)
    centered = differences - np.outer(behind, episode_weights / episode_weights.sum())
    error = np.sqrt((centered**2 / episode_weights.clip(1)).sum(axis=1))
    chosen = np.arange(len(scores)) == (0 if behind[0] <= MIN_HELD_OUT_GAIN else best)
    plausible = chosen | (behind <= PLAUSIBLE_STANDARD_ERRORS * error)
    columns = {"behind": behind, "standard_error": error, "plausible": plausible, "chosen": chosen}
    return pd.DataFrame(columns)
