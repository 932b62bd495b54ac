"""`traitmap map`."""

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Axes, PopulationSource, Settings, WorldName
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_range
from traitmap.errors import InputError

MAP_FILE = "map.nc"
OUTPUT_FILES = list_output_files(
    figures=["map", "paths"], tables=["behaviors", "switches", "transitions"], others=[MAP_FILE]
)
_OUTCOME_FILES = list_output_files(figures=["outcome"], tables=["outcome"])
_POPULATION_FILES = list_output_files(figures=["population"], tables=["influence", "axes"])


@define_command("behavior_map")
def run_command(
    world: WorldName,
    /,
    *,
    outcome: str | None = None,
    source: PopulationSource,
    axes: Axes,
    settings: Settings,
    output: Output,
) -> None:
    """Map which users do what, over two traits or parameters.

    Args:
        outcome: A terminal state, whose real probability is drawn under the behavior boundaries.
    """
    extra_files = _OUTCOME_FILES * bool(outcome) + _POPULATION_FILES * bool(source.population)
    output.check_files({*OUTPUT_FILES, *extra_files}, world, source.population)
    result: tm.BehaviorMap | tm.maps.OutcomeMap | tm.maps.PopulationMap
    if (population := source.load_population(output.seed)) is None:
        traced_map = axes.load_map(world, settings)
        result = traced_map if outcome is None else tm.map_outcome(traced_map, outcome)
    else:
        if axes.y and not axes.x:
            raise InputError("With --population, --y needs --x. To fix one axis, give it as --x.")
        keywords = settings.parse_keywords(tm.map_population)
        for text, flag in (axes.x, "--x"), (axes.y, "--y"):
            if text:
                name, bounds = parse_range(text, flag)
                if keywords.setdefault(name, bounds) is not bounds:
                    raise InputError(f"{name} is given twice. It can be one axis, or be set.")
        keywords |= {"outcome": outcome, "resolution": axes.resolution, "seed": output.seed}
        result = tm.map_population(world, population, **keywords)
        traced_map = result.map
    output.emit_result(result, also=lambda directory: traced_map.save(directory / MAP_FILE))
