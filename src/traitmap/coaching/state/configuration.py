"""The stored arguments of a coach. The field names are keys of its file and of its database.

In `settings` and `draws`, null stands for infinity.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from pydantic_core import from_json, to_json
from typing_extensions import TypedDict  # Pydantic requires this one before Python 3.12.

from traitmap.coaching.menu import Menu
from traitmap.coaching.restrictions import Budget
from traitmap.coaching.state.world_signature import compare_signatures, compute_world_signature
from traitmap.planning import Intervention, Population
from traitmap.storage import (
    FilePath,
    check_format_stamp,
    create_format_stamp,
    read_warnings,
    translate_damage_errors,
    validate_settings,
)
from traitmap.worlds import World

FORMAT_KIND = "coach"
FORMAT_VERSION = 2


class StoredIntervention(TypedDict):
    """An entry of `menu`."""

    name: str
    shifts: str | None
    mean: float
    spread: float
    cost: float


class _CommonConfiguration(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, frozen=True)

    seed: int
    budget: Budget | None = None
    signature: dict[str, Any] | None = None  # Of the decision model. Version 1 has none.


class FeatureConfiguration(_CommonConfiguration):
    """The arguments of a `FeatureCoach`. `model` is its decision model's `to_dict()`."""

    decision_point: Literal["features"]
    model: dict[str, Any]


class WorldConfiguration(_CommonConfiguration):
    """The arguments of a `Coach`, with a signature in place of the world."""

    decision_point: Literal["episode", "step"] = "episode"
    world: dict[str, Any]
    settings: dict[str, Any]
    to: str
    episodes: int | None
    explore: float
    menu: list[StoredIntervention]
    draws: dict[str, list[float | None]]
    weights: list[float]
    covariate_prior: dict[str, Any] | None = None

    def decode_settings(self) -> dict[str, Any]:
        """Return the settings as the constructor takes them."""
        is_noise_free = self.settings.get("rationality", 0) is None
        return self.settings | ({"rationality": math.inf} if is_noise_free else {})

    def decode_menu(self) -> Menu:
        """Return the interventions."""
        return tuple(Intervention(**item) for item in self.menu)

    def decode_draws(self) -> dict[str, list[float]]:
        """Return the prior's draws."""
        return {
            name: [math.inf if value is None else value for value in values]
            for name, values in self.draws.items()
        }


Configuration = WorldConfiguration | FeatureConfiguration


@dataclass(frozen=True)
class StoredPrior:
    """A prior as it was stored, which a coach uses without resampling it."""

    population: Population
    covariate_prior: dict[str, Any] | None


@dataclass(frozen=True)
class Header:
    """A stored configuration, with the version and the warnings of its format stamp."""

    version: int
    configuration: Configuration
    warnings: tuple[Any, ...] = ()

    def decode_prior(self) -> StoredPrior | None:
        """Return the prior, or None if the coach has no world."""
        if not isinstance(stored := self.configuration, WorldConfiguration):
            return None
        population = Population(stored.decode_draws(), stored.weights, warnings=self.warnings)
        return StoredPrior(population, stored.covariate_prior)

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON-compatible header, in the current version of the format."""
        stamp = create_format_stamp(FORMAT_KIND, FORMAT_VERSION, self.warnings)
        return stamp | self.configuration.model_dump(mode="json")

    def list_world_differences(self, world: World) -> list[str]:
        """Return the parts in which `world` differs from the stored one, at the stored prior."""
        stored, prior = self.configuration, self.decode_prior()
        assert isinstance(stored, WorldConfiguration) and prior is not None
        signature = compute_world_signature(world, prior.population)
        return compare_signatures(stored.world, signature)

    def list_differences(self, current: Configuration, *, compare_prior: bool = True) -> list[str]:
        """Return the parts of `current` under which the stored decisions would be misread."""
        stored = self.configuration
        if stored.decision_point != current.decision_point:
            return ["decision point"]
        differences = []
        if isinstance(stored, WorldConfiguration) and isinstance(current, WorldConfiguration):
            world_parts = compare_signatures(stored.world, current.world)
            is_same_prior = _have_same_prior(stored, current)
            differences += ["prior"] * (compare_prior and not is_same_prior)
            # A signature is evaluated at a draw of the prior, so it changes with the prior.
            if world_parts and not differences:
                differences.append(f"world ({', '.join(world_parts)})")
            differences += ["target"] * (stored.to != current.to)
            differences += ["menu"] * (stored.menu != current.menu)
        if differences or stored.signature is None or current.signature is None:
            return differences
        return compare_signatures(stored.signature, current.signature)


def decode_header(content: dict[str, Any], source: FilePath) -> Header:
    """Convert parsed JSON from `source`, or raise InputError if it is invalid or too new."""
    check_format_stamp(content, source, FORMAT_KIND, FORMAT_VERSION)
    configuration: Configuration
    if content.get("decision_point") == "features":
        configuration = validate_settings(content, FeatureConfiguration, source)
    else:
        configuration = validate_settings(content, WorldConfiguration, source)
    with translate_damage_errors(source, FORMAT_KIND):
        return Header(content["version"], configuration, tuple(read_warnings(content)))


def encode_menu(menu: Menu) -> list[dict[str, Any]]:
    """Return the stored form of `menu`."""
    keys = StoredIntervention.__annotations__
    return [{key: getattr(item, key) for key in keys} for item in menu]


def convert_to_json(content: Any) -> Any:
    """Return `content` as it is after storing and loading it, so that the two compare equal."""
    return from_json(to_json(content, inf_nan_mode="null", fallback=lambda array: array.tolist()))


def _have_same_prior(first: WorldConfiguration, second: WorldConfiguration) -> bool:
    def stack_values(stored: WorldConfiguration) -> Any:
        return [stored.weights, *(values for _, values in sorted(stored.decode_draws().items()))]

    return (
        first.draws.keys() == second.draws.keys()
        and len(first.weights) == len(second.weights)
        and np.allclose(stack_values(first), stack_values(second), rtol=1e-6, atol=1e-12)
    )
