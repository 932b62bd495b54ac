"""The discount function, and the schedule of backward induction for each kind of planner."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from traitmap.errors import InputError
from traitmap.solvers.kernels.arrays import Floats, Schedule
from traitmap.solvers.layout import Layout
from traitmap.worlds.world import ParameterValues, World

MAX_DELAY = 2_000_000

_HORIZON_HINT = "Set a horizon, as in `horizon=20`."
# After this many time constants of the discount, the remaining weight is negligible.
_DECAY_TIME_CONSTANTS = 30


def discount_weight(
    delay: ArrayLike,
    *,
    discount: ArrayLike = 1.0,
    present_bias: ArrayLike = 1.0,
    impatience: ArrayLike = 0.0,
    curvature: ArrayLike = 1.0,
) -> Floats:
    """Return the weight of a delayed reward: β γ^d / (1 + (k d)^s), or 1 for d = 0.

    Args:
        delay: The number of steps until the reward, d.
        discount: The exponential discount factor, γ.
        present_bias: The factor on all delayed rewards, β.
        impatience: The hyperbolic discount rate, k.
        curvature: The exponent of the hyperbola, s.

    Returns:
        The weights, in the broadcast shape of the arguments.
    """
    delay = np.asarray(delay, float)
    with np.errstate(over="ignore"):
        hyperbola = 1 + np.multiply(impatience, delay) ** curvature
    return np.where(delay > 0, present_bias * np.power(discount, delay) / hyperbola, 1.0)


def compute_step_ratios(parameter_values: ParameterValues, max_delay: int) -> Any:
    """Return weight(d + 1) / weight(d) for d from 0 to `max_delay`, as (delays, users)."""
    if max_delay == 0:
        return np.atleast_2d(parameter_values["discount"])
    if max_delay == 1 and not _differs_from(parameter_values["impatience"], 0):
        discount = parameter_values["discount"]
        rows = np.broadcast_arrays(parameter_values["present_bias"] * discount, discount)
        return np.array(rows).reshape(2, -1)
    delays = np.arange(max_delay + 2)[:, None]
    shape = {name: parameter_values[name] for name in ("impatience", "curvature")}
    # Only the hyperbola is divided, since γ^d underflows and β may be 0.
    weights = np.maximum(discount_weight(delays, **shape), np.finfo(float).tiny)
    bias = np.where(delays[:-1] == 0, parameter_values["present_bias"], 1)
    return bias * parameter_values["discount"] * weights[1:] / weights[:-1]


def select_schedule(
    world: World, layout: Layout, parameter_values: ParameterValues, steps: int | None
) -> Schedule:
    """Return the smallest schedule that is valid for all users in `parameter_values`.

    Args:
        world: The world, which gives the horizon and the kind of planner.
        layout: The layout of `world`.
        parameter_values: Each trait's value, as a scalar or per user.
        steps: The number of steps for which the policy is needed, or None for all.

    Raises:
        InputError: If these users need a horizon and `world` has none.
    """
    hyperbolic = _differs_from(parameter_values["impatience"], 0)
    biased = hyperbolic or _differs_from(parameter_values["present_bias"], 1)
    agent = world.agent if biased else "naive"

    def create_finite_schedule(step_count: int, stage_count: int) -> Schedule:
        max_delay = step_count - 1 if hyperbolic else int(biased)
        kind = agent == "committed", agent == "sophisticated"
        return Schedule(
            False, step_count, stage_count, max_delay, *kind, time_indexed=world.horizon is not None
        )

    if world.horizon is not None:
        return create_finite_schedule(world.horizon, world.horizon)
    discount = compute_max_discount(parameter_values)
    if discount == 1:
        raise InputError(
            "A discount of 1 needs a horizon. Set `horizon=20`, for example, or use 0.9999."
        )
    # Without a horizon, a naive agent acts at every step as a committed one does at the first.
    if (hyperbolic or agent == "sophisticated") and (max_length := layout.max_episode_length):
        if agent == "committed":
            return create_finite_schedule(max_length, max_length)
        by_height = layout.state_count > 0
        return create_finite_schedule(max_length, 1)._replace(
            committed=agent == "naive", by_height=by_height
        )
    if agent == "sophisticated":
        raise InputError(
            f"{world.name} can return to a state, and without a horizon a sophisticated agent "
            f"may have several equilibrium policies or none. {_HORIZON_HINT}"
        )
    stage_count = 1 if agent == "naive" else 2
    if not hyperbolic:
        step_count = stage_count if biased else 0
        return Schedule(True, step_count, stage_count, int(biased), True, False, time_indexed=False)
    if agent == "committed":
        if steps is None:
            raise InputError(
                f"A committed hyperbolic agent's policy changes at every step. {_HORIZON_HINT}"
            )
        stage_count = max(steps, len(world.states))
    max_distance = max(layout.depth, layout.compute_eccentricity(world.start_state))
    step_count = stage_count + math.ceil((max_distance + _DECAY_TIME_CONSTANTS) / (1 - discount))
    if step_count > MAX_DELAY:
        raise InputError(
            f"Hyperbolic discounting at a discount of {discount:.10g} looks {step_count:,} steps "
            f"ahead, over the limit of {MAX_DELAY:,}. {_HORIZON_HINT}"
        )
    return Schedule(True, step_count, stage_count, step_count - 1, True, False, time_indexed=False)


def compute_max_discount(parameter_values: ParameterValues) -> float:
    """Return the largest discount of any user, or 0 if there is no user."""
    discount = parameter_values["discount"]
    return float(discount.max(initial=0) if discount.ndim else discount)


def _differs_from(value: Floats, default: float) -> bool:
    return bool((value != default).any()) if value.ndim else float(value) != default
