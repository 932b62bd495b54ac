"""`traitmap surrogate train`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.options import SIMULATOR_NAME, PopulationSource, Settings, Workers, load_simulator
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.syntax import NAMES
from traitmap.errors import InputError
from traitmap.storage import check_not_input

MODEL_FILE = "model.safetensors"
OUTPUT_FILES = list_output_files(figures=["training"], tables=["checks"])


@define_command(
    "surrogates.train",
    "log",
    Option("features", NAMES),
    Option("lagged", NAMES),
    "hold_out",
    "model",
    "users",
    "episodes",
    "updates",
    "batch_size",
    "width",
    "layers",
    "window",
    "device",
)
def run_command(
    simulator: Annotated[str | None, SIMULATOR_NAME] = None,
    *,
    save: Path | None = None,
    source: PopulationSource,
    settings: Settings,
    workers: Workers,
    output: Output,
    **options: Any,
) -> None:
    """Train a model on a simulator, a behavior log, or both; a rerun resumes.

    Args:
        save: The model's file. The default is model.safetensors, here or under --out.
    """
    from traitmap.checkpoints import remove_checkpoints

    model_path = save or Path(output.out or "", MODEL_FILE)
    is_in_report = save is None and output.out is not None
    names = [*OUTPUT_FILES, MODEL_FILE] if is_in_report else OUTPUT_FILES
    output.check_files(names, simulator, options.get("log"), source.population)
    _check_model_path(model_path, may_replace=bool(save or output.out or output.force))
    checkpoint = model_path.with_name(f"{model_path.name}.unfinished")
    with workers.start_workers():
        loaded = load_simulator(simulator, source, settings)
        model = tm.surrogates.train(loaded, seed=output.seed, checkpoint=checkpoint, **options)
    if is_in_report:
        output.emit_result(model, also=lambda directory: model.save(directory / MODEL_FILE))
    else:
        model.save(model_path)
        output.emit_result(model)
    remove_checkpoints(checkpoint)
    print(f"Wrote {model_path}", file=sys.stderr)


def _check_model_path(path: Path, *, may_replace: bool) -> None:
    check_not_input(None, path)
    if path.is_dir():
        raise InputError(f"{path} is a directory. Name the model's file with --save.")
    if path.exists() and not may_replace:
        raise InputError(
            f"{path} exists. Name another file with --save, or overwrite with --force."
        )
