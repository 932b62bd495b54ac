"""One user's Markov decision process, as sparse matrices.

With S states and C state-action pairs, P is the (C, S) matrix of believed probabilities. A terminal
state has no actions, and its value is 0. A *stage* is a step of the horizon; without a horizon
there is one stage.
"""

import numpy as np
from scipy import sparse

from traitmap.solvers.discounting import compute_step_ratios
from traitmap.solvers.policy_evaluation import BellmanSystem
from traitmap.worlds.world import Floats, World


class SparseMDP:
    """The transitions and discounting of `world` at its current traits, without its rewards."""

    def __init__(self, world: World) -> None:
        self.world = world
        values = {name: float(value) for name, value in world.resolve_parameters().items()}
        self.parameter_values = values
        self.discount = values["discount"]
        self.biased = values["present_bias"] != 1 or values["impatience"] != 0
        self.stage_count = world.horizon or 1
        self.transitions = world.build_transition_matrix()
        self.state_action_count, self.state_count = self.transitions.shape
        self.state_indices = world.state_indices
        self.uniform_policy = 1 / np.diff(world.state_action_offsets)[self.state_indices]

    def build_policy_matrix(self, policy: Floats) -> sparse.csr_array:
        """Return the (S, C) matrix that averages over each state's actions under `policy`."""
        columns = np.arange(self.state_action_count, dtype=np.int32)
        entries = policy, columns, self.world.state_action_offsets
        return sparse.csr_array(entries, shape=(self.state_count, self.state_action_count))

    def build_bellman_system(self, policy: Floats) -> BellmanSystem:
        """Return the linear system of the stationary `policy`."""
        return BellmanSystem(self.transitions, self.build_policy_matrix(policy), self.discount)

    def compute_discount_ratios(self, **traits: float) -> Floats:
        """Return weight(d + 1) / weight(d) from d = 0 until constant, with `traits` overridden."""
        max_delay = self.stage_count - 1 if self.parameter_values["impatience"] else 0
        values = {name: np.asarray(x) for name, x in (self.parameter_values | traits).items()}
        return compute_step_ratios(values, max(max_delay, self.biased)).ravel()

    def compute_occupancy(self, policy: Floats) -> Floats:
        """Return an episode's expected visits under a (stages, C) `policy`, as (stages, S).

        Without a horizon, an episode continues after each step with probability `discount`.
        """
        if self.world.horizon is None:
            system = self.build_bellman_system(policy[0])
            return system.solve(self.world.start, transpose=True).clip(0)[None]
        visits, transposed = [self.world.start], self.transitions.T
        for probabilities in policy[:-1]:
            visits.append(transposed @ (visits[-1][self.state_indices] * probabilities))
        return np.array(visits)
