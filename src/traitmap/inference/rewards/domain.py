"""A world without its rewards, which Kim et al. (2021) call a domain."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import dijkstra

from traitmap.errors import InputError
from traitmap.parameters import PLANNER_KINDS
from traitmap.solvers.differentiable.policies import Policy, create_policy
from traitmap.solvers.sparse_mdp import SparseMDP
from traitmap.worlds.world import World


class Domain(SparseMDP):
    """A decision process in which rewards affect behavior, with its reachable states.

    Args:
        world: The world, at one user's traits.
        entries: The stages and states at which episodes begin, besides the world's start states.

    Raises:
        InputError: If behavior in `world` is not that of a softmax planner with finite values.
    """

    def __init__(self, world: World, entries: tuple[NDArray, NDArray] | None = None) -> None:
        if world.terminal.all():
            raise InputError(f"{world.name} has no actions, so behavior says nothing of rewards.")
        super().__init__(world)
        self.entries = entries
        # Only rationality times reward affects behavior, so an infinite one is replaced by 1.
        self.rationality = float(np.nan_to_num(self.parameter_values["rationality"], posinf=1))
        if not self.rationality:
            raise InputError("At rationality 0 rewards do not affect behavior. Set it above 0.")
        if world.agent not in PLANNER_KINDS:
            raise InputError(
                f"Reward inference assumes a planner, not {world.agent_name!r}. "
                'Set `agent="naive"`.'
            )
        traits = world.select_traits(self.parameter_values)
        if traits.get("lapse"):
            raise InputError("Reward inference does not model lapses. Set `lapse=0`.")
        if traits.get("perseveration"):
            raise InputError(
                "Reward inference does not model perseveration. Set `perseveration=0`."
            )
        if world.horizon is None and self.biased:
            raise InputError("A biased user's rewards need a horizon. Give one: `horizon=20`.")
        if world.horizon is None and self.discount == 1:
            raise InputError(
                "A discount of 1 needs a horizon. Lower it, or give one: `horizon=20`."
            )

    @cached_property
    def graph(self) -> sparse.csr_array:
        """The adjacency matrix of the states. A terminal state has a self-loop."""
        absorbing = sparse.diags_array(self.world.terminal.astype(float))
        policy_matrix = self.build_policy_matrix(self.uniform_policy)
        return sparse.csr_array(policy_matrix @ self.transitions + absorbing)

    @cached_property
    def reachable(self) -> NDArray[np.bool_]:
        """Whether some policy reaches each state at each stage, as (stages, states)."""
        reachable = np.zeros((self.stage_count, self.state_count), bool)
        reachable[0] = self.world.start > 0
        if self.entries is not None:
            reachable[self.entries] = True
        if self.world.horizon is None:
            starts = np.flatnonzero(reachable[0])
            return np.isfinite(dijkstra(self.graph, indices=starts, min_only=True))[None]
        transposed = self.graph.T
        for stage in range(1, self.stage_count):
            reachable[stage] |= transposed @ reachable[stage - 1] > 0
        return reachable

    def solve_policy(self) -> Policy:
        """Return the softmax policy for the rewards of `world`."""
        policy = create_policy(self)
        policy.solve(self.world.compute_expected_rewards() * self.rationality)
        return policy


def validate_same_state_actions(first: World, second: World) -> None:
    """Raise InputError unless two worlds have the same state-action pairs, in the same order."""
    same = (first.states, first.actions) == (second.states, second.actions) and all(
        np.array_equal(getattr(first, name), getattr(second, name))
        for name in ("state_action_offsets", "action_indices")
    )
    if not same:
        raise InputError(
            f"{first.name} and {second.name} cannot share a reward. Give them the same states and "
            "actions, in the same order."
        )
