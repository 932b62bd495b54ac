"""`traitmap sweep`."""

import os
from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import Axes, Settings, Workers, WorldName
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.syntax import RANGES_OR_LISTS

OUTPUT_FILES = list_output_files(figures=["sweep"], tables=["maps", "changes"])


@define_command("sweep", Option("vary", RANGES_OR_LISTS), "maps")
def run_command(
    world: WorldName,
    /,
    *,
    axes: Axes,
    settings: Settings,
    workers: Workers,
    output: Output,
    **options: Any,
) -> None:
    output.check_files(OUTPUT_FILES, world)
    directory = output.out or (Path() if os.access(".", os.W_OK) else None)
    checkpoint = directory and directory / "sweep.unfinished"
    with workers.start_workers():
        result = tm.sweep(
            axes.load_map_with_user(world, settings), checkpoint=checkpoint, **options
        )
    output.emit_result(result)
