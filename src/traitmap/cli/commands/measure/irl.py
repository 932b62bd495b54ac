"""`traitmap irl`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import Settings, WorldNames
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_worlds
from traitmap.cli.syntax import NAMED_TEXTS, NAMES, Syntax

WORLD_FILE = "world.nc"
OUTPUT_FILES = list_output_files(
    figures=["rewards", "visits", "map", "change_1", "change_2"],
    tables=["rewards", "visits", "invisible", "models", "baselines"],
    others=[WORLD_FILE],
)

_TRAITS = Syntax(lambda texts, flag: " ".join(texts).replace(",", " ").split(), NAMES.usage)


@define_command(
    "irl",
    "method",
    "rewards",
    Option("traits", _TRAITS),
    "weight",
    Option("columns", NAMED_TEXTS, flag="--column"),
    "hold_out",
    "prior_scale",
)
def run_command(
    world: WorldNames, log: Path, /, *, settings: Settings, output: Output, **options: Any
) -> None:
    worlds = parse_worlds(world)
    output.check_files(OUTPUT_FILES, worlds, log, options.get("rewards"))
    result = tm.irl(worlds, log, seed=output.seed, **options, **settings.parse_keywords(tm.irl))

    def save_worlds(directory: Path) -> None:
        # The files are numbered, since a world's name need not be a valid file name.
        for number, name in enumerate(result.worlds, 1):
            result.save(directory / (f"world_{number}.nc" if number > 1 else WORLD_FILE), name)

    output.emit_result(result, also=save_worlds)
