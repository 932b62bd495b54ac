"""A deployment file: a coach's arguments in TOML, with paths relative to the file."""

from __future__ import annotations

import difflib
import os
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, RootModel

from traitmap.coaching.base import BaseCoach, open_database
from traitmap.coaching.coach import Coach
from traitmap.coaching.state.log_export import DECISIONS_FILE, STUDY_FILE
from traitmap.errors import InputError
from traitmap.planning import Intervention
from traitmap.results import Overview, Result
from traitmap.storage import FilePath, read_toml, track_inputs, validate_settings

DATABASE_VARIABLE = "TRAITMAP_DATABASE"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Budget(_Table):
    count: int
    period: str


class _MenuEntry(_Table):
    name: str
    shifts: str | None = None
    mean: float = 0.0
    spread: float = 0.0
    cost: float = 0.0


class _CommonKeys(_Table):
    budget: _Budget | None = None
    database: str | None = None
    seed: int | None = None


class _WorldKeys(_CommonKeys):
    world: str
    to: str
    decision_point: Literal["episode", "step"] | None = None
    population: str | dict[str, Any] | None = None
    menu: str | list[_MenuEntry] | None = None
    episodes: int | None = None
    explore: float | None = None
    settings: dict[str, Any] = {}


class _StudyKeys(_CommonKeys):
    study: str
    policy: str | None = None
    min_probability: float | None = None
    prompt_cost: float | None = None


def load_deployment(path: FilePath, *, database: str | None = None) -> BaseCoach:
    """Create the coach that a deployment file describes, on its database.

    Args:
        path: A TOML file with the arguments of `Coach` or, if it has `study`, of `FeatureCoach`.
        database: A SQLite or PostgreSQL URL. By default it is TRAITMAP_DATABASE, the file's
            `database`, or a SQLite file named like `path`, beside it.

    Returns:
        The coach.

    Raises:
        InputError: If the file is invalid, or the database belongs to another coach.
        DatabaseError: If the database cannot be opened.
    """
    keys = _read_keys(Path(path))
    return _create_coach(keys, Path(path), _select_database(keys, Path(path), database))


@dataclass(frozen=True, eq=False, repr=False)
class DecisionExport(Result):
    """The files that `export_decisions` wrote.

    Attributes:
        directory: The output directory.
        row_counts: The number of rows in each table, by file name.
    """

    directory: Path
    row_counts: dict[str, int]

    def _build_overview(self) -> Overview:
        if not (count := self.row_counts[DECISIONS_FILE]):
            return Overview("The database has no decisions yet, so there is nothing to analyze.")
        return Overview(
            f"Exported decisions: {count:,}. To learn whether the offers helped, run: "
            f"traitmap trial {self.directory / STUDY_FILE}"
        )

    def _format_summary(self) -> str:
        return "\n".join(
            f"Wrote {self.directory / name}: {count:,} rows."
            for name, count in self.row_counts.items()
        )

    def _build_dict(self) -> dict[str, Any]:
        return {"directory": str(self.directory), "row_counts": self.row_counts}


@track_inputs
def export_decisions(
    deployment: FilePath, out: FilePath, *, database: str | None = None, force: bool = False
) -> DecisionExport:
    """Export a service's decisions for trial and fit, even while it runs.

    Args:
        deployment: The service's deployment file.
        out: The directory for decisions.csv, study.toml and, with a world, log.csv.
        database: The service's database URL, with the same default as in serve.
        force: Also replace files that were edited, or that have decisions which the database lacks.

    Returns:
        The directory and the row counts.

    Raises:
        InputError: If no service has used the database, or a file may not be replaced.
        DatabaseError: If the database cannot be opened.
    """
    keys = _read_keys(path := Path(deployment))
    url = _select_database(keys, path, database)
    with closing(open_database(url)) as store:
        if store.read_header() is None:
            raise InputError(f"No coach has used {store.location}. Give the service's `database`.")
    with _create_coach(keys, path, url) as coach:
        return DecisionExport(Path(out), coach.write_logs(out, force=force))


def _read_keys(path: Path) -> _WorldKeys | _StudyKeys:
    content = read_toml(path, RootModel[dict[str, Any]]).root
    if ("world" in content) == ("study" in content):
        raise InputError(f"{path} must have either the key world or the key study.")
    if "study" in content:
        return validate_settings(content, _StudyKeys, path)
    # As in `Coach`, any other name is a setting, which the world validates.
    settings = {
        key: content.pop(key)
        for key in list(content)
        if key not in _WorldKeys.model_fields and not _resembles_key(key)
    }
    keys = validate_settings(content, _WorldKeys, path)
    if misplaced := sorted(keys.settings.keys() & _WorldKeys.model_fields.keys()):
        raise InputError(f"{path}: move {', '.join(misplaced)} above the heading [settings].")
    keys.settings = settings | keys.settings
    return keys


def _resembles_key(name: str) -> bool:
    return bool(difflib.get_close_matches(name, _WorldKeys.model_fields, cutoff=0.85))


def _select_database(keys: _CommonKeys, path: Path, database: str | None) -> str:
    if database is not None:
        return database
    if url := os.environ.get(DATABASE_VARIABLE):
        return url
    location = (keys.database or f"{path.stem}.db").removeprefix("sqlite:///")
    return location if "://" in location else str(path.parent / location)


def _create_coach(keys: _WorldKeys | _StudyKeys, path: Path, database: str) -> BaseCoach:
    arguments: dict[str, Any] = keys.model_dump(exclude_none=True) | {"database": database}
    for name in ("world", "menu", "population", "study", "policy"):
        if isinstance(value := arguments.get(name), str):
            is_built_in = name == "world" and not Path(value).suffix
            arguments[name] = value if is_built_in else path.parent / value
    if isinstance(keys, _StudyKeys):
        from traitmap.coaching.feature_coach import FeatureCoach  # It imports all of `trials`.

        return FeatureCoach(**arguments)
    if isinstance(keys.menu, list):
        arguments["menu"] = [Intervention(**entry.model_dump()) for entry in keys.menu]
    if isinstance(keys.population, dict):  # TOML has no tuples, so a pair of numbers is a range.
        arguments["population"] = {
            name: tuple(value) if isinstance(value, list) and len(value) == 2 else value
            for name, value in keys.population.items()
        }
    settings = arguments.pop("settings")
    return Coach(**arguments, **settings)
