"""`traitmap simulate`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import PopulationSource, Settings, WorldName
from traitmap.cli.output import Output, list_output_files
from traitmap.errors import InputError
from traitmap.storage import check_output_file

OUTPUT_FILES = list_output_files(figures=["endings", "population"], tables=["people", "log"])


@define_command("simulate", "people", "episodes", "steps")
def run_command(
    world: WorldName,
    /,
    *,
    log: Annotated[
        Path | None, Parameter(help="The CSV file to write. --out writes log.csv too.")
    ] = None,
    source: PopulationSource,
    settings: Settings,
    output: Output,
    **options: Any,
) -> None:
    output.check_files(OUTPUT_FILES, world, source.population)
    if log is not None:
        check_output_file(log, force=output.force)
        if output.out is not None and log.resolve() == (output.out / "people.csv").resolve():
            raise InputError(f"--out writes the people's traits to {log}. Choose another --log.")
    options |= settings.parse_keywords(tm.simulate)
    population = source.load_population(output.seed)
    simulation = tm.simulate(world, population, seed=output.seed, **options)
    if log is not None:
        simulation.write_log(log, force=output.force)
        print(f"Wrote {log}", file=sys.stderr)
    output.emit_result(simulation)
    if log is None and output.out is None:
        print("To keep the log, add --log FILE.csv or --out DIRECTORY.", file=sys.stderr)
