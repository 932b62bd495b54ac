"""`traitmap serve`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import define_command


@define_command("server.serve", "database", "host", "port")
def run_command(deployment: Path, /, **options: Any) -> None:
    tm.server.serve(deployment, **options)
