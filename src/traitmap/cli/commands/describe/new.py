"""`traitmap new`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import define_command


@define_command("worlds.write_starter", "grid", "program", "force")
def run_command(path: Path = Path("world.toml"), /, **options: Any) -> None:
    path = tm.worlds.write_starter(path, **options)
    print(f"Wrote {path}. Edit it, and then run: traitmap map {path} --out report")
