import numpy as np
import pytest

import traitmap as tm
from traitmap.planning import Intervention, find_shift_bounds
from traitmap.worlds import world_from_transitions


def test_a_shift_stops_at_a_bound_and_never_pulls_a_user_in():
    intervention = Intervention(name="a", shifts="discount", mean=0.2, spread=0.1)
    assert intervention.apply([0.5, 0.9, 0.995]) == pytest.approx([0.7, 0.99, 0.995])
    assert intervention.apply(0.5, [-1, 1, -9], (0.3, 0.75)) == pytest.approx([0.6, 0.75, 0.3])


def test_shift_bounds_keep_the_worlds_probabilities_valid():
    transitions = [("a", "go", [("end", "2 * p"), ("a", "1 - 2 * p")])]
    world = world_from_transitions(transitions, start="a", terminal=["end"], parameters={"p": 0.2})
    bounds = find_shift_bounds(world, world.resolve_parameters(p=np.array([0.1, 0.3])), "p")
    assert bounds == pytest.approx((0, 0.5), abs=1e-6)


def test_a_population_with_lapses_has_the_same_intentions_and_other_endings():
    people = {"discount": (0.4, 0.99)}
    exact, lapsing = (
        tm.nudge("chain", "exercise", population=people | lapse) for lapse in ({}, {"lapse": 0.5})
    )
    assert lapsing.share == pytest.approx(exact.share, abs=1e-3)
    assert lapsing.endings["before"] != pytest.approx(exact.endings["before"], abs=0.02)
