"""The two ways to compose worlds. Both link terminal states to the starts of other worlds."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.storage import FilePath
from traitmap.worlds.assembly import assemble_world
from traitmap.worlds.behaviors import Path
from traitmap.worlds.catalog import load_world
from traitmap.worlds.composition.component import Component
from traitmap.worlds.composition.pattern import build_pattern
from traitmap.worlds.data import Outcome
from traitmap.worlds.sources.grid import QUIT
from traitmap.worlds.sources.transitions import world_from_transitions
from traitmap.worlds.world import World

_START = "start"


def choice_between(*worlds: World | FilePath) -> World:
    """Compose worlds so that the first decision selects one of them.

    Args:
        worlds: Two or more worlds, or their names or paths.

    Returns:
        The composite world. Its behaviors have names such as "wall: through".

    Raises:
        InputError: If the worlds differ in their horizon, agent or traits.
    """
    components = _load_components(worlds)
    horizon, *other_horizons = {component.world.horizon for component in components}
    if other_horizons:
        raise InputError("Give these worlds the same horizon, as with load_world(..., horizon=9).")

    def classify_path(path: Path) -> str:
        selected = next(item for item in components if item.label == path.actions[0])
        return f"{selected.label}: {selected.classify_path(path)}"

    successors = dict(enumerate(components, 1))
    first_decision = world_from_transitions(
        [(_START, item.label, [Outcome(state)]) for state, item in successors.items()],
        start=_START,
        terminal=successors,
    )
    entry = Component(first_decision, _START, qualify_states=False)
    entry.successors = successors
    return _build_composite(components, " or ", horizon and horizon + 1, classify_path, entry)


def one_after_another(*worlds: World | FilePath, after: Collection[str] | None = None) -> World:
    """Compose worlds so that the terminal states of each lead to the start of the next.

    Args:
        worlds: Two or more worlds, or their names or paths.
        after: The terminal states that lead to the next world, by default all but `quit`.

    Returns:
        The composite world. Its behaviors have names such as "through then big".

    Raises:
        InputError: If the worlds differ in their agent or traits, only some have a horizon, or
            `after` has an unknown state or none of some world.
    """
    components = _load_components(worlds)
    horizons = [component.world.horizon for component in components]
    if any(horizons) and not all(horizons):
        raise InputError("Give all of these worlds a horizon, or none. The horizons add up.")
    terminal = [name for component in components[:-1] for name in component.world.terminal_states]
    after = [after] if isinstance(after, str) else after
    if unknown_names := sorted(set(after or ()).difference(terminal), key=str):
        raise InputError(format_unknown_name("terminal state", unknown_names[0], terminal))
    linked_names = set(terminal) - {QUIT} if after is None else set(after)
    for component, successor in pairwise(components):
        names = linked_names.intersection(component.world.terminal_states)
        if not names:
            raise InputError(
                f"No terminal state of {component.label} leads to the next world. "
                "Name one with after=[...]."
            )
        component.successors = dict.fromkeys(map(component.world.get_state_index, names), successor)

    def classify_path(path: Path) -> str:
        entered = (component for component in components if component.is_entered(path))
        return " then ".join(component.classify_path(path) for component in entered)

    horizon = sum(filter(None, horizons)) or None
    return _build_composite(components, " then ", horizon, classify_path)


def _load_components(sources: Sequence[World | FilePath]) -> list[Component]:
    worlds = [load_world(source) for source in sources]
    if len(worlds) < 2:
        raise InputError("Give two or more worlds to compose.")
    name_counts = Counter(world.name for world in worlds)
    return [
        Component(world, f"{world.name} {number}" if name_counts[world.name] > 1 else world.name)
        for number, world in enumerate(worlds, 1)
    ]


def _build_composite(
    components: list[Component],
    separator: str,
    horizon: int | None,
    behaviors: Callable[[Path], str],
    entry: Component | None = None,
) -> World:
    """Join `components`, after the `entry` that selects among them if there is one."""
    settings = _merge_settings(components)
    parts = [entry, *components] if entry else components
    parameter_names, parameters = _merge_parameters(parts)
    pattern = build_pattern(parts, parameter_names)
    pattern["intentions_known"] = all(part.world.intentions_known for part in parts)
    pattern["source_notes"] = tuple(dict.fromkeys(x for part in parts for x in part.world.notes))
    start = np.bincount(*parts[0].compute_entries(), minlength=len(pattern["states"]))
    return assemble_world(
        pattern,
        start,
        [],
        name=separator.join(component.label for component in components),
        parameters=parameters,
        agent=settings.pop("agent"),
        traits=settings,
        horizon=horizon,
        behaviors=behaviors,
    )


def _merge_settings(components: Sequence[Component]) -> dict[str, Any]:
    """Return the agent and the traits, or raise InputError if two worlds disagree."""
    settings: dict[str, Any] = {}
    for component in components:
        for name, value in {**component.world.traits, "agent": component.world.agent}.items():
            if settings.setdefault(name, value) != value:
                raise InputError(
                    f"One user acts in all these worlds, but they set {name} to {settings[name]} "
                    f"and to {value}. Make them agree, as with load_world(..., {name}=...)."
                )
    return settings


def _merge_parameters(
    components: Sequence[Component],
) -> tuple[list[dict[str, str]], dict[str, float | None]]:
    """Return each component's new parameter names, and all values. Repeated names are qualified."""
    name_counts = Counter(name for component in components for name in component.world.parameters)
    new_names: list[dict[str, str]] = [{} for _ in components]
    values: dict[str, float | None] = {}
    for component, names in zip(components, new_names, strict=True):
        for name, value in component.world.parameters.items():
            names[name] = component.qualify_name(name) if name_counts[name] > 1 else name
            if names[name] in values:
                raise InputError(
                    f"Two parameters of these worlds would both be called {names[name]}. Rename "
                    f"the parameter {name} or the world {component.label}."
                )
            values[names[name]] = None if math.isnan(value) else value
    return new_names, values
