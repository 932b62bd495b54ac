"""Epsilon-greedy selection among the allowed interventions, and its explanation."""

from collections.abc import Sequence

import numpy as np

from traitmap.coaching.menu import Menu
from traitmap.coaching.records import Recommendation
from traitmap.worlds.world import Floats

_SCORE_SCALE = 1e5  # Scores that agree to five decimals are tied, and the first on the menu wins.


def find_best(scores: Floats, allowed: Sequence[int]) -> int:
    """Return the index in `allowed` with the highest score."""
    rounded = np.rint(scores * _SCORE_SCALE).tolist()
    return max(allowed, key=rounded.__getitem__)


def select_intervention(
    menu: Menu,
    allowed: Sequence[int],
    best: int,
    *,
    exploration_rate: float,
    draw: float,
    target: str,
    forecasts: Floats,
    cause: str | None = None,
    details: dict[str, float] | None = None,
) -> Recommendation:
    """Select `best` or, with the probability `exploration_rate`, any of `allowed`.

    Args:
        menu: The interventions.
        allowed: The indices that may be selected.
        best: The index with the highest value.
        exploration_rate: The probability of a uniform selection.
        draw: A uniform draw from [0, 1).
        target: The target's name.
        forecasts: The probability of the target with each intervention.
        cause: Why `best` is best, unless it is by its forecast and cost.
        details: `Recommendation.details`.
    """
    rate, selected = exploration_rate, best
    if draw < rate:
        selected = allowed[int(draw / rate * len(allowed))]
    probabilities = [0.0] * len(menu)
    for index in allowed:
        probabilities[index] = rate / len(allowed)
    probabilities[best] += 1 - rate
    unaided, aided = (min(max(forecasts.item(index), 0.0), 1.0) for index in (0, selected))
    item = menu[selected]
    forecast = f"The probability of {target} is {unaided:.0%} unaided"
    if selected:
        forecast += f" and {aided:.0%} with {item.name}, which costs {item.cost:g}"
    if selected != best:
        cause = (
            "This was selected at random, for evaluation. The coach would otherwise have offered "
            f"{menu[best].name}"
        )
    elif cause is None:
        cause = "No option gains more" if selected else "No intervention is worth its cost"
    return Recommendation(
        intervention=item.name,
        reason=f"{forecast}. {cause}.",
        probability=probabilities[selected],
        chance=aided,
        unaided_chance=round(unaided, 6),
        probabilities=tuple(probabilities),
        details=details or {},
    )
