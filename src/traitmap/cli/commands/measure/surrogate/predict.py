"""`traitmap surrogate predict`."""

from pathlib import Path

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.output import Output, list_output_files

OUTPUT_FILES = list_output_files(figures=["calibration"], tables=["steps"])


@define_command("surrogates.predict")
def run_command(model: str, log: Path, *, output: Output) -> None:
    output.check_files(OUTPUT_FILES, model, log)
    output.emit_result(tm.surrogates.predict(model, log, seed=output.seed))
