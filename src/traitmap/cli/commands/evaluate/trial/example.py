"""`traitmap trial example`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import define_command


@define_command("trials.write_example", "force")
def run_command(folder: Path, /, **options: Any) -> None:
    print(f"Wrote {tm.trials.write_example(folder, **options)}")
