"""Format worlds, assumptions, names and proportions as text."""

import math
from collections.abc import Container, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from traitmap.parameters import AGENT_TRAITS, PLANNER_KINDS, TRAITS, list_agent_traits
from traitmap.worlds.behaviors import Path
from traitmap.worlds.data import WorldData

_ALWAYS_LISTED_TRAITS = ("discount", "confidence")
_ROUNDING_ERROR = 1e-9
_MAX_DECIMALS = 9


def format_assumptions(world: WorldData, settings: Mapping[str, Any]) -> str:
    """Return the line "Assumed: ..." and the notes. A name set to None is omitted."""
    defaults = {name: spec.default for name, spec in world.trait_specs.items()}
    if world.default_probability is not None:
        defaults["confidence"] = None
    values = {**defaults, **world.traits, **world.parameters, **world.options, **settings}
    # A world's formula may read a trait that the agent does not use.
    unused = world.trait_specs.keys() - list_agent_traits(world.agent) - world.used_names
    if "confidence" in world.used_names or "confidence" not in unused:
        unused.discard("ability")  # It determines the true probabilities.
    at_default = {
        name
        for name in TRAITS.keys() - _ALWAYS_LISTED_TRAITS
        if name in world.shadowed_traits
        or (values[name] is not None and np.all(values[name] == TRAITS[name].default))
    }
    omitted = unused | (at_default - world.shadowed_traits.keys())
    parts = [
        f"{name} {_format_value(value)}"
        for name, value in values.items()
        if value is not None and name not in omitted
    ]
    if values["confidence"] is None and "confidence" not in {*settings, *unused}:
        parts.append("the world's own probabilities")
    is_unbiased = world.agent in PLANNER_KINDS and {"present_bias", "impatience"} <= at_default
    parts.append("no bias" if is_unbiased else f"a {world.agent_name} agent")
    if {"rationality", "lapse"} <= at_default:
        parts.append("no noise")
    parts.append("no horizon" if world.horizon is None else f"a horizon of {world.horizon}")
    if np.count_nonzero(world.start) > 1:
        parts.append(f"paths from {world.states[world.start_state]}, one of several starts")
    return "\n".join([f"Assumed: {', '.join(parts)}.", *world.notes])


def build_glossary(world: WorldData | None = None) -> dict[str, str]:
    """Return the meaning of each trait of `world` and its agent, or else of every known agent."""
    groups = [*AGENT_TRAITS.values(), TRAITS] if world is None else [world.trait_specs]
    return {name: spec.meaning for specs in groups for name, spec in specs.items() if spec.meaning}


def format_trait(name: str) -> str:
    """Return `name` as a subject of a sentence, where "discount" alone reads as a price cut."""
    return "patience (discount)" if name == "discount" else name


def format_series(parts: Sequence[str], max_count: int = 4) -> str:
    """Join the first `max_count` of `parts` as in a sentence, and count the rest."""
    if not 1 < len(parts) <= max_count:
        return format_names(parts, max_count)
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def format_largest(proportions: Mapping[str, float]) -> str:
    """Format the visible `proportions` as in a sentence, in descending order."""
    ranked = sorted(proportions.items(), key=lambda item: -item[1])
    parts = [f'"{name}" ({format_percent(value)})' for name, value in ranked if value >= 5e-4]
    return format_series(parts)


def format_structure(world: WorldData) -> list[str]:
    """Return the lines that give the size, start, terminal states and behaviors of `world`."""
    lines = [
        f"{len(world.states):,} states. Actions: {format_names(world.actions)}.",
        f"Starts in {world.states[world.start_state]}. "
        f"Terminal states: {format_names(world.terminal_states)}.",
    ]
    if world.variables:
        ranges = [
            f"{name} ({format_names(spec.labels) if spec.labels else f'{spec.low} to {spec.high}'})"
            for name, spec in world.variables.specs.items()
        ]
        lines.append(f"Variables: {', '.join(ranges)}.")
    if not callable(world.behaviors):
        names = list(world.behaviors)
        lines.append(
            f"Behaviors: {format_names(names) if names else 'named after the last state'}."
        )
    return lines


def format_description(world: WorldData) -> str:
    """Return the description of `world` with its notes, which saved files keep in this form."""
    return " ".join(filter(None, [world.description, *world.notes]))


def format_names(names: Sequence[str], max_count: int = 8) -> str:
    """Join the first `max_count` of `names`, and count the rest."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return (", ".join(names[:max_count]) or "none") + suffix


def disambiguate_name(name: str, used_names: Container[str]) -> str:
    """Return `name`, in as many parentheses as it takes to differ from `used_names`."""
    return disambiguate_name(f"({name})", used_names) if name in used_names else name


def format_percent(proportion: float) -> str:
    """Format `proportion` as a percentage, to one decimal. Only 0 and 1 read as 0% and 100%."""
    if _ROUNDING_ERROR < proportion < 5e-4:
        return "under 0.1%"
    if _ROUNDING_ERROR < 1 - proportion <= 5e-4:
        return "over 99.9%"
    return f"{proportion:z.1%}"


def format_estimate(estimate: float, low: float, high: float, sign: str = "") -> str:
    """Format an estimate and its interval, to the third digit of the interval's width."""
    if not 0 < (width := high - low) < math.inf:
        return f"{estimate:{sign}.3g} [{low:{sign}.3g}, {high:{sign}.3g}]"
    spec = f"{sign}z.{min(max(2 - math.floor(math.log10(width)), 0), _MAX_DECIMALS)}f"
    return f"{estimate:{spec}} [{low:{spec}}, {high:{spec}}]"


def format_percentages(proportions: Mapping[str, float]) -> str:
    """Format named `proportions` in descending order, without those that round to 0."""
    ranked = sorted(proportions.items(), key=lambda item: -item[1])
    return format_names([f"{name} {value:.1%}" for name, value in ranked if value >= 5e-4])


def format_path(states: Sequence[str], max_count: int = 14) -> str:
    """Join `states` in order, and elide the middle if there are more than `max_count`."""
    if len(states) > max_count:
        elided = f"({len(states) - max_count + 1:,} more)"
        states = [*states[: max_count - 4], elided, *states[-3:]]
    return " > ".join(states)


def format_intended_path(world: WorldData, path: Path, max_count: int = 14) -> str:
    """Format `path` by its states or, in a world with variables, by its runs of equal actions."""
    if world.variables is None:
        return format_path(path.states, max_count)
    runs = [(action, len(list(run))) for action, run in groupby(path.actions)]
    texts = [action if length == 1 else f"{action} x {length}" for action, length in runs]
    return format_path([*texts, path.states[-1]], max_count)


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not np.size(value) or math.isnan(low := np.min(value)):
        return "unset"
    return f"{low:g}" if low == np.max(value) else f"{low:.3g} to {np.max(value):.3g}"
