import numpy as np
import pytest
from scipy import sparse

import traitmap as tm


def test_dense_and_sparse_arrays():
    rng = np.random.default_rng(0)
    transitions, rewards = rng.dirichlet(np.ones(5), (5, 2)), rng.normal(size=(5, 2, 5))
    transitions[3, 1] = 0
    dense = tm.world_from_arrays(
        transitions, rewards, terminal=[4], intended=transitions.argmax(axis=2)
    )
    flat = sparse.csr_array(transitions.reshape(10, 5)), (transitions * rewards).sum(axis=2)
    without_intentions = tm.world_from_arrays(*flat, terminal=[4])
    assert np.diff(dense.state_action_offsets).tolist() == [2, 2, 2, 1, 0]
    np.testing.assert_allclose(tm.solve(dense).values, tm.solve(without_intentions).values)
    assert dense.build_transition_matrix(confidence=1).max(axis=1).toarray().tolist() == [1] * 7
    with pytest.raises(tm.InputError, match="intended"):
        tm.behavior_map(without_intentions)


def test_a_large_sparse_world_stays_sparse():
    states = 200_000
    ring = sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states)
    world = tm.world_from_arrays(ring, np.ones((states, 1)))
    assert tm.solve(world, discount=0.5).start_value == pytest.approx(2)


def test_arrays_in_pymdptoolbox_order_get_a_hint_that_works():
    by_action = np.random.default_rng(0).dirichlet(np.ones(3), (2, 3))
    rewards, matrices = np.ones((3, 2)), [sparse.csr_array(matrix) for matrix in by_action]
    for arguments in (
        (by_action, rewards),
        (matrices, rewards),
        (by_action.swapaxes(0, 1), by_action),
    ):
        with pytest.raises(tm.InputError, match="pymdptoolbox"):
            tm.world_from_arrays(*arguments)
    world = tm.world_from_arrays(sparse.hstack(matrices).reshape(-1, 3), rewards)
    np.testing.assert_allclose(world.build_transition_matrix().toarray()[1::2], by_action[1])
    square = tm.world_from_arrays(np.full((2, 2, 2), 0.5), np.ones((2, 2)))
    assert "pymdptoolbox" in square.summary()
