"""`traitmap surrogate evaluate`."""

from typing import Annotated, Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import SIMULATOR_NAME, PopulationSource, Settings, Workers, load_simulator
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_scalar, split_items
from traitmap.cli.syntax import NAMES, TEXTS, Syntax

_COUNTS = Syntax(lambda texts, flag: list(map(parse_scalar, split_items(texts))), NAMES.usage)
OUTPUT_FILES = list_output_files(figures=["scores"], tables=["overall", "scores"])


@define_command(
    "surrogates.evaluate",
    Option("models", TEXTS, flag="--model"),
    "users",
    "episodes",
    Option("earlier", _COUNTS),
    "oracle",
    "device",
)
def run_command(
    simulator: Annotated[str, SIMULATOR_NAME],
    *,
    source: PopulationSource,
    settings: Settings,
    workers: Workers,
    output: Output,
    **options: Any,
) -> None:
    output.check_files(OUTPUT_FILES, simulator, options.get("models"), source.population)
    with workers.start_workers():
        loaded = load_simulator(simulator, source, settings)
        evaluation = tm.surrogates.evaluate(loaded, seed=output.seed, **options)
    output.emit_result(evaluation)
