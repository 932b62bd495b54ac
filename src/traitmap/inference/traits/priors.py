"""The prior of each fitted parameter, adapted to the world where it depends on one."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from traitmap.agents import get_agent
from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.traits.constants import TYPICAL_LOG_ODDS
from traitmap.parameters import ParameterSpec, Prior, Range
from traitmap.planning import solve
from traitmap.worlds import World

Names = str | Sequence[str] | Mapping[str, Range | None]

_EXTREME_PROBE = 1e6


def parse_ranges(names: Names) -> dict[str, Range | None]:
    """Convert comma-separated names, a sequence of them, or a mapping to ranges, to a dict."""
    if isinstance(names, Mapping):
        return dict(names)
    return dict.fromkeys(map(str.strip, names.split(",")) if isinstance(names, str) else names)


def parse_covariates(covariates: str | Sequence[str], people_table: object) -> list[str]:
    """Return the names in `covariates`. Raise InputError if a `people_table` would go unused."""
    names = [name for name in parse_ranges(covariates) if name]
    if people_table is not None and not names:
        raise InputError("Name the columns of `people_table` to use in `covariates`.")
    return names


def build_prior(world: World, name: str, bounds: Range | None, is_filtered: bool = False) -> Prior:
    """Return the prior of the trait or parameter `name`: uniform on `bounds`, if they are given.

    Only a likelihood that `is_filtered` over hidden variables depends on ability.
    """
    agent = get_agent(world.agent)
    if name == "ability" and is_filtered:
        return build_prior(world, "confidence", bounds)
    if name == "ability":
        raise InputError("Choices do not depend on ability, only on the belief in it: confidence.")
    if name in world.options:
        raise InputError(f"{name} is an option, which can only be set or varied between episodes.")
    if name in world.shadowed_traits and not agent.is_planner:
        raise InputError(
            f"{name} is a parameter of {world.name}, so the {agent.name} agent's trait of that "
            "name keeps its default. To fit the trait, rename the world's parameter."
        )
    valid_names = [*agent.parameter_specs, *(world.parameters if agent.is_planner else ())]
    if name not in valid_names:
        kind = "trait or parameter" if agent.is_planner else f"trait of the {agent.name} agent"
        raise InputError(format_unknown_name(kind, name, valid_names))
    spec = ParameterSpec(name) if name in world.parameters else agent.parameter_specs[name]
    if (prior := spec.with_prior_range(bounds).prior) is None:
        if name not in world.parameters:
            raise InputError(f"{name} has no prior. Give it a range, or a prior in its spec.")
        return _build_parameter_prior(world, name)
    if name == "rationality" and bounds is None:
        return replace(prior, median=compute_typical_rationality(world))
    return prior


def scale_to_rewards(
    priors: Mapping[str, Prior], ranges: Mapping[str, Range | None], rewards: np.ndarray
) -> dict[str, Prior]:
    """Adapt a learner's `priors` without `ranges` to the unit of the logged `rewards`."""
    rewards = rewards[np.isfinite(rewards)]
    if not len(rewards) or not (unit := 2 * float(rewards.std())):
        return dict(priors)
    changes = {
        "rationality": {"median": TYPICAL_LOG_ODDS / unit},
        "initial_value": {"median": float(rewards.mean()), "scale": unit / 2},
        "surprise_weight": {"scale": 1 / unit},
    }
    return {
        name: replace(prior, **changes.get(name, {})) if ranges[name] is None else prior
        for name, prior in priors.items()
    }


def validate_noise(fixed: Mapping[str, float]) -> None:
    """Raise InputError if the `fixed` noise makes all choices uninformative, or some impossible."""
    if fixed.get("lapse") == 1:
        raise InputError("lapse must be at least 0 and below 1, not 1.")
    if fixed.get("lapse") == 0 and fixed.get("rationality") == math.inf:
        raise InputError(
            "Without noise, one error has probability 0 under every trait value. Leave lapse to be "
            "fitted."
        )


def _build_parameter_prior(world: World, name: str) -> Prior:
    """Return a prior on the values of `name` for which the world's probabilities are valid."""
    value = float(np.nan_to_num(world.parameters[name]))
    probes = [-_EXTREME_PROBE, *np.linspace(0, 1 if value <= 1 else 4 * value, 101), _EXTREME_PROBE]
    world, valid = _fill_unset_parameters(world), []
    for probe in probes:
        with contextlib.suppress(InputError):
            world.compute_probabilities(**{name: probe})
            valid.append(probe)
    if len(valid) < 2 or valid[0] < 0:
        return Prior(value, 0.7 * abs(value) or 1.0)
    low, high = valid[0], valid[-1]
    median = value if low < value < high else (low + min(high, low + 2)) / 2
    return Prior(median, 0.7, low, math.inf if high == _EXTREME_PROBE else high)


def _fill_unset_parameters(world: World) -> World:
    return world.set(**{name: 0.5 for name, x in world.parameters.items() if math.isnan(x)})


def compute_typical_rationality(world: World) -> float:
    """Scale rationality to the median action gap, so that the unit of reward has no effect."""
    unbiased = {"rationality": math.inf, "present_bias": 1, "impatience": 0, "discount": 0.9}
    values = solve(_fill_unset_parameters(world).set(agent="naive"), **unbiased).action_values
    gaps = pd.Series(values).groupby(world.state_indices).transform("max").to_numpy() - values
    gaps = gaps[gaps > 1e-9 * np.abs(values)]
    return TYPICAL_LOG_ODDS / float(np.median(gaps)) if len(gaps) else 1.0
