"""What really happens, with noise and failures, before and after a nudge."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from traitmap.planning import Population, predict_behavior_rates
from traitmap.planning.endings import compute_ending_probabilities, list_endings
from traitmap.worlds import World
from traitmap.worlds.formatting import format_percent, format_percentages, format_series

# By "before" and, if something is changed, "after": a probability for each name.
ScenarioTable = dict[str, dict[str, float]]

_MIN_NOTABLE_CHANGE = 0.005
_MAX_LISTED_CHANGES = 3


class Outcomes(NamedTuple):
    """The true probability of each ending, and the real rate of each behavior."""

    endings: ScenarioTable
    real_rates: ScenarioTable


def predict_outcomes(
    world: World, users: Population, shifted: Mapping[str, Any], seed: int = 0
) -> Outcomes:
    """Compare users with their shifted selves. A nudge never changes ability.

    Args:
        world: The world, with the settings that all users share.
        users: The users before the nudge.
        shifted: The levers' values after it: one for all users, or one for each. It may be empty.
        seed: The seed with which the real rates are simulated.

    Returns:
        The averages over the users.
    """
    parameter_values = world.resolve_parameters(**users.draws)
    ability = parameter_values.get("ability", parameter_values.get("confidence"))
    before = users.draws | ({} if ability is None else {"ability": ability})
    scenarios = {"before": before} | ({"after": {**before, **shifted}} if shifted else {})
    outcomes = Outcomes({}, {})
    for scenario, draws in scenarios.items():
        population = Population(draws, users.weights)
        settings = world.resolve_parameters(**population.broadcast_settings(world))
        probabilities = population.weights @ compute_ending_probabilities(world, settings)
        endings = zip(list_endings(world), probabilities.tolist(), strict=True)
        outcomes.endings[scenario] = dict(endings)
        outcomes.real_rates[scenario] = predict_behavior_rates(world, population, seed=seed)
    return outcomes


def format_real_rates(real_rates: ScenarioTable, behavior: str) -> str:
    """Return the summary line with the real rate of `behavior` in each scenario."""
    parts = (
        f"{format_percent(rates.get(behavior, 0))} {scenario}"
        for scenario, rates in real_rates.items()
    )
    return f"Predicted real rate of {behavior}, with noise and failures: {' and '.join(parts)}."


def format_ending_changes(endings: ScenarioTable) -> str:
    """Return a sentence on the endings that a nudge changes most, which may be for the worse."""
    before, after = endings["before"], endings["after"]
    changes = {name: abs(after[name] - before[name]) for name in before}
    parts = [
        f'"{name}" {"rises" if after[name] > before[name] else "falls"} from '
        f"{format_percent(before[name])} to {format_percent(after[name])}"
        for name in sorted(changes, key=lambda name: -changes[name])[:_MAX_LISTED_CHANGES]
        if changes[name] >= _MIN_NOTABLE_CHANGE
    ]
    return (
        f"Of the real endings, {format_series(parts)}."
        if parts
        else "The real endings hardly change."
    )


def format_endings(endings: ScenarioTable) -> list[str]:
    """Return a summary line for each scenario."""
    return [
        f"Real endings {scenario}: {format_percentages(probabilities)}."
        for scenario, probabilities in endings.items()
    ]
