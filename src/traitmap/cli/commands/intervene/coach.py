"""`traitmap coach`."""

from typing import Annotated, Any

from cyclopts import Parameter

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import PopulationSource, Settings, WorldName
from traitmap.cli.output import Output, list_output_files

OUTPUT_FILES = list_output_files(
    figures=["comparison", "offers"],
    tables=["strategies", "effects", "log", "decisions"],
    others=["study.toml"],
)
_USERS_HELP = "The true users, written as for --population, if they differ from the coach's prior."


@define_command(
    "coaching.compare_strategies",
    "to",
    "decision_point",
    "episodes",
    "people",
    "menu",
    "explore",
    "effect_scale",
    "drift",
    "learning",
    "disengagement",
    "wear_off",
    "batch_size",
)
def run_command(
    world: WorldName,
    /,
    *,
    source: PopulationSource,
    users: Annotated[tuple[str, ...], Parameter(help=_USERS_HELP)] = (),
    settings: Settings,
    output: Output,
    **options: Any,
) -> None:
    output.check_files(OUTPUT_FILES, world, options.get("menu"), source.population, users)
    options |= settings.parse_keywords(tm.coaching.compare_strategies)
    options["population"] = source.load_population(output.seed)
    options["users"] = PopulationSource(population=users).load_population(output.seed + 1)
    result = tm.coaching.compare_strategies(world, seed=output.seed, **options)
    output.emit_result(result, also=result.coach.write_logs)
