"""`traitmap export-decisions`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.output import Json, Output


@define_command("coaching.export_decisions", "out", "database", "force")
def run_command(deployment: Path, /, *, json: Json = False, **options: Any) -> None:
    Output(json=json).emit_result(tm.coaching.export_decisions(deployment, **options))
