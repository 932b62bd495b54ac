"""`traitmap money`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.commands.measure.fit import FIT_FILE, OUTPUT_FILES
from traitmap.cli.options import Settings
from traitmap.cli.output import Output
from traitmap.cli.syntax import NAMED_TEXTS, NAMES


@define_command(
    "fit_money",
    Option("columns", NAMED_TEXTS, flag="--column"),
    "time_unit",
    Option("models", NAMES),
    Option("rules", NAMES),
    "group",
    "people_table",
    Option("covariates", NAMES),
    "hold_out",
)
def run_command(
    source: Path,
    /,
    *,
    set: Annotated[
        tuple[str, ...],
        Parameter(help="Set a trait instead of fitting it, as in lapse=0. Repeatable."),
    ] = (),
    output: Output,
    **options: Any,
) -> None:
    output.check_files(OUTPUT_FILES, source, options.get("people_table"))
    options |= Settings(set=set).parse_keywords(tm.fit_money)
    result = tm.fit_money(source, seed=output.seed, **options)
    output.emit_result(result, also=lambda directory: result.save(directory / FIT_FILE))
