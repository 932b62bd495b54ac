"""Resolve the traits and parameters of users, and evaluate their probabilities and rewards."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import (
    TRAITS,
    ParameterSpec,
)
from traitmap.worlds.data import Floats, WorldData
from traitmap.worlds.formulas import (
    FormulaEvaluator,
    OutcomeValues,
    renumber_formulas,
)
from traitmap.worlds.validation import (
    ValueValidator,
    find_value_errors,
    format_true_probability_error,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ParameterValues = Mapping[str, Floats]

# The settings that every world has, and that cannot vary between the users of one call.
STRUCTURAL_SETTINGS = ("agent", "horizon", "start")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EvaluableWorld(WorldData):
    """The part of a `World` that evaluates its formulas."""

    def resolve_parameters(self, /, **settings: Any) -> dict[str, Floats]:
        """Collect every trait and parameter: from `settings`, else the world, else its default.

        Args:
            settings: Numbers, or arrays that broadcast together.

        Returns:
            The values by name, each in its given shape. `ability` is present only if it was set,
            and so is `confidence` in a world with a `default_probability`.

        Raises:
            InputError: If a name is unknown, a value is invalid, or a parameter has no value.
        """
        specs = self._setting_specs
        if not settings.keys() <= specs.keys():
            self._validate_names(settings)
            name = next(name for name in settings if name not in specs)
            raise InputError(f"{name} is no trait or parameter. It can only be set or swept.")
        if unset := [name for name in self._unset_parameters if name not in settings]:
            raise InputError(*map(_format_unset_parameter, unset))
        values = self._default_values.copy()
        for name, value in settings.items():
            values[name] = specs[name].validate_array(value)
        if len(settings) > 1:
            get_population_shape(values)
        return values

    def evaluate_formulas(self, parameter_values: ParameterValues, *, check: bool = True) -> Floats:
        """Evaluate every formula for every user.

        Args:
            parameter_values: The result of `resolve_parameters`.
            check: Whether to validate the probabilities and rewards.

        Returns:
            The values, as (formulas, users).

        Raises:
            InputError: If a user has invalid probabilities, or a reward that is not finite.
        """
        shape = get_population_shape(parameter_values)
        if not (shape or self.used_names) and self._has_valid_constants:
            return self._constant_table.copy()
        scope = _build_scope(parameter_values)
        table = self._evaluator(scope, shape).reshape(len(self.formulas), -1)
        if check and not self.validator.is_valid(table):
            raise InputError(*find_value_errors(self, table, scope))
        return table

    def evaluate_true_dynamics(
        self, parameter_values: ParameterValues
    ) -> tuple[OutcomeValues, Floats]:
        """Evaluate what really happens: `true_probability`, or else ability for confidence.

        Args:
            parameter_values: The result of `resolve_parameters`.

        Returns:
            The true probabilities, and the (rows, users) table for them and for `reward`.

        Raises:
            InputError: If a user has invalid probabilities, or a reward that is not finite.
        """
        true_values = substitute_ability(parameter_values)
        if self.true_probability is None:
            return self.select_probabilities(true_values), self.evaluate_formulas(true_values)
        # In `true_probability`, confidence remains the belief, so it has rows of its own.
        true_world, probabilities = self._true_dynamics
        try:
            true_table = true_world.evaluate_formulas(parameter_values)
        except InputError as error:
            raise InputError(*map(format_true_probability_error, error.args)) from None
        reward_table = self.evaluate_formulas(true_values, check=False)
        return probabilities, np.vstack(np.broadcast_arrays(reward_table, true_table))

    def compute_probabilities(self, /, **settings: Any) -> Floats:
        """Compute the believed probability of each outcome.

        Args:
            settings: As for `resolve_parameters`.

        Returns:
            The probabilities, as (*users, outcomes).

        Raises:
            InputError: If `settings`, or the values that they give, are invalid.
        """
        values = self.resolve_parameters(**settings)
        return self._evaluate_outcomes(self.select_probabilities(values), values)

    def compute_true_probabilities(self, /, **settings: Any) -> Floats:
        """Compute the true probability of each outcome. See `evaluate_true_dynamics`.

        Args:
            settings: As for `resolve_parameters`.

        Returns:
            The probabilities, as (*users, outcomes).

        Raises:
            InputError: If `settings`, or the values that they give, are invalid.
        """
        values = self.resolve_parameters(**settings)
        probabilities, table = self.evaluate_true_dynamics(values)
        return self._evaluate_outcomes(probabilities, values, table)

    def compute_rewards(self, /, **settings: Any) -> Floats:
        """Compute the reward of each outcome.

        Args:
            settings: As for `resolve_parameters`.

        Returns:
            The rewards, as (*users, outcomes).

        Raises:
            InputError: If `settings`, or the values that they give, are invalid.
        """
        return self._evaluate_outcomes(self.reward, self.resolve_parameters(**settings))

    def compute_expected_rewards(self, /, **settings: Any) -> Floats:
        """Compute the mean reward of each state-action over its believed outcomes.

        Args:
            settings: As for `resolve_parameters`.

        Returns:
            The rewards, as (*users, state-actions).

        Raises:
            InputError: If `settings`, or the values that they give, are invalid.
        """
        products = self.compute_probabilities(**settings) * self.compute_rewards(**settings)
        return np.add.reduceat(products, self.outcome_offsets[:-1], axis=-1)

    def build_transition_matrix(self, /, **settings: Any) -> csr_array:
        """Build the matrix of one user's believed probabilities.

        Args:
            settings: One value each for traits and parameters.

        Returns:
            A sparse (state-actions, states) matrix.

        Raises:
            InputError: If `settings`, or the values that they give, are invalid.
        """
        from scipy.sparse import csr_array

        arrays = (self.compute_probabilities(**settings), self.next_state, self.outcome_offsets)
        matrix = csr_array(arrays, shape=(len(self.action_indices), len(self.states)), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def _evaluator(self) -> FormulaEvaluator:
        return FormulaEvaluator(self.formulas)

    @cached_property
    def _constant_table(self) -> Floats:
        """The result of `evaluate_formulas` for one user, if `used_names` is empty."""
        return self._evaluator({}, (1,))

    @cached_property
    def _has_valid_constants(self) -> bool:
        return self.validator.is_valid(self._constant_table)

    @cached_property
    def validator(self) -> ValueValidator:
        """The test of the tables of `evaluate_formulas`."""
        return ValueValidator(self)

    @cached_property
    def _true_dynamics(self) -> tuple[EvaluableWorld, OutcomeValues]:
        """The world that believes `true_probability`, and that in a second block of rows."""
        assert self.true_probability is not None
        rows = len(self.formulas) + np.arange(len(self.formulas))
        true_world = replace(self, probability=self.true_probability, true_probability=None)
        return true_world, renumber_formulas(self.true_probability, rows)

    @cached_property
    def _setting_specs(self) -> dict[str, ParameterSpec]:
        return {n: self.get_parameter_spec(n) for n in (*self.trait_specs, *self.parameters)}

    @cached_property
    def _unset_parameters(self) -> list[str]:
        return [name for name, value in self.parameters.items() if math.isnan(value)]

    @cached_property
    def _default_values(self) -> dict[str, Floats]:
        defaults = {n: s.default for n, s in self.trait_specs.items() if s.default is not None}
        if self.default_probability is not None:
            defaults.pop("confidence", None)
        values = {n: np.array(v) for n, v in {**defaults, **self.parameters, **self.traits}.items()}
        for value in values.values():
            value.flags.writeable = False  # Every call of `resolve_parameters` shares them.
        return values

    def _evaluate_outcomes(
        self, values: OutcomeValues, parameters: ParameterValues, table: Floats | None = None
    ) -> Floats:
        table = self.evaluate_formulas(parameters) if table is None else table
        by_user = values.evaluate_outcomes(table).T
        return by_user.reshape(*get_population_shape(parameters), len(self.next_state))

    def _validate_names(self, settings: Mapping[str, Any]) -> None:
        valid_names = [*self.trait_specs, *self.parameters, *self.options, *STRUCTURAL_SETTINGS]
        if unknown_names := [name for name in settings if name not in valid_names]:
            raise InputError(
                *(format_unknown_name("trait or parameter", n, valid_names) for n in unknown_names)
            )


def get_population_shape(parameter_values: Mapping[str, Any]) -> tuple[int, ...]:
    """Return the shape to which `parameter_values` broadcast, or raise InputError."""
    shapes = {}
    for name, value in parameter_values.items():
        if getattr(value, "ndim", 0):
            shapes[name] = value.shape
    if len(shapes) <= 1:
        return shapes.popitem()[1] if shapes else ()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        details = ", ".join(f"{name} has shape {shape}" for name, shape in shapes.items())
        raise InputError(f"These do not broadcast: {details}. Give one value per user.") from None


def substitute_ability(parameter_values: ParameterValues) -> ParameterValues:
    """Return the values that give the true probabilities: `ability`, if set, as `confidence`."""
    if "ability" not in parameter_values:
        return parameter_values
    shape = get_population_shape(parameter_values)
    return {**parameter_values, "confidence": np.broadcast_to(parameter_values["ability"], shape)}


def _build_scope(parameter_values: ParameterValues) -> dict[str, Any]:
    confidence = parameter_values.get("confidence", TRAITS["confidence"].default)
    return {"confidence": confidence, "ability": confidence, **parameter_values}


def _format_unset_parameter(name: str) -> str:
    return (
        f"{format_unknown_name('trait', name, TRAITS)} If {name} is a parameter, give it a value, "
        f"as in `{name}=1`."
    )
