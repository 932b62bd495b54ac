"""`traitmap studio`."""

from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command


@define_command("server.run_studio", "port", Option("open_browser", flag="--browser"))
def run_command(world: str | None = None, /, **options: Any) -> None:
    tm.server.run_studio(world, **options)
