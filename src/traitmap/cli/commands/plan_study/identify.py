"""`traitmap identify`."""

from collections.abc import Sequence
from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import Settings, WorldName
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_settings
from traitmap.cli.syntax import Syntax

OUTPUT_FILES = list_output_files(tables=["graph"])


def _parse_experts(texts: Sequence[str], flag: str) -> list[Any]:
    return [parse_settings(text.split(","), flag) if "=" in text else text for text in texts]


_EXPERTS = Syntax(_parse_experts, "Write a world, or name=value,... Repeatable.")


@define_command("identify", "rewards", Option("experts", _EXPERTS, flag="--expert"), "episodes")
def run_command(world: WorldName, /, *, settings: Settings, output: Output, **options: Any) -> None:
    output.check_files(OUTPUT_FILES, world, options)
    options |= settings.parse_keywords(tm.identify)
    output.emit_result(tm.identify(world, diagnostics=True, **options))
