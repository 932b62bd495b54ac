"""The menu: the interventions that a coach can offer, read from a list or a table."""

import math
from collections import Counter
from collections.abc import Sequence
from numbers import Real

import numpy as np

from traitmap.errors import InputError, format_unknown_name
from traitmap.planning import Intervention
from traitmap.tables import Source, normalize_name, read_table
from traitmap.worlds import World

Menu = tuple[Intervention, ...]  # Validated, with `NO_INTERVENTION` at index 0.
MenuSource = Sequence[Intervention] | Source | None

NO_INTERVENTION = Intervention(name="nothing")
DEFAULT_MENU = tuple(
    Intervention(name=f"{trait} {mean:+}", shifts=trait, mean=mean, spread=abs(mean) / 4, cost=cost)
    for trait in ("discount", "confidence")
    for mean, cost in [(0.1, 0.1), (-0.1, 0.1), (0.3, 0.2), (-0.3, 0.2)]
)

_MAX_INTERVENTIONS = 50
_MAX_MAGNITUDE = 1e12
_NUMERIC_COLUMNS = ("mean", "spread", "cost")


def load_menu(source: MenuSource, world: World) -> Menu:
    """Read and validate a menu.

    Args:
        source: A list of interventions, a table of them, or None for `DEFAULT_MENU`.
        world: The world whose traits and parameters they shift.

    Returns:
        `NO_INTERVENTION`, followed by the interventions of `source`.

    Raises:
        InputError: With the location of each invalid intervention.
    """
    source = DEFAULT_MENU if source is None else source
    if isinstance(source, list | tuple):
        if not all(isinstance(item, Intervention) for item in source):
            raise InputError("`menu` must be a list of Intervention objects, or a table of them.")
        entries = [(f"Intervention {item.name!r}", item) for item in source]
    else:
        entries = _read_menu_table(source, world)
    entries = [(location, item) for location, item in entries if item != NO_INTERVENTION]
    if not 1 <= len(entries) <= _MAX_INTERVENTIONS:
        raise InputError(
            f"The menu has {len(entries)} interventions. List 1 to {_MAX_INTERVENTIONS}."
        )
    menu = (NO_INTERVENTION, *(item for _, item in entries))
    errors = [
        f"{location}: {error}" for location, item in entries for error in _list_errors(item, world)
    ]
    name_counts = Counter(normalize_name(str(item.name)) for item in menu)
    errors += [
        f"{location}: the name {item.name!r} is taken. Names must be unique, and "
        f"{NO_INTERVENTION.name!r} is always on the menu."
        for location, item in entries
        if name_counts[normalize_name(str(item.name))] > 1
    ]
    if errors:
        raise InputError(*errors)
    return menu


def list_shifted_parameters(menu: Sequence[Intervention]) -> list[str]:
    """Return the distinct traits and parameters that `menu` shifts, in its order."""
    return list(dict.fromkeys(item.shifts for item in menu if item.shifts))


def _list_shiftable_parameters(world: World) -> list[str]:
    return [name for name in (*world.trait_specs, *world.parameters) if name != "ability"]


def _read_menu_table(source: Source, world: World) -> list[tuple[str, Intervention]]:
    """Return each row's location and intervention."""
    table = read_table(source, ["name", "shifts", *_NUMERIC_COLUMNS])
    columns = {column: table.numbers(column) for column in _NUMERIC_COLUMNS}
    codes, parameter_names = table.codes("shifts", _list_shiftable_parameters(world))
    for column, values in columns.items():
        table.refuse(np.isnan(values) & (codes >= 0), column, "is not a number. Enter one.")
    return [
        (
            table.format_location(row),
            Intervention(
                name=name,
                shifts=parameter_names[codes[row]] if codes[row] >= 0 else None,
                **{column: float(np.nan_to_num(values[row])) for column, values in columns.items()},
            ),
        )
        for row, name in enumerate(table.text("name"))
    ]


def _list_errors(item: Intervention, world: World) -> list[str]:
    values = (item.mean, item.spread, item.cost)
    if not all(isinstance(value, Real) and math.fabs(value) <= _MAX_MAGNITUDE for value in values):
        return [f"its mean, spread and cost must be numbers within ±{_MAX_MAGNITUDE:g}."]
    errors = []
    if not (isinstance(item.name, str) and item.name.strip()):
        errors.append("it has no name. Give it one.")
    if min(item.spread, item.cost) < 0:
        errors.append("its spread or its cost is negative. Give 0 or more.")
    if item.shifts is None:
        if item.mean or item.spread:
            errors.append("it has an effect but shifts nothing. Name a trait or parameter.")
    elif item.shifts not in (shiftable := _list_shiftable_parameters(world)):
        errors.append(format_unknown_name("trait or parameter to shift", item.shifts, shiftable))
    else:
        spec = world.get_parameter_spec(item.shifts)
        if abs(item.mean) > (width := spec.high - spec.low):
            errors.append(
                f"{spec.name} must be {spec.allowed}. Give a mean from {-width:g} to {width:g}."
            )
    return errors
