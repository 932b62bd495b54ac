"""The entry point of inverse reinforcement learning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from traitmap.errors import ConvergenceError, InputError, format_unknown_name
from traitmap.inference.rewards.constants import DISCOUNTING_TRAITS
from traitmap.inference.rewards.features import RewardForm
from traitmap.inference.rewards.inverse.assembly import build_reward_fit
from traitmap.inference.rewards.inverse.formatting import METHODS
from traitmap.inference.rewards.inverse.joint_likelihood import JointLikelihood
from traitmap.inference.rewards.inverse.model_selection import (
    ModelSpecification,
    list_candidate_models,
    select_model,
)
from traitmap.inference.rewards.inverse.posterior import Posterior
from traitmap.inference.rewards.inverse.result import RewardFit
from traitmap.inference.rewards.inverse.reward_data import read_reward_data
from traitmap.inference.traits.world_sets import WorldSources, load_worlds
from traitmap.logs.hold_out import parse_hold_out
from traitmap.parameters import PLANNER_KINDS, validate_count
from traitmap.results import Result
from traitmap.storage import track_inputs
from traitmap.tables import Source
from traitmap.worlds import World

_UNBIASED = {"present_bias": 1.0, "impatience": 0.0}


@track_inputs
def irl(
    world: WorldSources,
    log: Source | Result,
    /,
    *,
    method: str = "causal",
    rewards: RewardForm = "state-action",
    traits: Sequence[str] = (),
    weight: str | None = None,
    columns: Mapping[str, str] | None = None,
    hold_out: int | str | None = None,
    prior_scale: float = 1.0,
    diagnostics: bool = True,
    seed: int = 0,
    **settings: Any,
) -> RewardFit:
    """Estimate the rewards that everyone in a log shares. The world's own rewards play no part.

    Args:
        world: A world, the name of a built-in one, or a world file. Given several by name, the
            log's column world selects one, and rewards with the same name are shared.
        log: A table with the columns person, episode, step, state and action.
        method: causal is maximum causal entropy at the world's traits, bias-aware also fits the
            discounting and the kind of agent, and maxent is Ziebart's, which has no discount.
        rewards: What is unknown: state-action, state, arrival, or a table of features. In Python,
            also a mapping from each feature's name to its array.
        traits: The traits that bias-aware fits together. By default it tries each in turn.
        weight: A column that says how many episodes each of the log's stands for.
        columns: The log's own names for person, episode, step, state, action and the other roles.
        hold_out: The choices to exclude from the fit and score afterward: 5 for every fifth of each
            person, last:0.2 for their last fifth, or people:0.2 for a fifth of the people.
        prior_scale: The size of a typical reward, in units of noise. Far larger ones are allowed.
            bias-aware also tries other scales, and keeps the one that predicts best.
        diagnostics: Whether to compute the errors, invisible changes, reward draws, baselines and
            scores. They take several times as long as the estimates alone.
        seed: The seed for the held-out people, the cross-validation folds and the reward draws.
        settings: Traits, parameters, `agent` and `horizon`. What is set here is never fitted.

    Returns:
        The estimates with their intervals, and a world that has these rewards.

    Raises:
        InputError: If an argument or a row of `log` is invalid, or the method needs a horizon.
        ConvergenceError: If the optimizer does not converge.
    """
    if method not in METHODS:
        raise InputError(format_unknown_name("method", method, METHODS))
    if traits and method != "bias-aware":
        raise InputError('Only the bias-aware method fits traits. Add `method="bias-aware"`.')
    if not 1e-6 <= prior_scale <= 1e6:
        raise InputError(f"`prior_scale` must be from 1e-6 to 1e6, not {prior_scale:g}.")
    seed = validate_count("seed", seed, 0, 2**63)
    rule = parse_hold_out(hold_out)
    data = read_reward_data(
        load_worlds(world, settings),
        log,
        rewards=rewards,
        weight=weight,
        columns=columns,
        rule=rule,
        seed=seed,
    )
    worlds, models = list(data.worlds.values()), None
    if method != "causal":
        unbiased = {name: value for name, value in _UNBIASED.items() if name not in settings}
        worlds = [variant.set(**unbiased) for variant in worlds]
    if method == "bias-aware":
        candidates = _build_candidates([traits] if isinstance(traits, str) else traits, settings)
        posterior, mode, models = select_model(
            data, worlds, candidates, prior_scale=prior_scale, seed=seed
        )
    else:
        if method == "maxent":
            worlds = [_remove_discounting(variant) for variant in worlds]
        likelihood = JointLikelihood(data, worlds, over_paths=method == "maxent")
        counts = likelihood.count_decisions(data.fitted_weights)
        posterior = Posterior(likelihood, counts, prior_scale)
        mode = posterior.find_mode(np.zeros(likelihood.feature_count))
    if not mode.converged:
        raise ConvergenceError(
            "The rewards did not converge. Use fewer features, or a smaller `prior_scale`."
        )
    return build_reward_fit(
        data,
        posterior,
        mode.point,
        method=method,
        models=models,
        unused_columns=data.log.list_condition_columns([weight] if weight else []),
        diagnostics=diagnostics,
        seed=seed,
    )


def _build_candidates(
    traits: Sequence[str], settings: Mapping[str, Any]
) -> list[ModelSpecification]:
    for name in traits:
        if name not in DISCOUNTING_TRAITS:
            raise InputError(format_unknown_name("trait of discounting", name, DISCOUNTING_TRAITS))
        if name in settings:
            raise InputError(f"{name} is both set and fitted. Drop one of the two.")
    single_traits = [(name,) for name in DISCOUNTING_TRAITS if name not in settings]
    agents = [settings["agent"]] if "agent" in settings else PLANNER_KINDS
    return list_candidate_models(
        [tuple(dict.fromkeys(traits))] if traits else single_traits, agents
    )


def _remove_discounting(world: World) -> World:
    neutral = {"discount": 1.0, **_UNBIASED}
    for name, value in neutral.items():
        if world.traits.get(name, value) != value:
            raise InputError(
                f"MaxEnt does not discount, so it cannot use {name} {world.traits[name]:g}. "
                f"Set `{name}={value:g}`, or use the causal method."
            )
    return world.set(**neutral)
