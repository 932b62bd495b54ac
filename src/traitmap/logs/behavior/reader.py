"""Recognize a behavior log's layout from its header, and read it."""

from collections.abc import Mapping, Sequence
from itertools import chain

from traitmap.errors import InputError, format_unknown_name
from traitmap.logs.behavior.log import LOG_COLUMNS, BehaviorLog
from traitmap.logs.behavior.step_table import parse_step_table
from traitmap.logs.behavior.trial_table import TRIAL_COLUMNS, find_trial_columns, parse_trial_table
from traitmap.logs.behavior.world_matching import list_variable_names
from traitmap.results import Result
from traitmap.tables import Source, Table, read_table
from traitmap.tables.formats.header import MissingColumnsError
from traitmap.worlds import World

_ROLES = (*LOG_COLUMNS, "next_state", "world", *TRIAL_COLUMNS)


def read_behavior_log(
    world: World | Mapping[str, World],
    source: Source | Result,
    *,
    columns: Mapping[str, str] | None = None,
    extra_columns: Sequence[str] = (),
    require_order: bool = False,
    allow_hidden: bool = False,
) -> BehaviorLog:
    """Read a log with a row per step or per trial, and check it against its world.

    Episodes may differ in length, start anywhere and skip steps. A row without a state or an action
    is excluded. A repeated row, an unknown name, or a step that the world does not allow is an
    error. Given several named worlds, the column `world` picks one; a column named `horizon`, or
    after one of the world's options, sets it. In place of `state`, a log may have columns for some
    or all of the world's variables.

    Args:
        world: The world, or several by name.
        source: A file, a directory or glob with one file per person, a frame, or a result
            that holds a `log`, such as a simulation.
        columns: The column name of each role, such as `person`, that has another name.
        extra_columns: Further required columns.
        require_order: Whether the result depends on the order of a person's episodes.
        allow_hidden: Whether the caller handles decisions with several candidate states.

    Returns:
        The decisions, sorted by person, episode and step.

    Raises:
        InputError: If a row is invalid, or the episode order, the first step or the numbering of
            options is ambiguous.
    """
    if isinstance(source, Result):
        source = getattr(source, "log", source)
    if not isinstance(world, World):
        extra_columns = ["world", *extra_columns]
    columns = dict(columns or {})
    worlds = [world] if isinstance(world, World) else list(world.values())
    variables = [list_variable_names(variant) for variant in worlds]
    roles = [*_ROLES, *chain(*variables)]
    if unknown_roles := [role for role in columns if role not in roles]:
        raise InputError(
            *(format_unknown_name("kind of column", role, roles) for role in unknown_roles)
        )
    step_roles = [role for role in LOG_COLUMNS if role != "state" or not all(variables)]

    def read_columns(roles: Sequence[str], optional: Sequence[str]) -> Table:
        required = [columns.get(role, role) for role in dict.fromkeys([*roles, *columns])]
        person_column = columns.get("person", "person")
        table = read_table(source, required, optional, file_column=person_column)
        return table.alias_columns(columns)

    trial_names = [name for names in TRIAL_COLUMNS.values() for name in names]
    try:
        table = read_columns([*step_roles, *extra_columns], trial_names)
    except MissingColumnsError as error:
        if (trial_columns := find_trial_columns(error.columns, columns)) is None:
            raise
    else:
        return parse_step_table(table, world, extra_columns, require_order, allow_hidden)
    columns |= trial_columns
    return parse_trial_table(
        read_columns(["person", *extra_columns], ()), world, [*columns, *extra_columns]
    )
