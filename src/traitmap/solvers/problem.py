"""What the kernels need of one world, whoever its users are."""

from functools import partial

from traitmap.solvers.kernels.arrays import Terms
from traitmap.solvers.layout import cache_by_identity, get_layout
from traitmap.solvers.terms import build_terms
from traitmap.worlds.world import ParameterValues, World


class Problem:
    """A world in the order of its `Layout`. It holds no reference to the world.

    Attributes:
        layout: The layout.
        starts: The start states and their probabilities, largest first.
        max_path_length: The largest number of steps in an intended path.
    """

    def __init__(self, world: World) -> None:
        self.layout = layout = get_layout(world)
        states = world.start.nonzero()[0]
        states = states[(-world.start[states]).argsort(kind="stable")]
        self.starts = layout.graph.state_index[states], world.start[states]
        self.max_path_length = world.horizon or layout.state_count
        self._terms: dict[int, Terms] = {}

    def get_terms(self, world: World, parameter_values: ParameterValues) -> Terms:
        """Return the rewards of `world`, and the probabilities that these users believe in."""
        probabilities = world.select_probabilities(parameter_values)
        if id(probabilities) not in self._terms:
            layout = self.layout
            owners = [x for term in (*probabilities.terms, *world.reward.terms) for x in term]
            create = partial(build_terms, world, layout.graph, probabilities, layout.is_dense)
            terms = cache_by_identity((layout, *owners), create, len(probabilities.terms))
            self._terms[id(probabilities)] = terms
        return self._terms[id(probabilities)]


def get_problem(world: World) -> Problem:
    """Return the problem of `world`, which is cached for as long as `world` exists."""
    return cache_by_identity((world,), partial(Problem, world))
