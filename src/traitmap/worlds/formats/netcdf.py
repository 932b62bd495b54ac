"""A world as labelled arrays: a netCDF file, or a group of a saved result."""

import json
from typing import Any

import numpy as np
import xarray as xr

from traitmap.errors import InputError
from traitmap.parameters import validate_agent
from traitmap.storage import FilePath, create_format_stamp, is_input, read_tree, save_tree
from traitmap.worlds.behaviors import create_unsaved_behaviors, parse_behaviors
from traitmap.worlds.data import Program, WorldData
from traitmap.worlds.formatting import format_description
from traitmap.worlds.formulas import Formula, OutcomeValues, ScaledFormulas, sum_terms
from traitmap.worlds.variables import StateVariables, VariableSpec

KIND = "world"
VERSION = 2  # Version 2 added sums of terms, true probabilities, variables and rules.
# A saved map is also a source of worlds, so its stamp is defined below the maps package.
MAP_KIND = "behavior map"
MAP_VERSION = 2

# Stored variable name: the field of `WorldData`, and the dimensions.
_ARRAYS = {
    "first_choice": ("state_action_offsets", ("state_edge",)),
    "choice_action": ("action_indices", ("choice",)),
    "first_outcome": ("outcome_offsets", ("choice_edge",)),
    "next_state": ("next_state", ("outcome",)),
    "start": ("start", ("state",)),
    "positions": ("positions", ("state", "coordinate")),
    "rival_rewards": ("reward_draws", ("rival", "outcome")),
}
# Prefix of the stored variables PREFIX_scale and PREFIX_formula: the field of `WorldData`.
_SCALED_FORMULAS = {
    "probability": "probability",
    "reward": "reward",
    "own_probability": "default_probability",
    "true_probability": "true_probability",
}
# Stored variable name: the field of `StateVariables`, and the dimensions.
_VARIABLE_ARRAYS = {
    "variable_values": ("values", ("nonterminal_state", "variable")),
    "final_outcomes": ("final_outcomes", ("final_outcome",)),
    "final_values": ("final_values", ("final_outcome", "variable")),
}


def write_netcdf(world: WorldData, path: FilePath) -> None:
    """Write `world` to `path`, or raise InputError if that is the map that it was read from."""
    if is_input(world, path) and is_map(read_tree(path, KIND)):
        raise InputError(f"{path} is the map that this world came from. Choose another name.")
    save_tree(xr.DataTree(world_to_dataset(world)), path, kind=KIND, version=VERSION)


def is_map(tree: xr.DataTree) -> bool:
    """Return whether `tree` is a saved behavior map."""
    return bool(tree.attrs.get("format") == create_format_stamp(MAP_KIND, MAP_VERSION)["format"])


def world_to_dataset(world: WorldData) -> xr.Dataset:
    """Convert a world for storage.

    Args:
        world: The world.

    Returns:
        All of it except its Python code: a function that names behaviors, and the options of
        a world without rules.

    Raises:
        InputError: If its agent is an object.
    """
    if not isinstance(world.agent, str):
        raise InputError(
            f"A file cannot hold the agent object {world.agent_name!r}. Save the world with a "
            "built-in agent, and pass the object again when you load it."
        )
    variables: dict[str, Any] = {
        key: (dimensions, array)
        for key, (field, dimensions) in _ARRAYS.items()
        if (array := getattr(world, field)) is not None
    }
    for prefix, field in _SCALED_FORMULAS.items():
        if (values := getattr(world, field)) is not None:
            for suffix, array in zip(("scale", "formula"), values.stack_terms(), strict=True):
                is_sum = array.shape[1] > 1
                variables[f"{prefix}_{suffix}"] = (
                    (("outcome", f"{prefix}_term"), array) if is_sum else ("outcome", array[:, 0])
                )
    details: dict[str, Any] = {
        "name": world.name,
        "description": format_description(world),
        "states": world.states,
        "actions": world.actions,
        "intentions_known": world.intentions_known,
        "parameters": world.parameters,
        "traits": world.traits,
        "horizon": world.horizon,
        "agent": world.agent,
        "formulas": [formula.text for formula in world.formulas],
    }
    if not callable(world.behaviors):
        details["behaviors"] = {name: rule.to_dict() for name, rule in world.behaviors.items()}
    if world.variables:
        specs = world.variables.specs.items()
        details["variables"] = {
            n: {"min": s.low, "max": s.high, "values": s.labels} for n, s in specs
        }
        for key, (field, dimensions) in _VARIABLE_ARRAYS.items():
            variables[key] = (dimensions, getattr(world.variables, field))
    if program := world.program:
        details["program"] = {
            "text": program.text,
            "options": program.options,
            "rule_lines": program.rule_lines,
        }
        details["options"] = world.options
        variables["choice_rule"] = ("choice", program.rule_indices)
    return xr.Dataset(variables, attrs={"details": json.dumps(details)})


def read_fields(dataset: xr.Dataset) -> dict[str, Any]:
    """Return the fields of `WorldData` that `world_to_dataset` stored in `dataset`."""
    details = json.loads(dataset.attrs["details"])
    arrays = {field: dataset[k].to_numpy() for k, (field, _) in _ARRAYS.items() if k in dataset}
    scaled_formulas = {
        field: _read_outcome_values(dataset, prefix)
        for prefix, field in _SCALED_FORMULAS.items()
        if f"{prefix}_scale" in dataset
    }
    fields: dict[str, Any] = {"options": details.get("options", {})}
    if "variables" in details:
        fields["variables"] = StateVariables(
            specs={
                name: VariableSpec(entry["min"], entry["max"], tuple(entry["values"]))
                for name, entry in details["variables"].items()
            },
            state_count=len(details["states"]),
            **{field: dataset[key].to_numpy() for key, (field, _) in _VARIABLE_ARRAYS.items()},
        )
    if program := details.get("program"):
        rule_lines, rule_indices = tuple(program["rule_lines"]), dataset["choice_rule"].to_numpy()
        fields["program"] = Program(program["text"], program["options"], rule_lines, rule_indices)
    return {
        **fields,
        **arrays,
        **scaled_formulas,
        "name": details["name"],
        "description": details["description"],
        "states": tuple(details["states"]),
        "actions": tuple(details["actions"]),
        "intentions_known": details["intentions_known"],
        "parameters": details["parameters"],
        "traits": details["traits"],
        "horizon": details["horizon"],
        "agent": validate_agent(details["agent"]),
        "formulas": tuple(map(Formula.from_text, details["formulas"])),
        "behaviors": parse_behaviors(details.get("behaviors", create_unsaved_behaviors)),
    }


def _read_outcome_values(dataset: xr.Dataset, prefix: str) -> OutcomeValues:
    """Read scales and formula indices, each stored as (outcomes,) or (outcomes, terms)."""
    scales, formulas = (
        np.ascontiguousarray(np.atleast_2d(dataset[f"{prefix}_{suffix}"].to_numpy().T))
        for suffix in ("scale", "formula")
    )
    return sum_terms([ScaledFormulas(*term) for term in zip(scales, formulas, strict=True)])
