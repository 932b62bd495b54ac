"""`traitmap solve`."""

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Settings, WorldName
from traitmap.cli.output import Output, list_output_files

OUTPUT_FILES = list_output_files(figures=["path", "endings"], tables=["policy", "transitions"])


@define_command("solve")
def run_command(world: WorldName, /, *, settings: Settings, output: Output) -> None:
    """Say what one user will do, and how episodes really end."""
    output.check_files(OUTPUT_FILES, world)
    output.emit_result(tm.solve(world, **settings.parse_keywords()))
