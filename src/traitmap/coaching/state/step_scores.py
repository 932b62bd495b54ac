"""Score a step at once, as a surrogate for the ending.

The ending itself is known early only for those who drop out, so a running program's log would
lack it for exactly the people who stay.
"""

import math
from collections.abc import Sequence

import numpy as np

from traitmap.coaching.menu import Menu
from traitmap.coaching.records import STEP_KEY, Decision
from traitmap.coaching.simulation.behaviors import index_state_actions
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.coaching.simulation.program import Program, find_target_state
from traitmap.planning import Population
from traitmap.worlds import World

_USER_COUNT = 128


def score_steps(
    decisions: Sequence[Decision], world: World, target: str, menu: Menu, prior: Population
) -> list[float]:
    """Return each decision's score, or NaN if its action is unknown.

    The score is the probability that a random person from `prior` reaches `target` unaided after
    taking that action in that state, less the cost of a delivered offer.
    """
    cohort = Cohort(world, menu[:1], prior.sample(_USER_COUNT, seed=0, stratify=True))
    program = Program(cohort, find_target_state(world, target), np.ones(1))
    outcome_values = np.array(
        [
            (values[program.world.next_state] * program.transitions).mean(axis=1)
            for values in program.solve([0], [0]).states
        ],
        float,
    )
    offsets = program.world.outcome_offsets[:-1]
    action_values = np.add.reduceat(outcome_values, offsets, axis=1).clip(0, 1)
    indices, costs = index_state_actions(world), {item.name: item.cost for item in menu}

    def score_step(decision: Decision) -> float:
        if not (decision.outcome and decision.outcome.steps):
            return math.nan
        offer = decision.recommendation
        stage = program.get_next_stage(program.get_stage(int(offer.details[STEP_KEY])))
        value = round(action_values[stage, indices[decision.outcome.steps[0]]], 6)
        return value - costs[offer.intervention] * decision.is_delivered

    return [score_step(decision) for decision in decisions]
