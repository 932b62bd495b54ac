import traitmap as tm
from tests.solvers.dense_reference import random_world


def test_rules_are_tried_in_order():
    world = random_world(1)
    path = tm.solve(world).path
    last, first = path.states[-1], path.actions[0]
    rules = {
        "never": {"ends_in": last, "avoids": ["0"]},
        "fits": {"visits": [last], "first_action": first, "takes": list(world.actions)},
        "too_late": {},
    }
    assert tm.solve(world.with_behaviors(rules)).behavior == "fits"
    assert tm.solve(world.with_behaviors({"never": rules["never"]})).behavior == "other"
