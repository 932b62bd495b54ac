"""Build the world that pays estimated rewards."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from traitmap.inference.rewards.constants import DISCOUNTING_TRAITS
from traitmap.inference.rewards.domain import Domain
from traitmap.worlds.formulas import renumber_formulas
from traitmap.worlds.world import Floats, ScaledFormulas, World


def build_fitted_world(
    source: World, domain: Domain, rewards: Floats, traits: Mapping[str, float], description: str
) -> World:
    """Return `source` with the outcomes' `rewards`, the fitted `traits` and those of `domain`."""
    assumed = {name: domain.parameter_values[name] for name in DISCOUNTING_TRAITS} | dict(traits)
    if source.default_probability is None:
        assumed["confidence"] = domain.parameter_values["confidence"]
    world = replace(_replace_rewards(source, rewards), description=description)
    return world.set(**assumed, rationality=domain.rationality, agent=domain.world.agent)


def _replace_rewards(world: World, rewards: Floats) -> World:
    """Return `world` with constant `rewards`, without the parameters that only rewards used."""
    fields = ("probability", "default_probability", "true_probability")
    probabilities: dict[str, Any] = {f: x for f in fields if (x := getattr(world, f)) is not None}
    indices = [values.list_formula_indices() for values in probabilities.values()]
    used = np.unique(np.concatenate([[0], *indices]))
    formulas = tuple(world.formulas[index] for index in used)
    names = set().union(*(formula.names for formula in formulas))
    new_indices = np.searchsorted(used, np.arange(len(world.formulas)))
    for field, values in probabilities.items():
        probabilities[field] = renumber_formulas(values, new_indices)
    return replace(
        world,
        **probabilities,
        formulas=formulas,
        program=None,
        reward=ScaledFormulas.from_constants(rewards),
        parameters={name: value for name, value in world.parameters.items() if name in names},
        options={},
        rebuild=None,
    )
