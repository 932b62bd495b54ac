import pytest

import traitmap as tm


def test_a_function_finds_its_reachable_states():
    def get_actions(state):
        day, streak = state
        if day == 3:
            return None
        take = [((day + 1, streak + 1), "confidence", streak), ((day + 1, 0), "1 - confidence")]
        return {"take": take, "skip": [((day + 1, 0), 1, 0.4)]}

    world = tm.world_from_function(
        get_actions, start=(0, 0), behaviors=lambda path: f"streak of {path.states[-1][1]}"
    )
    assert len(world.states) == 10
    assert list(tm.solve(world, confidence=[0.1, 1]).behavior) == ["streak of 0", "streak of 3"]


def test_a_function_does_not_end_at_a_misspelled_state():
    actions = {"home": {"go": [("park",)]}, "park": {"back": [("hoem",)]}}
    with pytest.raises(tm.InputError, match="Did you mean 'home'"):
        tm.world_from_function(actions.get, start="home")
    assert tm.world_from_function((actions | {"hoem": {}}).get, start="home").terminal.sum() == 1
