"""`traitmap surrogate assist`."""

from typing import Any

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Workers
from traitmap.cli.output import Output, list_output_files

OUTPUT_FILES = list_output_files(figures=["savings"], tables=["assistants"])


@define_command("surrogates.compare_assistants", "model", "searches")
def run_command(*, workers: Workers, output: Output, **options: Any) -> None:
    output.check_files(OUTPUT_FILES, options.get("model"))
    with workers.start_workers():
        comparison = tm.surrogates.compare_assistants(seed=output.seed, **options)
    output.emit_result(comparison)
