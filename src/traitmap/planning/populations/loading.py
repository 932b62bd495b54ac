"""Convert any description of a population: distributions, a table, a result or a stored fit."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np

from traitmap.errors import InputError
from traitmap.planning.populations.population import EMPTY_REPORT, Population
from traitmap.planning.populations.serialization import load_fit_population
from traitmap.planning.populations.table import read_population_table
from traitmap.worlds.world import STRUCTURAL_SETTINGS, World


def as_population(source: Any, world: World | None = None) -> Population:
    """Convert any description of a population.

    Args:
        source: A population, a result that has one, a saved fit, distributions by name, or a table
            with one column for each trait or parameter and optionally `person` and `weight`.
        world: The world whose parameters the columns name, in any letter case.

    Returns:
        The population. Its `notes` list the rows and columns that were not used.

    Raises:
        InputError: If `source` is invalid, or a column named after a setting of `world` holds text.
    """
    population = _convert_population(source)
    if world is None or population.table_report is EMPTY_REPORT:
        return population
    from traitmap.tables import normalize_name

    names = {
        normalize_name(name): name
        for name in (*world.parameters, *world.options, *STRUCTURAL_SETTINGS)
    }
    for column, message in population.table_report.ignored_columns.items():
        if (name := names.get(normalize_name(column))) in world.parameters:
            raise InputError(message)
        if name is not None:
            raise InputError(
                f"The population has a column {column!r}, but {name} cannot differ between "
                f"people. Delete the column, and set {name} for everyone."
            )
    renamed = {
        column: name
        for column in population.draws.keys() - {*world.parameters, *world.trait_specs}
        if (name := names.get(normalize_name(column))) and name not in population.draws
    }
    draws = {renamed.get(column, column): values for column, values in population.draws.items()}
    return population.replace_draws(draws) if renamed else population


def _convert_population(source: Any) -> Population:
    source = getattr(source, "population", source)
    if isinstance(source, Population):
        return source
    if isinstance(source, Mapping):
        has_draws = any(isinstance(values, list | np.ndarray) for values in source.values())
        return Population(source) if has_draws else Population.of(**source)
    if isinstance(source, str | PathLike) and str(source).lower().endswith(".nc"):
        return load_fit_population(source)
    draws, weights, person_ids, report = read_population_table(source)
    return Population(draws, weights, person_ids=person_ids, table_report=report)
