import numpy as np
import pytest

from traitmap.worlds import (
    Cell,
    world_from_grid,
)


@pytest.mark.parametrize(
    ("motion", "probabilities"),
    [
        ("stall", {"r1c2": 0.8, "r1c1": 0.2}),
        ("sideways", {"r1c2": 0.8, "r1c1": 0.1, "r2c1": 0.1}),
        ("scatter", {"r1c2": 0.8, "r1c1": 0.1, "r2c1": 0.05, "r1c0": 0.05}),
    ],
)
def test_grid_motion(motion, probabilities):
    world = world_from_grid([".#.", ".S.", "..G"], {"G": Cell(terminal=True)}, motion=motion)
    row = world.build_transition_matrix().toarray()[
        world.state_action_offsets[world.start_state] + 1
    ]
    assert {world.states[s]: row[s] for s in np.flatnonzero(row)} == pytest.approx(probabilities)
