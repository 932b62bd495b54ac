import numpy as np
import pytest

import traitmap as tm
from traitmap.agents import dynamics, roll_out


@pytest.mark.parametrize("agent", ["naive", "q_learning"])
def test_the_chunk_size_does_not_change_a_rollout(agent, monkeypatch):
    def simulate():
        world, rng = tm.load_world("wall", agent=agent, rationality=1), np.random.default_rng(0)
        return np.array(roll_out(world, rng, episodes=6, steps=20, lapse=[0, 0.2, 0.9]))

    expected = simulate()
    monkeypatch.setattr(dynamics, "_ROWS_PER_CHUNK", 5)
    assert expected[0].max() == 2 and np.array_equal(simulate(), expected)
