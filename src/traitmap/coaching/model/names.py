"""Find a world's states and actions by the spellings in which an app reports them."""

from functools import lru_cache

from traitmap.coaching.records import Step
from traitmap.tables import normalize_name
from traitmap.worlds import World

_STATE_CACHE_SIZE = 4096


class NameResolver:
    """Accepts variables in any order, 3.0 for the state 3, and actions in any letter case."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._states = {name: index for index, name in enumerate(world.states)}
        self._actions = {normalize_name(name): name for name in world.actions}
        self.find_state = lru_cache(_STATE_CACHE_SIZE)(self._search_state)

    def find_action(self, name: str) -> str | None:
        """Return the world's spelling of an action, or None if it has no such action."""
        return name if name in self._world.actions else self._actions.get(normalize_name(name))

    def normalize_step(self, step: Step) -> Step:
        """Return `step` in the world's spelling. An unknown name is unchanged."""
        state, action = step
        index = self.find_state(state)
        return state if index < 0 else self._world.states[index], self.find_action(action) or action

    def _search_state(self, name: str) -> int:
        """Return the index of a state, or -1 if the world has no such state."""
        index = self._states.get(name, self._states.get(name.removesuffix(".0"), -1))
        variables = self._world.variables
        return variables.find_state(name) if index < 0 and variables else index
