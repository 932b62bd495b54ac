"""`traitmap atlas`."""

from typing import Any

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Axes, Settings
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_scalar

OUTPUT_FILES = list_output_files(figures=["atomic_worlds"])


@define_command("atlas")
def run_command(*given: str, axes: Axes, settings: Settings, output: Output) -> None:
    output.check_files(OUTPUT_FILES, given)
    items = " ".join(given).strip("[]").replace(",", " ").split()
    counts: list[Any] = [parse_scalar(item) for item in items]
    is_world = len(given) == 1 and any(isinstance(count, str) for count in counts)
    output.emit_result(tm.atlas(axes.load_map(given[0], settings) if is_world else counts))
