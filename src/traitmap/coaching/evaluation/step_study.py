"""A simulated study with a decision at each step of one episode.

A user's score is 1 if they reach the target, less the costs. At each step, the expected value of
the next state is added and its realized value subtracted. These terms have a mean of 0 for any
value function, and they remove most of the variance. The coach's expected loss at a step is also
averaged over a group of users, each weighted by the probability that they have the same history.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from traitmap.coaching.evaluation.baselines import FIXED_PREFIX, Offers, Successes
from traitmap.coaching.evaluation.study import EXPLORING_NOTHING, People, Study
from traitmap.coaching.simulation.graph import ProgramGraph
from traitmap.coaching.simulation.program import OfferValues, Program, find_target_state
from traitmap.coaching.simulation.responses import Float32s
from traitmap.worlds.world import Floats, Indices

STATE_POLICY = "state only"

_STATE_POLICY_ITERATIONS = 4
_VISIT_SMOOTHING = 1e-6  # An unvisited state gets the offer that is best for all users.
_TIE_TOLERANCE = 1e-4
_GROUP_SIZE = 128


class StepStudy(Study):
    """A step is a success unless another action makes the target more probable, on average."""

    round_name = "step"
    informed_names = ("oracle", STATE_POLICY)

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        cohort = self._cohort
        graph = ProgramGraph(cohort.world, cohort.menu, cohort.parameter_values)
        world = self._world = graph.pattern
        self._node_states = graph.node_states
        self._target = find_target_state(world, self._coach.to)
        starts = self._rng.choice(len(world.states), self._cohort.size, p=world.start)
        self._states = {name: starts.copy() for name in self._names}
        self._actions, self._is_action = _pad_ranges(world.state_action_offsets)
        self._outcomes, self._is_outcome = _pad_ranges(world.outcome_offsets)
        group_starts = np.arange(self._cohort.size) // _GROUP_SIZE * _GROUP_SIZE
        members = group_starts[:, None] + np.arange(_GROUP_SIZE)
        self._groups = np.minimum(members, self._cohort.size - 1)
        self._group_weights = (members == self._groups).astype(float)
        self._decision_ids: list[str] = []
        self._retention: dict[str, list[float]] = {name: [] for name in self._names}

    def count_episodes(self) -> int:
        """Return the number of episodes per user."""
        return 1

    def summarize_retention(self) -> pd.DataFrame:
        """Return the proportion of users in no terminal state but the target, after each step."""
        self._record_retention()
        step_count = max(counts.sum(axis=1).max() for counts in self._counts.values())
        table = pd.DataFrame(list(self._retention.values()), self._names)
        return table.iloc[:, : step_count + 1].rename_axis(columns="step")

    def _count_contexts(self) -> int:
        return len(self._cohort.world.states)

    def _get_contexts(self, name: str, people: People) -> NDArray[np.intp]:
        return self._node_states[self._states[name][people]].astype(np.intp)

    def _list_active_people(self, name: str) -> People:
        return np.flatnonzero(~self._world.terminal[self._states[name]])

    def _record_retention(self) -> None:
        for name, states in self._states.items():
            is_retained = ~self._world.terminal[states] | (states == self._target)
            self._retention[name].append(float(is_retained.mean()))

    def _start_round(self, *, are_users_new: bool) -> None:
        self._record_retention()
        self._uniforms = self._rng.random((2, self._cohort.size))
        if not are_users_new or not any(len(self._list_active_people(n)) for n in self._names):
            return
        program = self._program = Program(self._cohort, self._target, self._multiples)
        rows, menu = program.rows[:, 0], self._coach.menu
        fixed = [program.solve(rows[[i]], self._costs[[i]]).states for i in range(len(menu))]
        # A strategy's own values are its best control variate. The others use the oracle's.
        self._values = {FIXED_PREFIX + item.name: x for item, x in zip(menu, fixed, strict=True)}
        self._values |= dict.fromkeys(["nothing", EXPLORING_NOTHING], fixed[0])
        self._values["oracle"] = program.solve(rows, self._costs).states
        if not self._round_index:
            self._state_policy = self._optimize_state_policy()
        self._values[STATE_POLICY] = self._state_policy.states

    def _request_offers(self, people: People) -> list[int]:
        coach, states = self._coach, self._states["coach"]
        decisions = [
            coach.recommend(self.person_ids[person], state=self._world.states[states[person]])
            for person in people
        ]
        self._decision_ids = [decision.decision_id for decision in decisions]
        return [coach.options[decision.intervention] for decision in decisions]

    def _select_informed_offers(self, name: str, people: People) -> NDArray[Any]:
        states, stage = self._states[name][people], self._program.get_stage(self._round_index)
        if name == STATE_POLICY:
            return self._state_policy.common_offers[stage, states]
        action_values = self._compute_action_values(self._values[name], states, people)
        values = [
            (self._get_policy(states, people, offer, repetitions) * action_values).sum(axis=1)
            for offer, repetitions in enumerate(self._get_repetitions(name, people).T)
        ]
        return (np.transpose(values) - self._costs).argmax(axis=1)

    def _apply_offers(
        self, name: str, people: People, offers: Offers, repetitions: NDArray[np.intp]
    ) -> tuple[Floats, Successes]:
        world, program, states = self._world, self._program, self._states[name][people]
        values = self._values.get(name, self._values["oracle"])
        policy = self._get_policy(states, people, offers, repetitions)
        expected = np.vecdot(policy, self._compute_action_values(values, states, people))
        slots = _sample_columns(policy, self._uniforms[0, people])
        actions = self._actions[states, slots]
        outcomes = self._outcomes[actions]
        transitions = program.transitions[outcomes, people[:, None]] * self._is_outcome[actions]
        selected = self._outcomes[actions, _sample_columns(transitions, self._uniforms[1, people])]
        next_states = self._states[name][people] = world.next_state[selected]
        if name == "coach":
            current = values[program.get_stage(self._round_index), states, people]
            expected = current + self._average_advantages(
                people, states, offers, repetitions, slots, selected
            )
            reports = zip(self._decision_ids, actions, next_states, strict=True)
            for decision_id, action, state in reports:
                action_name = world.actions[world.action_indices[action]]
                self._coach.record_outcome(
                    decision_id, action=action_name, next_state=world.states[state]
                )
        realized = values[self._get_next_stage(), next_states, people]
        scores = expected.astype(float) - realized + (next_states == self._target)
        return scores, self._find_best_actions(states)[np.arange(len(people)), slots]

    def _average_advantages(
        self,
        people: People,
        states: NDArray[Any],
        offers: Offers,
        repetitions: NDArray[np.intp],
        slots: NDArray[np.intp],
        outcomes: Indices,
    ) -> Floats:
        """Return each offer's expected change in value, and reweight the groups by its outcome."""
        groups, values = self._groups[people], self._values["oracle"]
        users, weights = groups.ravel(), self._group_weights[people]
        weights /= weights.sum(axis=1, keepdims=True)
        states, offers = states.repeat(_GROUP_SIZE), offers.repeat(_GROUP_SIZE)
        repetitions, slots = repetitions.repeat(_GROUP_SIZE), slots.repeat(_GROUP_SIZE)
        policy = self._get_policy(states, users, offers, repetitions)
        advantages = np.vecdot(policy, self._compute_action_values(values, states, users))
        advantages -= values[self._program.get_stage(self._round_index), states, users]
        likelihood = policy[np.arange(len(users)), slots].reshape(groups.shape)
        likelihood *= self._program.transitions[outcomes[:, None], groups]
        self._group_weights[people] = weights * likelihood
        return np.vecdot(weights, advantages.reshape(groups.shape))

    def _get_next_stage(self) -> int:
        return self._program.get_next_stage(self._program.get_stage(self._round_index))

    def _get_policy(
        self,
        states: NDArray[Any],
        people: People,
        offers: Offers | int,
        repetitions: NDArray[np.intp],
    ) -> Float32s:
        """Return the probability of each action, as (people, action slots)."""
        program = self._program
        table, rows = program.policies[program.get_stage(self._round_index)], program.rows
        policy = table[self._actions[states], rows[offers, repetitions][:, None], people[:, None]]
        return policy * self._is_action[states]

    def _compute_action_values(
        self, values: Float32s, states: NDArray[Any], people: People
    ) -> Float32s:
        """Return the expected value of the next state, as (people, action slots)."""
        actions, users = self._actions[states], people[:, None, None]
        outcomes = self._outcomes[actions]
        next_values = values[self._get_next_stage(), self._world.next_state[outcomes], users]
        terms = self._program.transitions[outcomes, users] * next_values
        return (terms * self._is_outcome[actions]).sum(axis=2)

    def _find_best_actions(self, states: NDArray[Any]) -> Successes:
        """Return the actions after which the average unaided user most often reaches the target."""
        distinct, inverse = np.unique(states, return_inverse=True)
        actions = self._actions[distinct]
        outcomes = self._outcomes[actions]
        mean_values = self._values["nothing"][self._get_next_stage()].mean(axis=1)
        terms = self._program.transitions.mean(axis=1) * mean_values[self._world.next_state]
        values = (terms[outcomes] * self._is_outcome[actions]).sum(axis=2)
        values *= self._is_action[distinct]
        return (values >= values.max(axis=1, keepdims=True) - _TIE_TOLERANCE)[inverse]

    def _optimize_state_policy(self) -> OfferValues:
        """Find the best offer per state for the true users, by coordinate ascent."""
        program, world = self._program, self._world
        rows, outcome_count = program.rows[:, 0], len(world.next_state)
        sources = world.state_indices[world.outcome_state_actions]
        entries = np.ones(outcome_count, np.float32), (world.next_state, np.arange(outcome_count))
        arrivals = sparse.csr_array(entries, (len(world.states), outcome_count))
        offers = np.zeros((program.stage_count, len(world.states)), np.int32)
        for _ in range(_STATE_POLICY_ITERATIONS):
            mass = np.outer(world.start, np.ones(program.user_count)).astype(np.float32)
            visits = np.full((program.stage_count, *mass.shape), _VISIT_SMOOTHING, np.float32)
            for step in range(self._round_count):
                stage = program.get_stage(step)
                visits[stage] += mass
                if mass[~world.terminal].sum() < _VISIT_SMOOTHING:
                    break
                policy = program.policies[
                    stage, world.outcome_state_actions, rows[offers[stage]][sources]
                ]
                mass = arrivals @ (mass[sources] * policy * program.transitions)
            values = program.solve(rows, self._costs, visits=visits)
            offers = values.common_offers
        return values


def _pad_ranges(offsets: Indices) -> tuple[Indices, Successes]:
    """Return the ranges between `offsets` as the rows of a matrix, and which cells are in them."""
    lengths = np.diff(offsets)
    is_valid = np.arange(lengths.max()) < lengths[:, None]
    return (offsets[:-1, None] + np.arange(lengths.max())) * is_valid, is_valid


def _sample_columns(probabilities: Float32s, uniforms: Floats) -> NDArray[np.intp]:
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= uniforms[:, None] * cumulative[:, -1:]).sum(axis=1)
