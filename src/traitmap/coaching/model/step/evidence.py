"""Turn a person's decisions into the arrays that the step model's kernels read."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from traitmap.coaching import constants
from traitmap.coaching.model.names import NameResolver
from traitmap.coaching.records import STEP_KEY, Context, Decision, Features, Outcome, OutcomeReport
from traitmap.coaching.simulation.behaviors import index_state_actions
from traitmap.coaching.simulation.program import Program, count_min_steps
from traitmap.errors import InputError, format_unknown_name
from traitmap.planning.propagation.chain import NO_ACTION
from traitmap.worlds import World
from traitmap.worlds.world import Indices

_NO_CONTEXT = Context()


class Evidence(NamedTuple):
    """What a person's decisions say.

    Attributes:
        steps: The recent choices, with the columns that `kernels` names.
        repetitions: The number of deliveries of each intervention, up to `MAX_REPETITIONS`.
        covariates: The latest value of each covariate.
        actions_by_step: The indices of the latest episode's known actions.
    """

    steps: Indices
    repetitions: list[int]
    covariates: Features
    actions_by_step: dict[int, int]


class _Choice(NamedTuple):
    """A state-action of the world."""

    state: int
    action: int
    rank: int  # Its position among the state's actions.
    successors: frozenset[int]


class StepEncoder:
    """Validates the states and actions of `world`, and indexes them as `program` does."""

    def __init__(self, world: World, interventions: Sequence[str], program: Program) -> None:
        self._world, self._program = world, program
        self._node_offsets = program.world.state_action_offsets.tolist()
        self._offers = {name: index for index, name in enumerate(interventions)}
        self._names, self._min_steps = NameResolver(world), count_min_steps(world).tolist()
        self._successors = [
            frozenset(states.tolist())
            for states in np.split(world.next_state, world.outcome_offsets[1:-1])
        ]
        ranks = np.arange(len(self._successors)) - world.state_action_offsets[world.state_indices]
        columns = world.state_indices.tolist(), world.action_indices.tolist(), ranks.tolist()
        choices = map(_Choice, *columns, self._successors)
        self._choices = dict(zip(index_state_actions(world), choices, strict=True))

    def get_state_index(self, state: str) -> int:
        """Return the index of a state in any accepted spelling, or raise InputError."""
        if (index := self._names.find_state(state)) < 0:
            raise InputError(format_unknown_name("state", state, self._world.states))
        return index

    def validate_state(self, state: str | None) -> str:
        """Return the canonical name of a state in which the person has a choice."""
        world = self._world
        if state is None:
            raise InputError(
                "A decision at a step needs the person's `state`, such as "
                f"{world.states[world.start_state]!r}."
            )
        if world.terminal[index := self.get_state_index(state)]:
            raise InputError(
                f"The state {state!r} is terminal, so there is nothing to decide. Report it as "
                "`next_state` in the outcome of the last decision."
            )
        return world.states[index]

    def build_outcome(self, state: str, report: OutcomeReport) -> Outcome:
        """Return the outcome of a decision in `state`. An unavailable action is no evidence."""
        if report.behavior is not None or report.steps or report.outcomes:
            raise InputError(
                "The outcome of a step is its `action` and optionally its `next_state`, not "
                "`behavior`, `steps` or `outcomes`."
            )
        next_state = None if report.next_state is None else self.get_state_index(report.next_state)
        if report.action is None:
            return Outcome(report)
        if (action := self._names.find_action(report.action)) is None:
            raise InputError(format_unknown_name("action", report.action, self._world.actions))
        if (choice := self._choices.get((state, action))) is None:
            return Outcome(report, is_explained=False)
        is_feasible = next_state is None or next_state in choice.successors
        return Outcome(report, steps=((state, action),), is_explained=is_feasible)

    def count_steps(self, decisions: Sequence[Decision], state: str) -> int:
        """Return the number of steps that precede `state` in its episode.

        An app need not request a decision at every step, so this is at least the state's distance
        from the start.
        """
        step = self._count_steps_after(decisions[-1], state) if decisions else 0
        return max(step, self._min_steps[self.get_state_index(state)])

    def _count_steps_after(self, last: Decision, state: str) -> int:
        world, index = self._world, self.get_state_index(state)
        step, has_moved = int(last.recommendation.details[STEP_KEY]), state != last.context.state
        if last.outcome is None or not last.outcome.steps:
            # A repeated request for the same state is the same step.
            last_index = self.get_state_index(str(last.context.state))
            first, stop = world.state_action_offsets[last_index : last_index + 2]
            is_reachable = any(index in states for states in self._successors[first:stop])
            step += has_moved
            has_restarted = bool(has_moved and world.start[index] and not is_reachable)
        else:
            successors = self._choices[last.outcome.steps[0]].successors
            reported = last.outcome.report.next_state
            has_ended = reported is not None and world.terminal[self.get_state_index(reported)]
            step += 1
            has_restarted = bool(has_ended or (world.start[index] and index not in successors))
        return 0 if has_restarted or step == world.horizon else step

    def encode_decisions(
        self, decisions: Sequence[Decision], current: Context = _NO_CONTEXT
    ) -> Evidence:
        """Return the evidence in `decisions`, and in the `current` context that follows them.

        An undelivered offer counts as no intervention.
        """
        counts, rows = [0] * len(self._offers), []
        covariates: Features = {}
        actions_by_step: dict[int, int] = {}
        first_recent, last_step = len(decisions) - constants.STEP_WINDOW, 0
        for index, decision in enumerate(decisions):
            outcome, recommendation = decision.outcome, decision.recommendation
            offer = self._offers[recommendation.intervention] if decision.is_delivered else 0
            if (step := int(recommendation.details[STEP_KEY])) < last_step:
                actions_by_step.clear()  # A new episode has begun.
            last_step = step
            if outcome and outcome.steps:
                choice = self._choices[outcome.steps[0]]
                actions_by_step[step] = choice.action
                if index >= first_recent:
                    following = (
                        decisions[index + 1].context if index + 1 < len(decisions) else current
                    )
                    next_state = outcome.report.next_state or following.state
                    previous_action = actions_by_step.get(step - 1, NO_ACTION)
                    action, successor = self._locate_choice(choice, previous_action, next_state)
                    stage = self._program.get_stage(step)
                    rows.append((stage, action, offer, counts[offer], successor))
            counts[offer] += offer > 0 and counts[offer] < constants.MAX_REPETITIONS
            covariates |= decision.context.features
        covariates |= current.features
        return Evidence(
            np.array(rows, np.int32).reshape(-1, 5), counts, covariates, actions_by_step
        )

    def _locate_choice(
        self, choice: _Choice, previous_action: int, next_state: str | None
    ) -> tuple[int, int]:
        """Return the program's state-action, and its next node or -1 if that is unknown."""
        graph = self._program.graph
        state_action = (
            self._node_offsets[graph.find_node(choice.state, previous_action)] + choice.rank
        )
        successor = -1 if next_state is None else self.get_state_index(next_state)
        if successor not in choice.successors:
            return state_action, -1
        return state_action, graph.find_node(successor, choice.action)
