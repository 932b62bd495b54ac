"""Rank the variants of a task, and simulate a study with them."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from traitmap.agents import get_agent
from traitmap.errors import InputError, format_unknown_name
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.inference.traits.priors import (
    Names,
    build_prior,
    compute_typical_rationality,
    parse_ranges,
)
from traitmap.inference.traits.study_design.result import NOISE_FREE_WARNING_CODE, Design
from traitmap.inference.traits.study_design.simulation import STRATEGIES, StudySimulator
from traitmap.inference.traits.study_design.tasks import Task, count_task_cells
from traitmap.inference.traits.world_sets import (
    WorldSet,
    WorldSources,
    get_first_world,
    list_other_world_notes,
    load_worlds,
)
from traitmap.parameters import MAX_HORIZON, Range, validate_count
from traitmap.planning import Population, as_population
from traitmap.progress import track_progress
from traitmap.results import ResultWarning
from traitmap.storage import track_inputs
from traitmap.worlds import World

MAX_VARIANTS = 500
MAX_EPISODES = 1000
_MAX_TABLE_ENTRIES = 250_000_000
_DRAW_COUNT = 2048


@track_inputs
def design(
    world: WorldSources,
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    traits: Names = ("discount", "confidence"),
    population: Any = None,
    precision: float | Mapping[str, float] | None = None,
    episodes: int = 30,
    steps: int = 100,
    seed: int = 0,
    **settings: Any,
) -> Design:
    """Rank the variants of a task by what they reveal, and simulate a study with them.

    Args:
        world: The task, or several by name.
        vary: The values to try of parameters, options, horizon or start, in every combination.
        traits: What the study is to measure. People are uniform over a trait's range, if given.
        population: Who takes part: a saved fit, a table or distributions. A measured trait that it
            lacks follows its prior.
        precision: The target root mean square error, of all traits or by trait. By default, a
            third of the population's standard deviation.
        episodes: The maximum episode count per person to simulate.
        steps: The maximum decision count per episode, if the world has no horizon.
        seed: The seed of all sampling.
        settings: What is known, such as `rationality=2`. Unless it is set or is in `population`,
            rationality is infinite, and the result warns that its episode counts are minimums.

    Returns:
        The ranking, the errors of each strategy, and a schedule.

    Raises:
        InputError: If an argument is invalid, the agent is no planner, or the variants are too
            many or too large.
    """
    episodes = validate_count("episodes", episodes, 1, MAX_EPISODES)
    steps = validate_count("steps", steps, 1, MAX_HORIZON)
    seed = validate_count("seed", seed, 0, 2**63)
    vary, traits, rng = dict(vary or {}), parse_ranges(traits), np.random.default_rng(seed)
    if conflicts := [name for name in traits if name in vary or name in settings]:
        raise InputError(f"{conflicts[0]} is to be measured, so it cannot be set or varied.")
    worlds = load_worlds(world, settings)
    variants, variant_worlds = _build_variants(worlds, vary)
    first = get_first_world(worlds)
    given = None if population is None else as_population(population, first)
    people = _build_population(first, traits, given, {*vary, *settings}, rng)
    cell_count = sum(count_task_cells(w, people.draws, steps) for w in variant_worlds)
    if len(people) * cell_count > _MAX_TABLE_ENTRIES:
        raise InputError("These variants have too many choices to tabulate. Try fewer at a time.")

    simulator = StudySimulator(people, _resolve_precision(people, list(traits), precision))
    tasks, information = [Task(variant, people.draws, steps) for variant in variant_worlds], []
    with track_progress("Evaluating the variants", len(tasks)) as advance:
        for task in tasks:
            information.append(simulator.evaluate_task(task, np.random.default_rng(seed)))
            advance()
    order = sorted(range(len(tasks)), key=lambda index: -information[index].bits)
    bits, decisions, channels = (np.array(x)[order] for x in zip(*information, strict=True))
    variants, tasks = [variants[index] for index in order], [tasks[index] for index in order]
    basis = simulator.factorize_channels(channels)
    errors, schedule = simulator.simulate_study(tasks, basis, episodes, rng)

    rows = pd.MultiIndex.from_product(
        [STRATEGIES, range(episodes + 1)], names=["strategy", "episodes"]
    )
    ranges = {name: _compute_central_range(x, people.weights) for name, x in people.draws.items()}
    assumptions = first.format_assumptions(**ranges, **dict.fromkeys(vary))
    notes = [*list_other_world_notes(worlds), *([] if given is None else given.notes)]
    return Design(
        task=first.name if isinstance(worlds, World) else ", ".join(worlds),
        variants=variants,
        bits=bits,
        decisions=decisions,
        precision=dict(simulator.precision),
        errors=pd.DataFrame(np.concatenate(errors.swapaxes(0, 1)), rows, list(traits)),
        schedule=[variants[index] for index in schedule],
        first_task=variants[simulator.select_task(basis, people.weights)],
        assumed="\n".join([assumptions, *notes]),
        warnings=(
            *(() if given is None else given.warnings),
            *_list_noise_warnings(first, variant_worlds, people),
        ),
        _worlds=worlds,
        _simulator=simulator,
        _channels=basis,
    )


def _build_variants(
    worlds: WorldSet, vary: Mapping[str, Sequence[Any]]
) -> tuple[list[dict[str, Any]], list[World]]:
    """Return the settings and the world of every combination of `worlds` and `vary`."""
    axes = {name: np.atleast_1d(np.array(x, object)).tolist() for name, x in vary.items()}
    person_names = {"agent", "lapse", "perseveration"} - get_first_world(worlds).parameters.keys()
    if person_settings := [name for name in axes if name in person_names]:
        raise InputError(f"The {person_settings[0]} belongs to the person, so no task can vary it.")
    count = math.prod(map(len, axes.values())) * (1 if isinstance(worlds, World) else len(worlds))
    if not 1 <= count <= MAX_VARIANTS:
        raise InputError(f"Give from 1 to {MAX_VARIANTS} variants, not {count:,}.")
    variants = []
    variant_worlds: list[World] = []
    for values in product(*axes.values()):
        settings = dict(zip(axes, values, strict=True))
        loaded = load_worlds(worlds, settings)
        by_name = {"": loaded} if isinstance(loaded, World) else loaded
        variants += [{"world": name, **settings} if name else settings for name in by_name]
        variant_worlds += by_name.values()
    if learners := [w.agent_name for w in variant_worlds if not get_agent(w.agent).is_planner]:
        raise InputError(
            f"A design needs independent episodes, but those of the {learners[0]} agent depend on "
            'earlier ones. Use a planner, as in `agent="naive"`.'
        )
    return variants, variant_worlds


def _build_population(
    world: World,
    traits: Mapping[str, Range | None],
    given: Population | None,
    set_names: Collection[str],
    rng: np.random.Generator,
) -> Population:
    """Return draws of everything in which people differ, except what the task sets."""
    if not traits:
        raise InputError("Name at least one trait to measure.")
    if "lapse" in traits and "lapse" in world.trait_specs:
        raise InputError("A design cannot measure lapse. Remove it from `traits`.")
    draws, weights = {}, None
    if given is not None:
        needs_new_draws = any(name not in given.draws or traits[name] for name in traits)
        if len(given) > 2 * _DRAW_COUNT or needs_new_draws:
            given = given.sample(_DRAW_COUNT, seed=int(rng.integers(2**31)))
        draws, weights = dict(given.drop_parameters(set_names).draws), given.weights
    uniform = sample_sobol(_DRAW_COUNT, len(traits), rng).T
    for (name, bounds), quantiles in zip(traits.items(), uniform, strict=True):
        prior = build_prior(world, name, bounds)
        if bounds is not None or name not in draws:
            draws[name] = prior.transform_scores(ndtri(quantiles))
    return Population(draws, weights)


def _list_noise_warnings(
    world: World, variant_worlds: Sequence[World], people: Population
) -> list[ResultWarning]:
    """Return a warning if people are noise-free only because nothing specifies their noise."""
    if "rationality" in people.draws or any("rationality" in w.traits for w in variant_worlds):
        return []
    rationality = float(f"{compute_typical_rationality(world):.2g}")
    message = (
        "The design assumes that people always take the action that they think is best. Real "
        "people need more episodes, and may need other variants. Give the fit of a pilot study as "
        f"`population`, or set a typical noise level for this task: `rationality={rationality:g}`."
    )
    return [ResultWarning(NOISE_FREE_WARNING_CODE, message, {"typical_rationality": rationality})]


def _resolve_precision(
    population: Population, traits: list[str], given: float | Mapping[str, float] | None
) -> dict[str, float]:
    if not isinstance(given, Mapping):
        given = {} if given is None else dict.fromkeys(traits, given)
    if unknown_names := [name for name in given if name not in traits]:
        raise InputError(*(format_unknown_name("measured trait", n, traits) for n in unknown_names))
    precision = {}
    for name in traits:
        values, weights = population.draws[name], population.weights
        if not np.isfinite(values).all() or np.ptp(values) == 0:
            raise InputError(f"The population must have several finite values of {name}.")
        deviation = math.sqrt(weights @ (values - weights @ values) ** 2)
        precision[name] = given.get(name, float(f"{deviation / 3:.2g}"))
        if not (isinstance(precision[name], int | float) and 0 < precision[name] < math.inf):
            raise InputError(f"The precision of {name} must be a number above 0.")
    return precision


def _compute_central_range(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the bounds of the central 98%, to two significant digits."""
    bounds = np.quantile(values, [0.01, 0.99], weights=weights, method="inverted_cdf")
    return np.array([float(f"{bound:.2g}") for bound in bounds])
