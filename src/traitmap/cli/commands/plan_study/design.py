"""`traitmap design`."""

from typing import Annotated, Any

from cyclopts import Parameter

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import PopulationSource, Settings, WorldNames
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_worlds
from traitmap.cli.syntax import NAMED_LISTS, OPTIONAL_RANGES, SCALAR_OR_NAMED_SCALARS
from traitmap.errors import InputError

OUTPUT_FILES = list_output_files(
    figures=["errors", "variants"], tables=["variants", "schedule", "errors"]
)


@define_command(
    "design",
    Option("vary", NAMED_LISTS),
    Option("traits", OPTIONAL_RANGES),
    Option("precision", SCALAR_OR_NAMED_SCALARS),
    "episodes",
    "steps",
)
def run_command(
    world: WorldNames,
    /,
    *,
    person: Annotated[
        str | None,
        Parameter(help="Design for this person of the saved fit that --population names."),
    ] = None,
    source: PopulationSource,
    settings: Settings,
    output: Output,
    **options: Any,
) -> None:
    if person is not None and len(source.population) != 1:
        raise InputError("--person needs a saved fit, as in --population study/fit.nc.")
    worlds = parse_worlds(world)
    output.check_files(OUTPUT_FILES, worlds, source.population)
    if person is None:
        population = source.load_population(output.seed)
    else:
        population = tm.Fit.load(*source.population).posterior(person)
    options |= settings.parse_keywords(tm.design)
    output.emit_result(tm.design(worlds, population=population, seed=output.seed, **options))
