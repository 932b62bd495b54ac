"""`traitmap trial recommend`."""

from pathlib import Path
from typing import Any

import traitmap as tm
from traitmap.cli.command import Option, define_command
from traitmap.cli.output import Json, Output
from traitmap.cli.parsing import parse_assignment
from traitmap.cli.syntax import TEXTS


@define_command("trials.Policy.recommend", "step", Option("given", TEXTS))
def run_command(policy: Path, /, *answers: str, json: Json = False, **options: Any) -> None:
    """Say what to offer a new person.

    Args:
        policy: The policy.json that --out wrote.
        answers: The person's raw answers, as name=value.
    """
    answers_by_name = dict(parse_assignment(text, "recommend", "energy=7") for text in answers)
    recommendation = tm.trials.load_policy(policy).recommend(answers_by_name, **options)
    Output(json=json).emit_result(recommendation)
