"""Concatenate the arrays of a composite's components."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from traitmap.worlds.assembly import validate_state_count
from traitmap.worlds.composition.component import Component
from traitmap.worlds.composition.variables import merge_variables
from traitmap.worlds.data import Indices
from traitmap.worlds.formulas import (
    ABILITY_FOR_CONFIDENCE,
    ONE,
    OutcomeValues,
    ScaledFormulas,
    import_formulas,
    sum_terms,
)
from traitmap.worlds.offsets import compute_offsets


def build_pattern(
    components: Sequence[Component], parameter_names: Sequence[Mapping[str, str]]
) -> dict[str, Any]:
    """Return the fields of `World` that hold the composite's states, actions and outcomes.

    Args:
        components: The components. Each precedes its successors.
        parameter_names: For each, the composite's names of its parameters.
    """
    states = _number_states(components)
    actions: dict[str, int] = {}
    formulas = {ONE: 0}
    action_counts, action_indices, outcome_counts, next_states, sources = [], [], [], [], []
    values: dict[str, list[OutcomeValues]] = {"probability": [], "reward": []}
    if any(component.world.true_probability is not None for component in components):
        values["true_probability"] = []
    for component, new_names in zip(components, parameter_names, strict=True):
        world = component.world
        counts, targets, weights = component.redirect_states(world.next_state)
        outcomes = np.arange(len(counts)).repeat(counts)
        action_counts.append(np.diff(world.state_action_offsets)[~world.terminal])
        action_indices.append(_number_actions(component, actions))
        outcome_counts.append(np.diff(compute_offsets(counts)[world.outcome_offsets]))
        next_states.append(targets)
        sources.append(outcomes)
        for field, parts in values.items():
            part, names = getattr(world, field), new_names
            if part is None:
                part, names = world.probability, {**new_names, **ABILITY_FOR_CONFIDENCE}
            part = import_formulas(part.take(outcomes), world.formulas, names, formulas)
            parts.append(part if field == "reward" else _scale_values(part, weights))
    nonterminal_count, next_state = sum(map(len, action_counts)), np.concatenate(next_states)
    action_counts.append(np.zeros(len(states) - nonterminal_count, np.int32))
    pattern: dict[str, Any] = {
        "states": states,
        "actions": tuple(actions),
        "state_action_offsets": compute_offsets(np.concatenate(action_counts)),
        "action_indices": np.concatenate(action_indices),
        "outcome_offsets": compute_offsets(np.concatenate(outcome_counts)),
        "next_state": next_state,
        "formulas": tuple(formulas),
        **{field: _concatenate_values(parts) for field, parts in values.items()},
    }
    if any(component.world.variables for component in components):
        parameters = {name for new_names in parameter_names for name in new_names.values()}
        is_final = next_state >= nonterminal_count
        pattern["variables"] = merge_variables(
            components, sources, is_final, len(states), parameters
        )
    return pattern


def _number_states(components: Sequence[Component]) -> tuple[str, ...]:
    """Set each component's state indices, and return the names: terminal states come last."""
    nonterminal = [np.flatnonzero(~item.world.terminal).tolist() for item in components]
    terminal = [component.list_unlinked_terminals() for component in components]
    validate_state_count(sum(map(len, nonterminal + terminal)))
    indices = [np.full(len(component.state_names), -1, np.int32) for component in components]
    names: list[str] = []
    for groups in (nonterminal, terminal):
        for component, states, composite_indices in zip(components, groups, indices, strict=True):
            composite_indices[states] = len(names) + np.arange(len(states))
            names += [component.state_names[state] for state in states]
    for component, composite_indices in reversed(list(zip(components, indices, strict=True))):
        component.set_state_indices(composite_indices)
    return tuple(names)


def _number_actions(component: Component, actions: dict[str, int]) -> Indices:
    """Return each state-action's index in `actions`, which grows in order of first occurrence."""
    world = component.world
    indices = np.zeros(len(world.actions), np.int32)
    for action in dict.fromkeys(world.action_indices.tolist()):
        indices[action] = actions.setdefault(world.actions[action], len(actions))
    return indices[world.action_indices]


def _scale_values(values: OutcomeValues, factors: np.ndarray) -> OutcomeValues:
    return sum_terms([ScaledFormulas(scale * factors, formula) for scale, formula in values.terms])


def _concatenate_values(parts: Sequence[OutcomeValues]) -> OutcomeValues:
    """Concatenate `parts`, each padded with zeros to the largest number of terms."""
    term_count = max(len(part.terms) for part in parts)
    padded = []
    for part in parts:
        zeros = ScaledFormulas.from_constants(np.zeros(len(part.terms[0].scale)))
        padded.append([*part.terms, *[zeros] * (term_count - len(part.terms))])
    return sum_terms(
        [
            ScaledFormulas(*map(np.concatenate, zip(*terms, strict=True)))
            for terms in zip(*padded, strict=True)
        ]
    )
