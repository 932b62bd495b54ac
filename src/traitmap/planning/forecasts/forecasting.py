"""`forecast_outcomes`."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from traitmap.agents import get_agent
from traitmap.parameters import MAX_HORIZON, validate_count
from traitmap.planning.forecasts.designs import Design, WorldSources, list_designs
from traitmap.planning.forecasts.estimators import Estimate, Users, propagate_users, sample_users
from traitmap.planning.forecasts.occupancy import StateCategories
from traitmap.planning.forecasts.result import Forecast
from traitmap.planning.forecasts.variants import Difference, Quantity, Variant
from traitmap.planning.propagation.batches import find_max_episode_length, is_unbounded
from traitmap.progress import track_progress
from traitmap.results import ResultWarning
from traitmap.storage import track_inputs

_DEFAULT_STEP_COUNT = 100  # Of an episode without a maximum length.
_MAX_SAMPLE_COUNT = 10_000_000
_REPLICATE_SAMPLE_DIVISOR = 10  # A learner's replicate gets this fraction of `samples`.
_MIN_UNFINISHED_PROBABILITY = 1e-6


class _Options(NamedTuple):
    steps: int | None
    episode: int
    samples: int


@track_inputs
def forecast_outcomes(
    world: WorldSources,
    /,
    population: Any = None,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    steps: int | None = None,
    episode: int = 1,
    samples: int = 20_000,
    seed: int = 0,
    **settings: Any,
) -> Forecast:
    """Forecast what a population will really do, under one design or several.

    Users choose with their noise, lapses and biases, and outcomes follow their ability. Planners'
    distributions are propagated exactly. Learners are simulated, with standard errors.

    Args:
        world: A world, its name or its file; or several, which are compared with the first.
        population: Distributions, a table of people, or a fit, which adds intervals and its agent.
            By default, one user.
        vary: The values to compare for each setting. Every combination is a design, and the first
            is the baseline.
        steps: The number of decisions to forecast. By default, the whole episode.
        episode: For a learner, which episode to forecast, after it has learned from earlier ones.
        samples: For a learner, the number of people to simulate per design.
        seed: The seed of that simulation.
        settings: What holds for everyone: the `agent`, traits and parameters.

    Returns:
        Each design's endings, retention, action counts and variables, and the differences.

    Raises:
        InputError: If an argument is invalid, or there would be over 256 designs.
        ConvergenceError: If the values do not converge.
    """
    options = _Options(
        None if steps is None else validate_count("steps", steps, 1, MAX_HORIZON),
        validate_count("episode", episode, 1, MAX_HORIZON),
        validate_count("samples", samples, 100, _MAX_SAMPLE_COUNT),
    )
    designs = list_designs(world, population, vary, settings)
    generators = np.random.default_rng(validate_count("seed", seed, 0, 2**63)).spawn(len(designs))
    variants = []
    with track_progress("Forecasting", len(designs)) as advance:
        for design, rng in zip(designs, generators, strict=True):
            variants.append(_forecast_design(design, options, rng))
            advance()
    users = designs[0].population
    is_sampled = not all(get_agent(design.world.agent).is_planner for design in designs)
    return Forecast(
        variants,
        [Difference.from_variants(variant, variants[0]) for variant in variants[1:]],
        len(users),
        options.samples if is_sampled else None,
        options.episode,
        options.steps,
        users.table_report,
        (*users.warnings, *_list_warnings(variants, options.steps)),
    )


def _forecast_design(design: Design, options: _Options, rng: np.random.Generator) -> Variant:
    world, population, steps = design.world, design.population, options.steps
    limits = [limit for limit in (steps, find_max_episode_length(world)) if limit is not None]
    step_count = min(limits, default=_DEFAULT_STEP_COUNT)
    categories, is_planner = StateCategories(world, step_count), get_agent(world.agent).is_planner

    def estimate_outcomes(users: Users, steps: int | None) -> Estimate:
        if is_planner:
            return propagate_users(world, users, categories, step_count, steps)
        return sample_users(world, users, categories, step_count, options.episode, rng)

    selected = population if is_planner else population.sample(options.samples, seed=rng)
    groups = [Users(selected.broadcast_settings(world), selected.weights)]
    if population.replicates:
        min_size = 1 if is_planner else options.samples // _REPLICATE_SAMPLE_DIVISOR
        groups.append(_flatten_replicates(population.replicates, min_size))
    estimates = [estimate_outcomes(users, steps) for users in groups]
    unfinished = estimates[0].means.endings[0, -1]
    if is_planner and is_unbounded(world, steps) and unfinished > _MIN_UNFINISHED_PROBABILITY:
        for users, estimate in zip(groups, estimates, strict=True):  # Else counts are infinite.
            estimate.means.action_counts[:] = estimate_outcomes(
                users, step_count
            ).means.action_counts
    endings, retention, action_counts = _combine_estimates(*estimates)
    by_step, occupancy, variables = categories.split_totals(estimates[0].occupancy)
    varied = {name: None for name in design.settings if name not in ("agent", "horizon", "start")}
    return Variant(
        design.name,
        {name: endings.select_elements(index) for index, name in enumerate(world.terminal_states)},
        endings.select_elements(-1),
        retention,
        {name: action_counts.select_elements(index) for index, name in enumerate(world.actions)},
        world,
        design.settings,
        dict(zip(world.terminal_states, by_step[1:].T, strict=True)),
        variables,
        world.format_assumptions(**population.draws, **varied),
        occupancy,
    )


def _flatten_replicates(replicates: Mapping[str, np.ndarray], min_size: int) -> Users:
    """Return one group per replicate, whose people repeat until there are at least `min_size`."""
    group_count, size = next(iter(replicates.values())).shape
    repeats = -(-min_size // size)
    draws = {name: values.repeat(repeats) for name, values in replicates.items()}
    return Users(draws, np.full(group_count * size * repeats, 1 / (size * repeats)), group_count)


def _combine_estimates(main: Estimate, replicates: Estimate | None = None) -> list[Quantity]:
    """Return the quantities in the order of `Measures`.

    All replicates hold the same quantiles of people, so centering removes their common error.
    """
    quantities = []
    for index, means in enumerate(main.means):
        draws = None if replicates is None else replicates.means[index]
        deviations = None if draws is None else draws - draws.mean(axis=0)
        error = None if main.standard_errors is None else main.standard_errors[index][0]
        quantities.append(Quantity(means[0], deviations, error))
    return quantities


def _list_warnings(variants: Sequence[Variant], steps: int | None) -> list[ResultWarning]:
    unfinished = {
        variant.name: variant.unfinished
        for variant in variants
        if is_unbounded(variant.world, steps) and variant.unfinished > _MIN_UNFINISHED_PROBABILITY
    }
    if not unfinished:
        return []
    message = (
        f"Up to {max(unfinished.values()):.2%} of episodes reach no terminal state, so action "
        f"counts and a learner's endings cover the first {_DEFAULT_STEP_COUNT} steps. Choose the "
        "period with `steps`."
    )
    values = {"unfinished": unfinished, "steps": _DEFAULT_STEP_COUNT}
    return [ResultWarning("unfinished_episodes", message, values)]
