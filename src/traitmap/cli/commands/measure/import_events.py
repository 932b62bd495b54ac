"""`traitmap import-events`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.output import Output, list_output_files
from traitmap.storage import check_output_file

OUTPUT_FILES = list_output_files(figures=["actions"], tables=["event_types", "variables", "log"])


@define_command("import_events")
def run_command(
    mapping: Path,
    /,
    *,
    log: Annotated[
        Path | None, Parameter(help="The CSV or Parquet file to write. --out writes log.csv too.")
    ] = None,
    events: Path | None = None,
    output: Output,
) -> None:
    output.check_files(OUTPUT_FILES, mapping, events)
    if log is not None:
        check_output_file(log, force=output.force)
    result = tm.import_events(mapping, events=events)
    if log is not None:
        result.write_log(log, force=output.force)
        print(f"Wrote {log}", file=sys.stderr)
    output.emit_result(result)
    if log is None and output.out is None:
        print("To keep the log, add --log FILE.csv or --out DIRECTORY.", file=sys.stderr)
