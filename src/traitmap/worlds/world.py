"""`World`: applies settings to a world, and describes and saves it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError
from traitmap.parameters import (
    TRAITS,
    get_trait_specs,
    validate_agent,
    validate_array,
    validate_horizon,
)
from traitmap.results import Overview, Result
from traitmap.storage import FilePath, attach_inputs
from traitmap.worlds.behaviors import find_rule_errors, parse_behaviors
from traitmap.worlds.data import Floats
from traitmap.worlds.data import Indices as Indices
from traitmap.worlds.evaluation import STRUCTURAL_SETTINGS as STRUCTURAL_SETTINGS
from traitmap.worlds.evaluation import EvaluableWorld
from traitmap.worlds.evaluation import ParameterValues as ParameterValues
from traitmap.worlds.evaluation import get_population_shape as get_population_shape
from traitmap.worlds.evaluation import substitute_ability as substitute_ability
from traitmap.worlds.formatting import (
    build_glossary,
    format_assumptions,
    format_series,
    format_structure,
)
from traitmap.worlds.formulas import (
    ScaledFormulas,
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class World(EvaluableWorld, Result):
    """A task in which users act. Get one from `load_world` or a `world_from_...` function.

    `WorldData` documents the other attributes.

    Attributes:
        rebuild: Builds the world for other values of `options`.
    """

    rebuild: Callable[..., World] | None = None

    def set(self, /, **settings: Any) -> World:
        """Change settings.

        Args:
            settings: One value each for traits, parameters, options, `agent`, `horizon` or
                `start`. `agent` is a name or an agent object, whose parameters count as traits.

        Returns:
            A world with these settings.

        Raises:
            InputError: If a name is unknown or a value is invalid.
        """
        if not settings:
            return self
        current = self._with_agent(settings["agent"]) if "agent" in settings else self
        current._validate_names(settings)
        traits, parameters = dict(current.traits), dict(current.parameters)
        for name, value in settings.items():
            if name in current.trait_specs or name in parameters:
                values = parameters if name in parameters else traits
                values[name] = current.get_parameter_spec(name).validate_scalar(value)
        horizon = validate_horizon(settings.get("horizon", self.horizon))
        world = self
        options = {name: settings[name] for name in self.options if name in settings}
        if options and self.rebuild is not None:
            world = self.rebuild(**{**self.options, **options})
        if "start" in settings:
            world = world._with_start(settings["start"])
        world = world.replace_details(
            agent=current.agent, traits=traits, parameters=parameters, horizon=horizon
        )
        attach_inputs(world, self)
        return world

    def apply_settings(self, /, **settings: Any) -> tuple[World, dict[str, Floats]]:
        """Split settings into those of the world and those of its users.

        Args:
            settings: As for `set`, but traits and parameters may be arrays.

        Returns:
            The world with the options and structural settings, and its `resolve_parameters`.

        Raises:
            InputError: If a name is unknown, a value is invalid, or a parameter has no value.
        """
        fixed = [name for name in settings if name in STRUCTURAL_SETTINGS or name in self.options]
        world = self.set(**{name: settings.pop(name) for name in fixed}) if fixed else self
        return world, world.resolve_parameters(**settings)

    def with_rewards(self, rewards: ArrayLike) -> World:
        """Replace the rewards by constants that do not depend on the outcome.

        Args:
            rewards: One reward for each state-action.

        Returns:
            A world with these rewards, and without options.

        Raises:
            InputError: If `rewards` has the wrong shape, or is not finite.
        """
        values = validate_array("Each reward", rewards)
        if values.shape != self.action_indices.shape:
            raise InputError(
                f"Give one reward for each of the {len(self.action_indices)} state-action pairs."
            )
        reward = ScaledFormulas.from_constants(values[self.outcome_state_actions])
        return replace(
            self, reward=reward, reward_draws=None, program=None, options={}, rebuild=None
        )

    def with_behaviors(self, behaviors: Any) -> World:
        """Replace the behaviors.

        Args:
            behaviors: Rules by name, or a function from a `Path` to its name.

        Returns:
            A world with these behaviors, and without options.

        Raises:
            InputError: If a rule has an unknown condition, state or action.
        """
        behaviors = parse_behaviors(behaviors)
        if errors := find_rule_errors(behaviors, self.states, self.actions, self.variable_specs):
            raise InputError(*errors)
        return self.replace_details(behaviors=behaviors, options={}, rebuild=None)

    def format_assumptions(self, /, **settings: Any) -> str:
        """Describe the assumptions about the user.

        Args:
            settings: Values that override the world's. A name set to None is omitted.

        Returns:
            The line "Assumed: ...", followed by `notes`.
        """
        return format_assumptions(self, settings)

    def save(self, path: FilePath) -> None:
        """Write the world for `load_world`.

        Args:
            path: A .toml file, to edit, or a compact .nc file.

        Raises:
            InputError: If the suffix is another, or the format cannot hold this world.
        """
        # Imported here, since pydantic and xarray would slow down every start.
        match Path(path).suffix.lower():
            case ".nc":
                from traitmap.worlds.formats.netcdf import write_netcdf

                write_netcdf(self, path)
            case ".toml":
                from traitmap.worlds.formats.toml import write_toml

                write_toml(self, path)
            case _:
                raise InputError(f"{path}: a world's file must end in .toml or .nc.")

    def _build_overview(self) -> Overview:
        sentence = f"Users choose among {format_series(self.actions)}"
        if self.terminal_states:
            sentence += f", and the possible endings are {format_series(self.terminal_states)}"
        answer = f"{self._format_title()}\n{sentence}. Map it to see who does what."
        return Overview(answer, glossary=build_glossary(self))

    def _format_title(self) -> str:
        return f"{self.name}: {self.description}" if self.description else self.name

    def _format_summary(self) -> str:
        return "\n".join([self._format_title(), *format_structure(self), self.format_assumptions()])

    def _build_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.description,
            "states": self.states,
            "actions": self.actions,
            "start": self.states[self.start_state],
            "terminal": self.terminal_states,
            "parameters": self.parameters,
            "options": self.options,
            "variables": {name: asdict(spec) for name, spec in self.variable_specs.items()},
            "traits": self.traits,
            "horizon": self.horizon,
            "agent": self.agent_name,
            "behaviors": [] if callable(self.behaviors) else list(self.behaviors),
            "notes": self.notes,
        }

    def _with_agent(self, agent: Any) -> World:
        """Return the world with `agent`, and without the parameters of the previous agent."""
        agent = validate_agent(agent)
        specs = get_trait_specs(agent)
        # A world's parameter shadows a built-in agent's trait, but an agent object must differ.
        setting_names = (
            () if isinstance(agent, str) else {*self.parameters, *self.options} - {*TRAITS}
        )
        for name in specs.keys() & {*setting_names, *STRUCTURAL_SETTINGS}:
            raise InputError(f"The agent and {self.name} both have a setting {name!r}. Rename one.")
        traits = {n: specs[n].validate_scalar(v) for n, v in self.traits.items() if n in specs}
        return self.replace_details(agent=agent, traits=traits)

    def _with_start(self, state: Any) -> World:
        start = np.zeros(len(self.states))
        start[self.get_state_index(state)] = 1
        rebuild = self.rebuild and partial(_rebuild_with_start, state, self.rebuild)
        return self.replace_details(start=start, rebuild=rebuild)


def _rebuild_with_start(start: Any, rebuild: Callable[..., World], /, **options: Any) -> World:
    return rebuild(**options).set(start=start)
