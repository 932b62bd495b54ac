"""`traitmap trial`."""

from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import traitmap as tm
from traitmap.cli.command import define_command
from traitmap.cli.options import Workers
from traitmap.cli.output import Output, list_output_files
from traitmap.cli.parsing import parse_assignment, parse_list, parse_mapping
from traitmap.errors import InputError

POLICY_FILE = "policy.json"
OUTPUT_FILES = list_output_files(
    figures=[
        "gain",
        "policy",
        "effects",
        "relative_risks",
        "moderation",
        "reward_errors",
        "next_states",
        "model",
        "transitions",
        "occupancy",
        "rewards",
    ],
    tables=[
        "gain",
        "policy",
        "features",
        "effects",
        "relative_risks",
        "agreement",
        "actions",
        "scores",
        "memory",
        "moves",
        "variants",
        "variant_courses",
        "rows",
    ],
    others=[POLICY_FILE],
)


@define_command("trial", "as_published")
def run_command(
    study: str = "smoking",
    /,
    *,
    horizon: int | None = None,
    set: tuple[str, ...] = (),
    workers: Workers,
    output: Output,
    **options: Any,
) -> None:
    """Estimate a trial's effects, learn what to offer, and test whether it helps.

    Args:
        study: A study file, or smoking for a simulated study to try.
        horizon: Plan for this many decisions.
        set: Replace one of the study's values, as name=value or name=a,b. Repeatable.
    """
    pairs = (parse_assignment(text, "--set", "discount=0.5") for text in set)
    settings = {name: parse_study_value(name, value) for name, value in pairs}
    if horizon is not None:
        settings["horizon"] = horizon
    output.check_files(OUTPUT_FILES, study, settings.get("log"), settings.get("people"))
    with workers.start_workers():
        result = tm.trial(study, seed=output.seed, **options, **settings)
        output.emit_result(
            result, also=lambda directory: result.policy.save(directory / POLICY_FILE)
        )


def parse_study_value(name: str, text: str) -> Any:
    """Parse `text` by the type of the study's key, so that a comma in a name stays text."""
    if name in ("study", "as_published", "seed"):
        raise InputError(f"--set {name}: {name} is an argument of this command. See --help.")
    field = tm.trials.Study.model_fields.get(name)
    containers = set() if field is None else _list_containers(field.annotation)
    if dict in containers and text.startswith("{"):
        return parse_mapping(text, f"--set {name}")
    return parse_list(text) if containers & {list, tuple} else text


def _list_containers(annotation: Any) -> set[Any]:
    """Return the generic types that `annotation` allows, looking through unions and metadata."""
    origin = get_origin(annotation)
    if origin in (Annotated, Union, UnionType):
        return set().union(*map(_list_containers, get_args(annotation)))
    return {origin}
