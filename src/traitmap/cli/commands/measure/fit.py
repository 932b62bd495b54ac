"""`traitmap fit`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import Settings, WorldNames
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_worlds
from traitmap.cli.syntax import NAMED_TEXTS, NAMES, OPTIONAL_RANGES

FIT_FILE = "fit.nc"
OUTPUT_FILES = list_output_files(
    figures=["people", "intervals", "predictive_check", "recovery"],
    tables=["population", "models", "predictive_check", "estimates", "behaviors", "baselines"],
    others=[FIT_FILE],
)


@define_command(
    "fit",
    Option("traits", OPTIONAL_RANGES),
    Option("shared", OPTIONAL_RANGES),
    Option("models", NAMES),
    Option("agents", NAMES),
    "group",
    "people_table",
    Option("covariates", NAMES),
    Option("columns", NAMED_TEXTS, flag="--column"),
    "hold_out",
)
def run_command(
    world: WorldNames, log: Path, /, *, settings: Settings, output: Output, **options: Any
) -> None:
    worlds = parse_worlds(world)
    output.check_files(OUTPUT_FILES, worlds, log, options.get("people_table"))
    result = tm.fit(worlds, log, seed=output.seed, **options, **settings.parse_keywords(tm.fit))
    output.emit_result(result, also=lambda directory: result.save(directory / FIT_FILE))
