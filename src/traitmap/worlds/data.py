"""The fields of a world, and what follows from them without evaluating a formula.

A *state-action* is a state with one of its available actions. The pattern is stored as in a
compressed sparse row matrix:

    state-actions of state s:    state_action_offsets[s] .. state_action_offsets[s + 1]
    outcomes of state-action a:  outcome_offsets[a] .. outcome_offsets[a + 1]

A terminal state has no state-actions, and a state-action's first outcome is the intended one.
Probabilities and rewards refer to a shared list of formulas, so solving for many users evaluates
only a few formulas, however large the world is.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from traitmap.errors import InputError, format_unknown_name
from traitmap.parameters import ParameterizedAgent, ParameterSpec, get_trait_specs
from traitmap.worlds.behaviors import Behaviors, LastValues, Path, classify_path
from traitmap.worlds.formulas import EXPRESSION_TRAITS, Expression, Formula, OutcomeValues
from traitmap.worlds.offsets import expand_offsets
from traitmap.worlds.variables import StateVariables, VariableSpec, decode_values

Floats = NDArray[np.float64]
Indices = NDArray[np.int32]

# The cached properties, including those of `World`, that no setting changes.
_PATTERN_CACHES = {
    *("terminal", "state_indices", "outcome_state_actions", "used_names"),
    *("_state_indices_by_name", "_evaluator", "validator"),
}


class Outcome(NamedTuple):
    """One possible result of an action.

    Attributes:
        to: The next state.
        probability: A number, or an expression of traits and parameters.
        reward: Likewise. It is paid whenever the outcome occurs.
        true_probability: What really happens. By default it is `probability`, which the user
            believes, with ability in place of confidence.
    """

    to: Any
    probability: Expression = 1.0
    reward: Expression = 0.0
    true_probability: Expression | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Program:
    """The rules from which a world with variables was built.

    Attributes:
        text: The TOML text of the world file.
        options: The values of its options.
        rule_lines: The line of each of its `[[transitions]]`.
        rule_indices: The rule of each state-action.
    """

    text: str
    options: Mapping[str, int]
    rule_lines: tuple[int, ...]
    rule_indices: Indices


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WorldData:
    """The part of a `World` that validation, formatting and the file writers read.

    Attributes:
        name: The name in summaries.
        states: The state names.
        actions: The action names.
        state_action_offsets: The index of each state's first state-action, then their count.
        action_indices: The action of each state-action.
        outcome_offsets: The index of each state-action's first outcome, then their count.
        next_state: The state index of each outcome.
        formulas: The formulas of the probabilities and rewards. The first is the constant 1.
        probability: The probability of each outcome.
        reward: The reward of each outcome.
        start: The start probability of each state.
        default_probability: If given, the probabilities that apply until confidence is set.
        true_probability: If given, what really happens. See `World.evaluate_true_dynamics`.
        variables: The state variables, if the world has any.
        program: The rules, if the probabilities and rewards are those of a file with variables.
        intentions_known: Whether the source says which outcomes are intended.
        parameters: The value of each parameter, or NaN if it has none.
        traits: The values of the traits that were set.
        horizon: The number of decisions in an episode, or None for no limit.
        agent: The default agent: a built-in agent's name, or an agent object.
        behaviors: The rules or the function that classify paths.
        description: A sentence for reports.
        source_notes: How the source was read, such as its excluded rows.
        time_limit: The step count at which the source truncates episodes.
        positions: Each state's (row, column) in a drawing, or NaN if it has none.
        reward_draws: Other rewards that fit a log equally well, as (draws, outcomes).
        options: The settings that change the pattern, such as a grid's height.
    """

    name: str
    states: tuple[str, ...]
    actions: tuple[str, ...]
    state_action_offsets: Indices
    action_indices: Indices
    outcome_offsets: Indices
    next_state: Indices
    formulas: tuple[Formula, ...]
    probability: OutcomeValues
    reward: OutcomeValues
    start: Floats
    default_probability: OutcomeValues | None = None
    true_probability: OutcomeValues | None = None
    variables: StateVariables | None = None
    program: Program | None = None
    intentions_known: bool = True
    parameters: Mapping[str, float] = field(default_factory=dict)
    traits: Mapping[str, float] = field(default_factory=dict)
    horizon: int | None = None
    agent: str | ParameterizedAgent = "naive"
    behaviors: Behaviors = field(default_factory=dict)
    description: str = ""
    source_notes: tuple[str, ...] = ()
    time_limit: int | None = None
    positions: Floats | None = None
    reward_draws: Floats | None = None
    options: Mapping[str, int | bool] = field(default_factory=dict)

    @property
    def start_state(self) -> int:
        """The index of the most probable start, at which the path of a behavior begins."""
        return int(self.start.argmax())

    @property
    def agent_name(self) -> str:
        """The name of `agent`."""
        return self.agent if isinstance(self.agent, str) else self.agent.name

    @property
    def notes(self) -> list[str]:
        """The lines about the world's source that every summary states."""
        if self.time_limit is None or (self.horizon or math.inf) <= self.time_limit:
            return list(self.source_notes)
        return [
            *self.source_notes,
            f"The environment's time limit of {self.time_limit} steps is not modeled. "
            f"Set `horizon={self.time_limit}` to plan within it.",
        ]

    @property
    def terminal_states(self) -> list[str]:
        """The names of the states that end an episode."""
        return [self.states[state] for state in np.flatnonzero(self.terminal)]

    @cached_property
    def terminal(self) -> NDArray[np.bool_]:
        """For each state, whether it ends the episode."""
        return self.state_action_offsets[1:] == self.state_action_offsets[:-1]

    @cached_property
    def state_indices(self) -> Indices:
        """The state of each state-action."""
        return expand_offsets(self.state_action_offsets)

    @cached_property
    def outcome_state_actions(self) -> Indices:
        """The state-action of each outcome."""
        return expand_offsets(self.outcome_offsets)

    @cached_property
    def intended_state(self) -> Indices:
        """The intended next state of each state-action. Raises InputError if it is unknown."""
        if not self.intentions_known:
            raise InputError(
                f"{self.name} does not say which outcome of an action is intended, and a behavior "
                "follows intended outcomes. Pass intended=... when you build the world."
            )
        return self.next_state[self.outcome_offsets[:-1]]

    @cached_property
    def used_names(self) -> frozenset[str]:
        """The traits and parameters that any probability or reward depends on."""
        return frozenset().union(*(formula.names for formula in self.formulas))

    @property
    def variable_specs(self) -> Mapping[str, VariableSpec]:
        """The specification of each state variable, by name."""
        return self.variables.specs if self.variables else {}

    @cached_property
    def trait_specs(self) -> dict[str, ParameterSpec]:
        """The specifications of the traits and of the parameters of `agent`, unless shadowed."""
        specs = get_trait_specs(self.agent)
        return {name: spec for name, spec in specs.items() if name not in self.shadowed_traits}

    @cached_property
    def shadowed_traits(self) -> dict[str, ParameterSpec]:
        """The traits whose name is a parameter or option of the world. They keep their defaults."""
        setting_names = {*self.parameters, *self.options}.difference(EXPRESSION_TRAITS)
        return {n: spec for n, spec in get_trait_specs(self.agent).items() if n in setting_names}

    def select_traits(self, parameter_values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Convert values for an agent to read its traits from.

        Args:
            parameter_values: The users' traits and the world's parameters.

        Returns:
            The same values, but with the trait's default for each name in `shadowed_traits`.
        """
        if not self.shadowed_traits:
            return parameter_values
        defaults = {name: np.asarray(spec.default) for name, spec in self.shadowed_traits.items()}
        return {**parameter_values, **defaults}

    def replace_details(self, **changes: Any) -> Self:
        """Replace fields, and keep what is cached about the states and outcomes.

        Args:
            changes: Values for fields other than the pattern, formulas, probabilities and rewards.

        Returns:
            The changed copy.
        """
        copy = replace(self, **changes)
        vars(copy).update({key: vars(self)[key] for key in _PATTERN_CACHES & vars(self).keys()})
        return copy

    def get_parameter_spec(self, name: str) -> ParameterSpec:
        """Look up the specification of a setting.

        Args:
            name: A trait, or a parameter of the agent or the world.

        Returns:
            Its specification. A parameter of the world is unbounded.
        """
        return self.trait_specs.get(name) or ParameterSpec(name)

    def get_state_index(self, state: Any) -> int:
        """Look up a state.

        Args:
            state: Its name, or a value that converts to it, such as 3.0 for "3". With
                variables, also their values in any order, as text or as a mapping.

        Returns:
            Its index in `states`.

        Raises:
            InputError: If there is no such state.
        """
        name = f"{state:.0f}" if isinstance(state, float) and state.is_integer() else str(state)
        if name in self._state_indices_by_name:
            return self._state_indices_by_name[name]
        if self.variables and (index := self.variables.find_state(state)) >= 0:
            return index
        raise InputError(format_unknown_name("state", name, self.states))

    @cached_property
    def _state_indices_by_name(self) -> dict[str, int]:
        return dict(zip(self.states, range(len(self.states)), strict=True))

    def select_probabilities(self, parameter_values: Mapping[str, Any]) -> OutcomeValues:
        """Select between `probability` and `default_probability`.

        Args:
            parameter_values: The users' traits and parameters.

        Returns:
            The probabilities that these users believe in.
        """
        if self.default_probability is None or "confidence" in parameter_values:
            return self.probability
        return self.default_probability

    def build_path(self, state_actions: ArrayLike) -> Path:
        """Follow intended outcomes from the start.

        Args:
            state_actions: The index of the state-action at each step.

        Returns:
            The path.

        Raises:
            InputError: If the world does not say which outcomes are intended.
        """
        indices = np.asarray(state_actions, dtype=np.intp)
        states = [self.start_state, *self.intended_state[indices].tolist()]
        return Path(
            tuple(self.states[state] for state in states),
            tuple(self.actions[action] for action in self.action_indices[indices].tolist()),
        )

    def classify_path(self, path: Path) -> str:
        """Apply `behaviors` to a path.

        Args:
            path: A path through this world.

        Returns:
            The name of its behavior.

        Raises:
            InputError: If `behaviors` was a function that a saved file could not hold.
        """
        rules = () if callable(self.behaviors) else self.behaviors.values()
        has_condition = any(rule.when for rule in rules)
        last_values = self.get_last_values(path) if has_condition else None
        return classify_path(path, self.behaviors, last_values)

    def get_last_values(self, path: Path) -> LastValues:
        """Look up the variables at the end of a path, after the update of its last step.

        Args:
            path: A path through this world. If several outcomes of its last action enter its
                terminal state, the first of them counts.

        Returns:
            The specification and the value of each variable, by name.
        """
        variables = self.variables
        if variables is None:
            return {}
        last = self.get_state_index(path.states[-1])
        if last < len(variables.values):
            values = variables.values[last]
        elif not path.actions:
            values = np.full(len(variables.specs), np.nan)
        else:
            state = self.get_state_index(path.states[-2])
            first, end = self.state_action_offsets[state : state + 2]
            action = self.actions.index(path.actions[-1])
            index = first + np.argmax(self.action_indices[first:end] == action)
            first, end = self.outcome_offsets[index : index + 2]
            outcome = np.int32(first + np.argmax(self.next_state[first:end] == last))
            values = variables.final_values[np.searchsorted(variables.final_outcomes, outcome)]
        pairs = zip(variables.specs.items(), decode_values(values).tolist(), strict=True)
        return {name: (spec, value) for (name, spec), value in pairs}

    def iterate_transitions(self) -> Iterator[tuple[str, str, list[Outcome]]]:
        """Iterate over the state-actions.

        Returns:
            Triples (state, action, outcomes), as `world_from_transitions` accepts them.
        """
        fields = [self.select_probabilities(self.traits), self.reward]
        fields += [] if self.true_probability is None else [self.true_probability]
        for index, state in enumerate(self.state_indices):
            outcomes = [
                Outcome(
                    self.states[self.next_state[outcome]],
                    *(values.format_outcome(outcome, self.formulas) for values in fields),
                )
                for outcome in range(*self.outcome_offsets[index : index + 2])
            ]
            yield self.states[state], self.actions[self.action_indices[index]], outcomes

    def format_state_action(self, index: int) -> str:
        """Name a state-action as error messages do.

        Args:
            index: The index of the state-action.

        Returns:
            Text such as "State 'home', action 'walk'", after the line of its rule, if any.
        """
        action = self.actions[self.action_indices[index]]
        state = self.states[self.state_indices[index]]
        if self.program is None:
            return f"State {state!r}, action {action!r}"
        rule = self.program.rule_indices[index]
        return f"line {self.program.rule_lines[rule]}, rule {rule + 1} ({action}), in state {state}"
