"""`traitmap compare`."""

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Axes, Settings, WorldName
from traitmap.cli.output import Output, list_output_files

OUTPUT_FILES = list_output_files(figures=["maps"])


@define_command("compare")
def run_command(
    first: WorldName, second: WorldName, /, *, axes: Axes, settings: Settings, output: Output
) -> None:
    output.check_files(OUTPUT_FILES, first, second)
    output.emit_result(tm.compare(axes.load_map(first, settings), axes.load_map(second, settings)))
