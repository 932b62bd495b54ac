"""`traitmap trial power`."""

from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import Workers
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_scalar
from traitmap.cli.syntax import NAMES, Syntax

OUTPUT_FILES = list_output_files(figures=["power"], tables=["power"])
# The separator is a colon, since 0,2 could be a decimal comma.
_PROFILE = Syntax(
    lambda texts, flag: [parse_scalar(item) for item in texts[-1].split(":")],
    "Write a number or, if it changes over time, first:last or first:middle:last.",
)


@define_command(
    "trials.power",
    Option("effect", _PROFILE),
    Option("relative_risk", _PROFILE),
    Option("base_rate", _PROFILE),
    "interaction",
    "visits",
    "reported",
    "actions",
    Option("probabilities", NAMES),
    Option("availability", _PROFILE),
    "features",
    "dropout",
    "target",
    "runs",
    "check_runs",
)
def run_command(*, workers: Workers, output: Output, **options: Any) -> None:
    output.check_files(OUTPUT_FILES)
    with workers.start_workers():
        output.emit_result(tm.trials.power(seed=output.seed, **options))
