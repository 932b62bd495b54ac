import numpy as np
from hypothesis import settings

import traitmap as tm

COLUMNS = ["state", "action", "next_state", "probability", "reward"]


USERS = {"discount": [0.5, 0.9, 0.97], "confidence": [0.9, 0.45, 0.7]}


FUZZ_SETTINGS = settings(max_examples=250, deadline=None, derandomize=True, database=None)


def assert_same_plans(world, other, **settings):
    expected, actual = tm.solve(world, **USERS), tm.solve(other, **USERS, **settings)
    np.testing.assert_allclose(expected.start_value, actual.start_value, rtol=1e-12)
    assert list(expected.path) == list(actual.path)
