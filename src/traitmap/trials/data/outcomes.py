"""Parse outcomes, and infer the type and range that a study leaves unsaid."""

import numpy as np

from traitmap.tables import Table
from traitmap.trials.arrays import Floats
from traitmap.trials.study import Outcome, Study


def parse_outcome(outcome: Outcome, table: Table, column: str) -> Floats:
    """Return a column's values, and raise `InputError` at one that `outcome` rules out."""
    values = table.flags(column) if outcome.type == "binary" else table.numbers(column)
    if outcome.type == "count":
        table.refuse(values < 0, column, "is negative. Blank it, or change `type` in the study.")
    if outcome.range:
        low, high = outcome.range
        problem = (
            f"is outside the range {low:g} to {high:g}. Blank it, or widen `range` in the study."
        )
        table.refuse((values < low) | (values > high), column, problem)
    return values


def resolve_outcomes(study: Study, values: Floats) -> tuple[Study, list[str]]:
    """Return `study` with every outcome's type and range, and notes on the ranges inferred."""
    outcomes, notes = {}, []
    for (name, outcome), row in zip(study.outcomes.items(), values, strict=True):
        observed = row[~np.isnan(row)]
        outcome_type = _infer_type(outcome, observed) if outcome.type == "auto" else outcome.type
        bounds = outcome.range or (0.0, 1.0)
        if not outcome.range and outcome_type != "binary" and len(observed):
            low, high = float(observed.min()), float(observed.max())
            bounds = (low, high if high > low else low + 1)
            if outcome.weight:
                notes.append(
                    f"{name} has no range, so the reward scales its observed {low:g} to {high:g}. "
                    "The effects do not depend on that."
                )
        outcomes[name] = outcome.model_copy(update={"type": outcome_type, "range": bounds})
    return study.model_copy(update={"outcomes": outcomes}), notes


def _infer_type(outcome: Outcome, observed: Floats) -> str:
    """Return the type. Integers with a declared range are taken for a rating, not a count."""
    if outcome.range not in (None, (0, 1)) or not ((observed >= 0) & (observed % 1 == 0)).all():
        return "continuous"
    return "binary" if (observed <= 1).all() else "count"
