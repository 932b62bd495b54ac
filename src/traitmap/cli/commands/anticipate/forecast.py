"""`traitmap forecast`."""

from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import PopulationSource, Settings
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_worlds
from traitmap.cli.syntax import NAMED_LISTS

OUTPUT_FILES = list_output_files(
    figures=["forecast", "progress", "variables"], tables=["outcomes", "steps", "occupancy"]
)


@define_command("forecast_outcomes", Option("vary", NAMED_LISTS), "steps", "episode", "samples")
def run_command(
    *worlds: str, source: PopulationSource, settings: Settings, output: Output, **options: Any
) -> None:
    """Forecast what a population will really do, under one design or several.

    Args:
        worlds: Built-in names or files, compared with the first. To label them: NAME=WORLD,...
    """
    sources = parse_worlds(worlds[0]) if len(worlds) == 1 else worlds
    output.check_files(OUTPUT_FILES, sources, source.population)
    options |= settings.parse_keywords(tm.forecast_outcomes)
    population = source.load_population(output.seed)
    output.emit_result(tm.forecast_outcomes(sources, population, seed=output.seed, **options))
