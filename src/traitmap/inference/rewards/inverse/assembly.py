"""Compute all that a `RewardFit` reports, from the posterior's mode."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from traitmap.inference.rewards.constants import MIN_VISITS
from traitmap.inference.rewards.inverse import formatting
from traitmap.inference.rewards.inverse.fitted_world import build_fitted_world
from traitmap.inference.rewards.inverse.likelihood import constrain_traits
from traitmap.inference.rewards.inverse.posterior import Posterior
from traitmap.inference.rewards.inverse.result import RewardFit
from traitmap.inference.rewards.inverse.reward_data import RewardData
from traitmap.inference.rewards.inverse.reward_draws import draw_weights
from traitmap.inference.rewards.inverse.scoring import score_rewards
from traitmap.inference.rewards.inverse.uncertainty import estimate_uncertainty
from traitmap.inference.rewards.inverse.visitation import analyze_visitation
from traitmap.worlds.world import Floats


def build_reward_fit(
    data: RewardData,
    posterior: Posterior,
    mode: Floats,
    *,
    method: str,
    models: pd.DataFrame | None,
    unused_columns: Sequence[str],
    diagnostics: bool,
    seed: int,
) -> RewardFit:
    """Return the result at `mode`. `irl` and `RewardFit` describe the keyword arguments."""
    likelihood, counts, _ = posterior
    weights, trait_values = np.split(mode, [likelihood.feature_count])
    decision_count = float(counts.sum())
    log_likelihood = float(counts @ likelihood.compute_log_probabilities(mode)) / decision_count
    action_log_probabilities = likelihood.predict_actions()
    visitation = analyze_visitation(data, likelihood)

    traits = constrain_traits(likelihood.traits, trait_values)
    description = f"Rewards inferred by {formatting.METHODS[method]}."
    worlds, matrices, ending_totals = {}, {}, np.zeros(len(weights))
    parts = zip(data.worlds.items(), data.features, likelihood.parts, strict=True)
    for (name, source), features, part in parts:
        matrix = matrices[name] = features.compute_outcome_features(source) / likelihood.rationality
        ending_totals += source.terminal[source.next_state] @ abs(matrix)
        worlds[name] = build_fitted_world(
            source, part.domain, matrix @ weights, traits, description
        )
    uncertainty = None
    if diagnostics:
        uncertainty = estimate_uncertainty(posterior, mode, [*worlds.values()], data.observations)
    if uncertainty is not None:
        is_rare, is_ending = data.observations < MIN_VISITS, ending_totals > 0
        draws = draw_weights(
            posterior, mode, uncertainty, is_rare=is_rare, is_ending=is_ending, seed=seed
        )
        for name, matrix in matrices.items():
            worlds[name] = replace(worlds[name], reward_draws=(matrix @ draws).T)
    return RewardFit(
        source=next(iter(data.worlds.values())),
        method=method,
        features=data.features[0],
        worlds=worlds,
        episodes=data.episode_count,
        decisions=decision_count,
        prior_scale=posterior.prior_scale,
        log_likelihood=log_likelihood,
        log_loss=-float(data.fitted_weights @ action_log_probabilities) / decision_count,
        held_out_log_loss=data.compute_held_out_loss(action_log_probabilities),
        left_out=data.log.excluded_rows,
        encoding=data.log.table.encoding,
        notes=[*data.log.notes, *data.hold_out.notes],
        unused_columns=list(unused_columns),
        models=models,
        _weights=weights,
        _unit=1 / (likelihood.rationality * data.features[0].unit),
        _unconstrained_traits=dict(zip(likelihood.traits, trait_values, strict=True)),
        _observations=data.observations,
        _uncertainty=uncertainty,
        _visitation=visitation,
        _baselines=data.score_baselines() if diagnostics else pd.DataFrame(),
        _world_scores=score_rewards(data.worlds, worlds) if diagnostics else {},
    )
