"""Merge the state variables of a composite's components."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from traitmap.worlds.composition.component import Component
from traitmap.worlds.data import Indices
from traitmap.worlds.variables import MISSING_VALUE, StateVariables, VariableSpec

PART = "part"  # The variable whose value is the label of the state's component.


def merge_variables(
    components: Sequence[Component],
    source_outcomes: Sequence[np.ndarray],
    is_final: np.ndarray,
    state_count: int,
    parameter_names: Collection[str],
) -> StateVariables:
    """Return the composite's variables. A variable is missing in the components that lack it.

    Args:
        components: The components, in the order of their states.
        source_outcomes: For each, the outcome of its world behind each of its composite outcomes.
        is_final: Whether each outcome of the composite enters a terminal state.
        state_count: The number of states of the composite.
        parameter_names: The composite's parameters.
    """
    specs, columns = _merge_specs(components, parameter_names)
    final_masks = np.split(is_final, np.cumsum([len(sources) for sources in source_outcomes])[:-1])

    def create_block(row_count: int, part: int) -> Indices:
        block = np.full((row_count, len(specs)), MISSING_VALUE, np.int32)
        block[:, 0] = part
        return block

    values, final_values = [], []
    for part, component in enumerate(components):
        final_outcomes = source_outcomes[part][final_masks[part]]
        values.append(create_block(int((~component.world.terminal).sum()), part))
        final_values.append(create_block(len(final_outcomes), part))
        if variables := component.world.variables:
            rows = variables.final_outcomes.searchsorted(final_outcomes)
            values[part][:, columns[part]] = variables.values
            final_values[part][:, columns[part]] = variables.final_values[rows]
    final_indices = np.flatnonzero(is_final).astype(np.int32)
    return StateVariables(
        specs, np.vstack(values), state_count, final_indices, np.vstack(final_values)
    )


def _merge_specs(
    components: Sequence[Component], parameter_names: Collection[str]
) -> tuple[dict[str, VariableSpec], list[list[int]]]:
    """Return the merged specifications, and the columns of each component's variables in them.

    Variables with one name and equal labels are merged. Any other repeated name is qualified.
    """
    label_sets = defaultdict(set)
    for component in components:
        for name, spec in component.world.variable_specs.items():
            label_sets[name].add(spec.labels)
    ambiguous_names = {PART, *parameter_names}
    ambiguous_names |= {name for name, labels in label_sets.items() if len(labels) > 1}
    part_labels = tuple(component.label for component in components)
    specs = {PART: VariableSpec(0, len(components) - 1, part_labels)}
    columns: list[list[int]] = [[] for _ in components]
    for component, indices in zip(components, columns, strict=True):
        for name, spec in component.world.variable_specs.items():
            key = component.qualify_name(name) if name in ambiguous_names else name
            known = specs.get(key, spec)
            low, high = min(known.low, spec.low), max(known.high, spec.high)
            specs[key] = VariableSpec(low, high, spec.labels)
            indices.append(list(specs).index(key))
    return specs, columns
