"""`traitmap predict`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.syntax import NAMED_TEXTS

OUTPUT_FILES = list_output_files(
    figures=["endings", "calibration"], tables=["predictions", "backtest", "calibration"]
)


@define_command(
    "Fit.predict_outcomes",
    "people_table",
    "steps",
    "backtest",
    Option("columns", NAMED_TEXTS, flag="--column"),
)
def run_command(fit: Path, log: Path, /, *, output: Output, **options: Any) -> None:
    """Predict people's traits, next action and endings from a saved fit.

    Args:
        fit: The file fit.nc that `traitmap fit --out` wrote.
    """
    output.check_files(OUTPUT_FILES, fit, log, options.get("people_table"))
    output.emit_result(tm.Fit.load(fit).predict_outcomes(log, seed=output.seed, **options))
