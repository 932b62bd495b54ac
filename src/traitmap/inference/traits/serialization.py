"""The stored format of a fit: a netCDF tree.

| Node | Content |
|---|---|
| attribute `facts` | JSON with the keys of `_Facts` |
| `posterior` | Joint draws, as ArviZ reads them |
| `population` | `encode_population`, which `as_population` reads |
| `behaviors`, and each key of `_TABLES` | A table: variables `column0`, ..., and their `names` |
| `model` | `PopulationModel.to_dict`: the variable `draws`, and the rest as JSON in `content` |
| `model/world0`, ... | Its worlds, if a file can hold their agent. With several, `key` names each |

Version 2 added `model`, the optional tables and the optional keys of `_Facts`.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd
import xarray as xr
from pydantic import BaseModel, Field

from traitmap.inference.traits.population_model import PopulationModel
from traitmap.planning import Population
from traitmap.planning.populations.serialization import FIT_VERSION, encode_population
from traitmap.results import ResultWarning
from traitmap.storage import FilePath, load_tree, save_tree, to_json, translate_damage_errors
from traitmap.worlds import World
from traitmap.worlds.formats.netcdf import world_to_dataset
from traitmap.worlds.sources.netcdf_file import world_from_dataset

_KIND = "fit"
_VERSION_1_QUESTIONNAIRE_TASK = "Money now or later"


class _Facts(BaseModel, validate_by_name=True):
    """Each field is named after an attribute of `Fit`, and its alias is the stored key."""

    task: str = Field(alias="task")
    decisions: int = Field(alias="decisions")
    fixed: dict[str, float] = Field(alias="fixed")
    joint: list[tuple[str, str]] = Field(alias="joint")
    problems: list[str] = Field(alias="problems")
    notes: list[str] = Field(alias="notes")
    source: Literal["behavior_log", "questionnaire"] | None = Field(None, alias="source")
    noise_free_probability: float | None = Field(None, alias="noise_free_probability")
    predicted_behavior_rates: dict[str, float] = Field({}, alias="predicted_behavior_rates")
    excluded_rows: dict[str, int] = Field({}, alias="excluded_rows")
    encoding: str | None = Field(None, alias="encoding")
    log_counts: dict[str, int] = Field({}, alias="log_counts")


class _Table(NamedTuple):
    attribute: str
    index_columns: tuple[str, ...] = ()
    is_optional: bool = False


_TABLES = {
    "people": _Table("people", ("person", "trait")),
    "parameters": _Table("parameters"),
    "members": _Table("members"),
    "models": _Table("models"),
    "check": _Table("check"),
    "recovery": _Table("recovery"),
    "coefficients": _Table("coefficients", is_optional=True),
    "baselines": _Table("baseline_scores", is_optional=True),
    "person_losses": _Table("person_losses", ("person",), is_optional=True),
}


def write_fit(
    path: FilePath,
    attributes: Mapping[str, Any],
    tree: xr.DataTree,
    population: Population,
    warnings: Sequence[ResultWarning],
) -> None:
    """Store the `attributes` of a fit, its `population` and `warnings` beside `tree`."""
    tree["population"] = encode_population(population)
    tree["behaviors"] = _encode_table(attributes["behaviors"].reset_index(drop=True))
    for node, (attribute, index_columns, is_optional) in _TABLES.items():
        if len(table := attributes[attribute]) or not is_optional:
            tree[node] = _encode_table(table.reset_index(drop=not index_columns))
    if attributes["model"] is not None:
        tree["model"] = _encode_model(attributes["model"])
    facts = _Facts.model_validate({name: attributes[name] for name in _Facts.model_fields})
    tree.attrs["facts"] = facts.model_dump_json(by_alias=True)
    save_tree(tree, path, kind=_KIND, version=FIT_VERSION, warnings=warnings)


def read_fit(path: FilePath) -> dict[str, Any]:
    """Return the attributes of the fit at `path`, or raise InputError if it cannot be read."""
    tree = load_tree(path, kind=_KIND, version=FIT_VERSION)
    with translate_damage_errors(path, _KIND):
        attributes = dict(_Facts.model_validate_json(tree.attrs["facts"]))
        if "model" in tree.children:
            attributes["model"] = _decode_model(tree.children["model"])
        for node, (attribute, index_columns, is_optional) in _TABLES.items():
            if is_optional and node not in tree.children:
                continue
            table = _decode_table(tree[node].to_dataset())
            attributes[attribute] = table.set_index(list(index_columns)) if index_columns else table
        people = attributes["people"].index.unique("person")
        behaviors = _decode_table(tree["behaviors"].to_dataset()).reindex(range(len(people)))
        if attributes["source"] is None:  # Older files identify a questionnaire by its title.
            has_title = attributes["task"] == _VERSION_1_QUESTIONNAIRE_TASK
            attributes["source"] = "questionnaire" if has_title else "behavior_log"
        draws = {str(name): x.to_numpy()[0] for name, x in tree["posterior"].data_vars.items()}
        return attributes | {"behaviors": behaviors.set_axis(people), "draw_arrays": draws}


def _encode_model(model: PopulationModel) -> xr.DataTree:
    content = model.to_dict()
    del content["draws"]
    draws = {"draws": (("sample", "hyperparameter"), model.draws)}
    tree = xr.DataTree(xr.Dataset(draws, attrs={"content": json.dumps(content)}))
    worlds = {None: model.worlds} if isinstance(model.worlds, World) else model.worlds or {}
    for index, (key, world) in enumerate(worlds.items()):
        if isinstance(world.agent, str):
            tree[f"world{index}"] = world_to_dataset(world).assign_attrs(key=json.dumps(key))
    return tree


def _decode_model(tree: xr.DataTree) -> PopulationModel:
    nodes = [tree.children[f"world{index}"] for index in range(len(tree.children))]
    worlds = {
        json.loads(node.attrs["key"]): world_from_dataset(node.to_dataset(inherit=False))
        for node in nodes
    }
    content = json.loads(tree.attrs["content"]) | {"draws": tree["draws"].to_numpy().tolist()}
    return PopulationModel.from_dict(content, worlds.get(None, worlds or None))


def _encode_table(table: pd.DataFrame) -> xr.Dataset:
    """Number the columns, since netCDF forbids some of the names that users give."""
    columns = {f"column{i}": ("row", table[name].to_numpy()) for i, name in enumerate(table)}
    return xr.Dataset(columns, attrs={"names": to_json(list(table))})


def _decode_table(dataset: xr.Dataset) -> pd.DataFrame:
    names = json.loads(dataset.attrs["names"])
    return pd.DataFrame({name: dataset[f"column{i}"].to_numpy() for i, name in enumerate(names)})
