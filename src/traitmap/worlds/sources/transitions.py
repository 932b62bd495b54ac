"""Build a world from a list of its transitions. Most other sources call this one."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.worlds.assembly import WorldDetails, assemble_world, validate_state_count
from traitmap.worlds.data import Outcome
from traitmap.worlds.formulas import (
    ABILITY_FOR_CONFIDENCE,
    EXPRESSION_TRAITS,
    ONE,
    Formula,
    OutcomeValues,
    ScaledFormulas,
    import_formulas,
)
from traitmap.worlds.offsets import compute_offsets
from traitmap.worlds.sources.misspellings import find_misspelled_sources
from traitmap.worlds.world import World

Transition = tuple[Any, Any, Sequence[Outcome | tuple[Any, ...]]]
_Term = tuple[float, int]  # A scale, and the index of a formula.

_MAX_SUGGESTIONS = 50  # Each one compares a name with every state.
_NO_ACTION_HINT = "Give it one, or list it as terminal."


def world_from_transitions(
    transitions: Iterable[Transition],
    *,
    start: Any,
    terminal: Iterable[Any] = (),
    states: Iterable[Any] = (),
    **details: Unpack[WorldDetails],
) -> World:
    """Build a world from a list of transitions.

    Args:
        transitions: (state, action, outcomes) triples. An outcome is (to, probability, reward) or
            an `Outcome`, and an action's first outcome is the intended one.
        start: A state, or a mapping from states to probabilities.
        terminal: The states that end an episode.
        states: The order of the states, by default that of `transitions` and then `terminal`.
        details: `name`, `parameters`, `traits`, `horizon` and the rest of `WorldDetails`.

    Returns:
        The world.

    Raises:
        InputError: With every error in the arguments.
    """
    terminal = [terminal] if isinstance(terminal, str) else terminal
    builder = _PatternBuilder([*EXPRESSION_TRAITS, *(details.get("parameters") or {})])
    for state, action, outcomes in transitions:
        builder.add_transition(str(state), str(action), outcomes)
    state_order = [str(state) for state in states]
    pattern = builder.build_pattern(state_order, [str(state) for state in terminal])
    if not isinstance(start, list | np.ndarray):
        starts = start if isinstance(start, Mapping) else [start]
        builder.check_source_names({*state_order, *map(str, starts)})
    return assemble_world(pattern, start, builder.errors, **details)


def parse_outcome(outcome: Any) -> Outcome:
    """Convert `outcome`, a tuple or a dict, or raise TypeError."""
    if isinstance(outcome, Outcome):
        return outcome
    if isinstance(outcome, dict):
        return Outcome(**outcome)
    if isinstance(outcome, str):
        raise TypeError("A state's name is no outcome.")
    return Outcome(*outcome)


class _PatternBuilder:
    """Collects transitions into flat arrays, and every error in them into `errors`."""

    def __init__(self, valid_names: list[str]) -> None:
        self.errors: list[str] = []
        self._valid_names = valid_names
        self._outcome_counts: dict[tuple[str, str], int] = {}
        self._destination_ids: dict[str, int] = {}
        self._destinations = array("i")
        self._scales = array("d")  # These two alternate between probability and reward.
        self._term_formulas = array("i")
        self._true_terms: dict[int, _Term] = {}  # By outcome, where `true_probability` is given.
        self._formula_indices = {ONE: 0}
        self._terms_by_text: dict[str, _Term] = {}

    def add_transition(self, state: str, action: str, outcomes: Sequence[Any]) -> None:
        location = f"State {state!r}, action {action!r}"
        if (state, action) in self._outcome_counts:
            self.errors.append(f"{location}: listed twice. List all its outcomes together.")
            return
        try:
            outcomes = [parse_outcome(outcome) for outcome in outcomes]
        except TypeError:
            outcomes = []
        if not outcomes:
            self.errors.append(f"{location}: give a list of outcomes (to, probability, reward).")
            outcomes = [Outcome(state)]
        self._outcome_counts[state, action] = len(outcomes)
        terms: list[_Term | None] = []
        ids = self._destination_ids
        for to, probability, reward, true_probability in outcomes:
            if true_probability is not None:
                term = self._get_term(true_probability, location)
                self._true_terms[len(self._destinations)] = term or (0.0, 0)
            self._destinations.append(ids.setdefault(str(to), len(ids)))
            terms += self._get_term(probability, location), self._get_term(reward, location)
        if None in terms[::2]:  # The sum is unknown, so it must not cause a second error.
            terms[::2] = [(1 / len(outcomes), 0)] * len(outcomes)
        for term in terms:
            scale, formula = term or (0.0, 0)
            self._scales.append(scale)
            self._term_formulas.append(formula)

    def build_pattern(self, state_order: list[str], terminal: list[str]) -> dict[str, Any]:
        state_actions = self._outcome_counts
        nonterminal = dict.fromkeys(state for state, _ in state_actions)
        states = _number_names([*state_order, *nonterminal, *terminal])
        validate_state_count(len(states))
        if not states:
            raise InputError("The world has no states. List at least one transition.")
        actions = _number_names(action for _, action in state_actions)
        self._check_terminal_states(states, nonterminal, set(terminal))
        self._check_destinations(states)

        state_indices = np.array([states[state] for state, _ in state_actions], np.int32)
        action_indices = np.array([actions[action] for _, action in state_actions], np.int32)
        outcome_counts = np.array(list(state_actions.values()), np.int32)
        order = np.argsort(state_indices, kind="stable")
        outcome_order = np.argsort(np.repeat(state_indices, outcome_counts), kind="stable")
        states_by_id = np.array([states.get(state, 0) for state in self._destination_ids], np.int32)
        scales = np.array(self._scales).reshape(-1, 2)
        formulas = np.array(self._term_formulas, np.int32).reshape(-1, 2)
        action_counts = np.bincount(state_indices, minlength=len(states))
        probability = ScaledFormulas(scales[:, 0], formulas[:, 0])
        true_probability = self._build_true_probability(probability)
        return {
            "states": tuple(states),
            "actions": tuple(actions),
            "state_action_offsets": compute_offsets(action_counts),
            "action_indices": action_indices[order],
            "outcome_offsets": compute_offsets(outcome_counts[order]),
            "next_state": states_by_id[np.array(self._destinations, np.intp)[outcome_order]],
            "formulas": tuple(self._formula_indices),
            "probability": probability.take(outcome_order),
            "true_probability": true_probability and true_probability.take(outcome_order),
            "reward": ScaledFormulas(scales[:, 1], formulas[:, 1]).take(outcome_order),
        }

    def check_source_names(self, declared: set[str]) -> None:
        """Report each misspelled source state, except those in `declared`."""
        sources = dict.fromkeys(state for state, _ in self._outcome_counts)
        orphans = [s for s in sources if s not in self._destination_ids and s not in declared]
        if not orphans:
            return
        actions: dict[str, list[str]] = {state: [] for state in sources}
        for state, action in self._outcome_counts:
            actions[state].append(action)
        self.errors += [
            f"State {name!r}, action {actions[name][0]!r}: no transition leads to this state. "
            f"Did you mean {expected!r}? If not, give it a more distinct name."
            for name, expected in find_misspelled_sources(actions, orphans).items()
        ]

    def _build_true_probability(self, probability: ScaledFormulas) -> OutcomeValues | None:
        """Return None if no outcome has one. The default has ability in place of confidence."""
        if not self._true_terms:
            return None
        formulas, outcomes = list(self._formula_indices), list(self._true_terms)
        (values,) = import_formulas(
            probability, formulas, ABILITY_FOR_CONFIDENCE, self._formula_indices
        ).terms
        scale, formula = values.scale.copy(), values.formula
        scale[outcomes], formula[outcomes] = zip(*self._true_terms.values(), strict=True)
        return ScaledFormulas(scale, formula)

    def _check_terminal_states(
        self, states: Iterable[str], nonterminal: Mapping[str, None], terminal: set[str]
    ) -> None:
        for state in states:
            if state in nonterminal and state in terminal:
                self.errors.append(f"State {state!r} is terminal but has actions. Remove one.")
            elif state not in nonterminal and state not in terminal:
                self.errors.append(f"State {state!r} has no action. {_NO_ACTION_HINT}")

    def _check_destinations(self, states: Mapping[str, int]) -> None:
        unknown_names = [name for name in self._destination_ids if name not in states]
        if not unknown_names:
            return
        state_actions = list(self._outcome_counts)
        sources = np.repeat(np.arange(len(state_actions)), list(self._outcome_counts.values()))
        first_outcomes = np.unique(self._destinations, return_index=True)[1]
        for count, name in enumerate(unknown_names):
            state, action = state_actions[sources[first_outcomes[self._destination_ids[name]]]]
            hint = format_unknown_name("state", name, states) if count < _MAX_SUGGESTIONS else name
            self.errors.append(
                f"State {state!r}, action {action!r}: {hint} If it is meant, it has no action. "
                f"{_NO_ACTION_HINT}"
            )

    def _get_term(self, value: Any, location: str) -> _Term | None:
        """Convert a number or an expression, or record its errors and return None."""
        try:
            if not isinstance(value, str):
                return float(value), 0
            if value not in self._terms_by_text:
                self._terms_by_text[value] = self._parse_term(value)
            return self._terms_by_text[value]
        except InputError as error:
            self.errors += [f"{location}: {message}" for message in error.args]
        except (TypeError, ValueError, OverflowError):
            self.errors.append(f"{location}: {value!r} is neither a number nor an expression.")
        return None

    def _parse_term(self, text: str) -> _Term:
        formula = Formula.from_text(text)
        if unknown_names := sorted(formula.names.difference(self._valid_names)):
            hints = (
                format_unknown_name("trait or parameter", name, self._valid_names)
                for name in unknown_names
            )
            raise InputError(*(f"in {formula.text!r}: {hint}" for hint in hints))
        if formula.names:
            return 1.0, self._formula_indices.setdefault(formula, len(self._formula_indices))
        if not np.isfinite(value := formula({})):
            raise InputError(f"{formula.text!r} is not finite. Use a finite number.")
        return float(value), 0


def _number_names(names: Iterable[str]) -> dict[str, int]:
    """Return the index of each distinct name, in order of first occurrence."""
    return {name: index for index, name in enumerate(dict.fromkeys(names))}
