import numpy as np
import pytest

import traitmap as tm
from traitmap.planning import predict_behavior_rates


@pytest.fixture
def world(tmp_path):
    (path := tmp_path / "world.csv").write_text(
        "state,action,next_state,probability,reward\n"
        "start,take,adheres,confidence,10\nstart,take,forgets,1 - confidence,0\n"
        "start,stop,quits,1,6\n"
    )
    return tm.load_world(path)


def test_rates_match_the_closed_form_with_noise_lapse_ability_and_weights(world):
    draws = {"confidence": np.array([0.9, 0.3]), "ability": np.array([0.1, 0.7])}
    weights, lapse = np.array([0.8, 0.2]), np.array([0.3, 0.0])
    takes = (1 - lapse) / (1 + np.exp(0.5 * (6 - 10 * draws["confidence"]))) + lapse / 2
    expected = {
        "adheres": weights @ (takes * draws["ability"]),
        "forgets": weights @ (takes * (1 - draws["ability"])),
        "quits": weights @ (1 - takes),
    }
    population = tm.Population(draws | {"lapse": lapse}, weights)
    rates = predict_behavior_rates(world.set(rationality=0.5), population)
    assert rates == pytest.approx(expected, abs=1e-12)


def test_the_real_rate_can_be_far_below_the_intended_proportion(world):
    user = world.set(confidence=0.9, ability=0.04)
    assert tm.solve(user).behavior == "adheres"
    assert predict_behavior_rates(user)["adheres"] == pytest.approx(0.04, abs=0.005)


def test_rules_on_actions_apply_to_the_real_path(ankle_file):
    world = tm.load_world(ankle_file, rationality=0.3, ability=0.6)
    log = tm.simulate(world, people=4000).log
    pushed = (log["action"] == "push_hard").groupby([log["person"], log["episode"]]).any()
    assert predict_behavior_rates(world)["overtrains"] == pytest.approx(pushed.mean(), abs=0.015)


@pytest.mark.parametrize(
    "rule",
    [
        {"when": "habit >= 2 and pain == 0"},
        {"when": "steps < 4 or count(skip) == 2"},
        {"first_action": "skip", "takes": "exercise"},
        {"visits": "week=3,habit=1,pain=0", "avoids": "week=2,habit=0,pain=1"},
    ],
)
def test_exact_rates_match_the_rules_applied_to_sampled_paths(rule):
    world = tm.load_world("exercise", rationality=0.4, perseveration=0.5, discount=0.99)
    world = world.with_behaviors({"matches": rule})
    sampled = predict_behavior_rates(world.with_behaviors(world.classify_path))
    assert sampled["matches"] > 0.02
    assert predict_behavior_rates(world) == pytest.approx(sampled, abs=0.013)
