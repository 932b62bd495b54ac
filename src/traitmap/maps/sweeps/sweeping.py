"""Map a world as its settings vary, in parallel tasks that a checkpoint can resume."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from traitmap import parallel
from traitmap.errors import InputError
from traitmap.maps.mapping import BehaviorMap, MapSource, as_map
from traitmap.maps.sweeps.class_changes import Change, find_class_changes
from traitmap.maps.sweeps.variants import Variants, is_number
from traitmap.maps.tracing.space import TraitSpace
from traitmap.maps.tracing.trace import Trace, TraceArrays
from traitmap.parameters import validate_count
from traitmap.planning.forecasts.designs import format_value
from traitmap.results import Overview, Result, ResultWarning
from traitmap.storage import FilePath, track_inputs
from traitmap.worlds.formatting import build_glossary, format_names, format_series

if TYPE_CHECKING:
    import pandas as pd

_MAX_MAP_COUNT = 1000

_Task = tuple[str, str, list[Any]]  # Its kind, a setting, and some of the setting's values.


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Result):
    """A world's maps, with one setting varied at a time.

    Attributes:
        base: The map with no setting varied.
        maps: The maps by setting and then by value.
        changes: The changes of class.
    """

    base: BehaviorMap
    maps: dict[str, dict[Any, BehaviorMap]]
    changes: list[Change]

    @property
    def warnings(self) -> tuple[ResultWarning, ...]:
        """Those of the base map."""
        return self.base.warnings

    def to_frame(self) -> pd.DataFrame:
        """Tabulate the maps.

        Returns:
            One row per map, with its class and each behavior's proportion.
        """
        import pandas as pd

        rows = [
            {"setting": name, "value": value, "class": str(variant.map_class)}
            | {f"share of {behavior}": area for behavior, area in variant.behaviors.items()}
            for name, maps in self.maps.items()
            for value, variant in maps.items()
        ]
        return pd.DataFrame(rows).fillna(0)

    def _build_overview(self) -> Overview:
        names = list(dict.fromkeys(change.name for change in self.changes))
        answer = (
            f"The pattern of who does what is the same for every tested value of "
            f"{format_series(list(self.maps))}. Its boundaries may move, but the same kind of "
            "intervention applies throughout."
        )
        if names:
            answer = (
                f"The pattern of who does what changes with {format_series(names)}. Measure or "
                "decide that before you rely on this map."
            )
        facts = [
            f"  {name}: the pattern changes at "
            + format_names([_format_threshold(c.high) for c in self.changes if c.name == name])
            + "."
            for name in names
        ]
        return Overview(answer, [*facts, *self.base.world.notes], build_glossary(self.base.world))

    def _format_summary(self) -> str:
        base = self.base
        lines = [f"{base.world.name}: class {base.map_class} over {base.x} and {base.y}."]
        lines += map(self._format_setting, self.maps)
        if names := list(dict.fromkeys(change.name for change in self.changes)):
            lines.append(
                f"The class depends on {format_names(names)}: pin that down before relying on it."
            )
        else:
            lines.append("The class is robust to all of these values.")
        return "\n".join([*lines, base.format_assumptions()])

    def _format_setting(self, name: str) -> str:
        maps = self.maps[name]
        changes = [change for change in self.changes if change.name == name]
        value = next(iter(maps))
        map_class = maps[value].map_class
        if changes and is_number(changes[0].low) and changes[0].low < value:
            value, map_class = changes[0].low, changes[0].below  # Between the base and the range.
        later = [f"{change.above} from {format_value(change.high, 6)}" for change in changes]
        extent = f"at {format_value(value, 6)}, {format_names(later)}" if later else "throughout"
        return f"  {name} {format_names([format_value(x, 6) for x in maps])}: {map_class} {extent}."

    def _build_dict(self) -> dict[str, Any]:
        return {
            "world": self.base.world.name,
            "x": self.base.x._asdict(),
            "y": self.base.y._asdict(),
            "class": self.base.map_class,
            "maps": {
                name: [
                    {"value": value, "class": variant.map_class, "behaviors": variant.behaviors}
                    for value, variant in maps.items()
                ]
                for name, maps in self.maps.items()
            },
            "changes": [change._asdict() for change in self.changes],
        }


def _format_threshold(value: Any) -> str:
    return format_value(float(f"{value:.3g}") if isinstance(value, float) else value)


@track_inputs
def sweep(
    world: MapSource,
    /,
    vary: Mapping[str, Any],
    *,
    maps: int = 5,
    checkpoint: FilePath | None = None,
    **settings: Any,
) -> Sweep:
    """Map a world as its settings vary, and find where its class changes.

    Args:
        world: A world, its name, its file or its map.
        vary: For each parameter, trait or option, a list of values or a range `(low, high)`.
            The end of an axis can vary too, as "discount.low" or "discount.high".
        maps: The number of maps in a range.
        checkpoint: A directory from which the same call resumes after an interruption.
        settings: The axes and the other settings of the base map.

    Returns:
        The maps, and the changes of class among the given values and the base map's value.

    Raises:
        InputError: If a setting or a value is invalid, or there would be over 1,000 maps.
    """
    base = as_map(world, **settings)
    if not vary or not isinstance(vary, Mapping):
        names = format_names([*base.world.parameters, *base.world.options, "present_bias"])
        raise InputError(f"Name a setting and its values in `vary`. Try: {names}.")
    is_default = base.resolution == TraitSpace(base.world, *base.axes).default_resolution
    variants = Variants(base.world, base.axes, None if is_default else base.resolution)
    count = validate_count("maps", maps, 2, _MAX_MAP_COUNT)
    values = {name: variants.expand_values(name, vary[name], count) for name in vary}
    if (map_count := sum(map(len, values.values()))) > _MAX_MAP_COUNT:
        raise InputError(f"{map_count:,} maps are over the limit of {_MAX_MAP_COUNT:,}. Vary less.")
    worlds_and_axes = {(n, x): variants.build_variant(n, x) for n in values for x in values[n]}
    tasks = [task for name in values for task in _list_tasks(variants, name, values[name])]
    results = parallel.run(
        partial(_run_task, variants), tasks, label="Sweeping", checkpoint=checkpoint
    )
    traced_maps: dict[str, dict[Any, BehaviorMap]] = {name: {} for name in values}
    changes = []
    for (kind, name, batch), records in zip(tasks, results, strict=True):
        if kind == "changes":
            changes += [Change(*record) for record in records]
            continue
        for value, (arrays, *details) in zip(batch, records, strict=True):
            trace = Trace.from_arrays(TraceArrays(*arrays), *details)
            traced_maps[name][value] = BehaviorMap.from_trace(*worlds_and_axes[name, value], trace)
    return Sweep(base, traced_maps, changes)


def _list_tasks(variants: Variants, name: str, values: list[Any]) -> Iterator[_Task]:
    """Alternate the two kinds, so that the first tasks predict the duration of the job."""
    size, ends = variants.count_batch_values(name), variants.insert_base_value(name, values)
    for start in range(0, len(values), size):
        yield "maps", name, values[start : start + size]
        if start + 1 < len(ends):
            yield "changes", name, ends[start : start + size + 1]


def _run_task(variants: Variants, task: _Task) -> list[tuple[Any, ...]]:
    """Trace some values of a setting, or find the changes between them, as plain records."""
    kind, name, values = task
    if kind == "changes":
        return list(map(tuple, find_class_changes(variants, name, values)))
    return [
        (tuple(trace.to_arrays()), trace.precision.resolution, trace.behaviors)
        for trace in variants.trace_maps(name, values)
    ]
