"""`traitmap worlds`."""

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Settings
from traitmap.cli.output import Output, list_output_files

CATALOG_FILES = list_output_files()
OUTPUT_FILES = list_output_files(figures=["world"], tables=["transitions"])


@define_command("load_world")
def run_command(world: str | None = None, /, *, settings: Settings, output: Output) -> None:
    """List the built-in worlds, or check and describe one.

    Args:
        world: One world to describe: a name or a file.
    """
    if world is None:
        output.check_files(CATALOG_FILES)
        output.emit_result(tm.worlds.list_worlds())
    else:
        output.check_files(OUTPUT_FILES, world)
        output.emit_result(tm.load_world(world, **settings.parse_keywords()))
