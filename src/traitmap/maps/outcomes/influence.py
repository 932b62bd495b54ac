"""Which traits decide a population's behaviors, and which two make the most faithful map.

Both are measured by solving altered users, so a trait that merely correlates with behavior has no
influence.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from traitmap.planning.policies import create_solver
from traitmap.worlds.world import Floats, Indices, World

_MAX_AXIS_CANDIDATES = 6


class InfluenceProbe:
    """Solves alterations of equally weighted users.

    Attributes:
        behaviors: The name of each behavior ID so far.
        behavior_ids: The behavior of each unaltered user.
    """

    def __init__(self, world: World, users: Mapping[str, Floats]) -> None:
        self._world, self._users, self._solver = world, users, create_solver(world)
        self.behavior_ids = self.classify_users({})
        self.behaviors = self._solver.behaviors

    def classify_users(self, replacements: Mapping[str, Floats | float]) -> Indices:
        """Return the behavior IDs with `replacements` for the users' own values."""
        values = self._world.resolve_parameters(**{**self._users, **replacements})
        return self._solver.classify_paths(self._solver.solve(values).path_ids)

    def find_changed_users(self, name: str, rng: np.random.Generator) -> np.ndarray:
        """Return whether each user's behavior changes with a random other user's `name`."""
        return self.classify_users({name: rng.permutation(self._users[name])}) != self.behavior_ids

    def rank_axes(
        self, ranked_names: Sequence[str], required: Sequence[str], medians: Mapping[str, float]
    ) -> dict[tuple[str, str], float]:
        """Score pairs of axes.

        Args:
            ranked_names: The varying names, most influential first.
            required: The names that every pair must start with.
            medians: The value of each varying name on a map that does not have it as an axis.

        Returns:
            For each pair, best first, the proportion of users whose behavior its map shows.
        """
        candidates = [name for name in ranked_names if name not in required][:_MAX_AXIS_CANDIDATES]
        scores = {}
        for others in combinations(candidates, 2 - len(required)):
            x, y = *required, *others
            fixed = {name: value for name, value in medians.items() if name not in (x, y)}
            scores[x, y] = float((self.classify_users(fixed) == self.behavior_ids).mean())
        return dict(sorted(scores.items(), key=lambda item: -item[1]))
