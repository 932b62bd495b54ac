"""`traitmap nudge`."""

from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import Axes, PopulationSource, Settings, WorldName, is_saved_map
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.syntax import NAMED_SCALARS, RANGES, SCALAR_OR_NAMED_SCALARS
from traitmap.errors import InputError

OUTPUT_FILES = list_output_files(figures=["nudge"], tables=["levers", "endings"])


@define_command(
    "nudge",
    "to",
    Option("levers", RANGES, flag="--lever"),
    Option("costs", NAMED_SCALARS, flag="--cost"),
    Option("effect", SCALAR_OR_NAMED_SCALARS),
    Option("spread", SCALAR_OR_NAMED_SCALARS),
)
def run_command(
    world: WorldName,
    /,
    *,
    carry: str | None = None,
    source: PopulationSource,
    axes: Axes,
    settings: Settings,
    output: Output,
    **options: Any,
) -> None:
    """Find the change that leads the user given by --set, or a population, to a behavior.

    Args:
        carry: An equivalent world to carry one user's nudge over to.
    """
    if carry is not None and source.population:
        raise InputError("--carry takes one user's nudge. Leave out --population.")
    output.check_files(OUTPUT_FILES, world, carry, source.population)
    if (population := source.load_population(output.seed)) is not None:
        options["population"] = population.drop_parameters(settings.parse_keywords())
    result: Any = tm.nudge(axes.load_map_with_user(world, settings), seed=output.seed, **options)
    if carry is not None:
        result = result.carry(tm.BehaviorMap.load(carry) if is_saved_map(carry) else carry)
    output.emit_result(result)
