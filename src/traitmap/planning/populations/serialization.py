"""The `population` group of a stored fit."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from traitmap.errors import InputError
from traitmap.planning.populations.population import Population
from traitmap.results import ResultWarning
from traitmap.storage import FilePath, load_tree, to_json, translate_damage_errors

if TYPE_CHECKING:
    import xarray as xr

FIT_VERSION = 2

# The group has one variable per trait, and these two keys.
_WEIGHT_VARIABLE, _WARNINGS_ATTRIBUTE = "weight", "cautions"
# Optional, since version 2: the replicates, whose attribute `traits` names the rows; the agent.
_REPLICATES_VARIABLE, _AGENT_ATTRIBUTE = "posterior replicates", "agent"
_REPLICATE_DIMENSIONS = ("replicate trait", "replicate", "replicate person")


def encode_population(population: Population) -> xr.Dataset:
    """Return the group that `load_fit_population` reads."""
    dataset = population.to_frame().to_xarray()
    if population.replicates:
        stacked = np.array([population.replicates[name] for name in population.draws])
        dataset[_REPLICATES_VARIABLE] = _REPLICATE_DIMENSIONS, stacked
        dataset[_REPLICATES_VARIABLE].attrs["traits"] = to_json(list(population.draws))
    if population.agent is not None:
        dataset.attrs[_AGENT_ATTRIBUTE] = getattr(population.agent, "name", population.agent)
    entries = [warning.to_dict() for warning in population.warnings]
    return dataset.assign_attrs({_WARNINGS_ATTRIBUTE: to_json(entries)})


def load_fit_population(path: FilePath) -> Population:
    """Return the population of the fit in `path`, or raise InputError."""
    tree = load_tree(path, kind="fit", version=FIT_VERSION)
    if "population" not in tree.children:
        raise InputError(f"{path} holds no population. Give a saved fit, or a table of traits.")
    with translate_damage_errors(path, "fit"):
        dataset, replicates = tree["population"].to_dataset(), {}
        if (stacked := dataset.get(_REPLICATES_VARIABLE)) is not None:
            names = json.loads(stacked.attrs["traits"])
            replicates = dict(zip(names, stacked.to_numpy(), strict=True))
        draws = dataset.drop_vars(_REPLICATES_VARIABLE, errors="ignore").to_dataframe()
        weights = draws.pop(_WEIGHT_VARIABLE)
        entries = json.loads(tree["population"].attrs[_WARNINGS_ATTRIBUTE])
        return Population(
            draws,
            weights,
            warnings=[_parse_warning(entry) for entry in entries],
            replicates=replicates,
            agent=dataset.attrs.get(_AGENT_ATTRIBUTE),
        )


def _parse_warning(entry: str | Mapping[str, Any]) -> ResultWarning:
    if isinstance(entry, str):  # Version 1 stores only the message.
        return ResultWarning("fit_warning", entry)
    return ResultWarning(entry["code"], entry["message"], entry["values"])
