import pandas as pd
import pytest

import traitmap as tm


@pytest.fixture
def world(tmp_path):
    (path := tmp_path / "world.csv").write_text(
        "state,action,next_state,probability,reward\n"
        "start,take,adheres,confidence,10\nstart,take,forgets,1 - confidence,0\n"
        "start,stop,quits,1,6\n"
    )
    return tm.load_world(path)


def test_a_nudge_of_confidence_leaves_the_real_rate_at_the_users_ability(world):
    result = tm.nudge(world, "adheres", confidence=0.5)
    assert result.real_rates["before"] == {"quits": 1}
    assert result.to_dict()["real_rates"]["after"]["adheres"] == pytest.approx(0.5, abs=0.012)
    assert "intends 'quits'" in result.summary()
    assert (
        "real rate of adheres, with noise and failures: 0.0% before and 50.0%" in result.summary()
    )


def test_a_population_gets_its_real_rate_beside_its_intended_proportion(world):
    people = pd.DataFrame({"confidence": [0.9, 0.9, 0.9, 0.5], "ability": 0.04, "site": "north"})
    result = tm.nudge(world, "adheres", population=people, effect=0.3)
    assert result.real_rates["after"]["adheres"] == pytest.approx(0.04, abs=0.005)
    answer, _definition, first_line, second_line, *_ = result.summary().splitlines()
    assert "75.0% of users, and the real behavior of 3.0%" in answer
    assert "75.0% of the population" in first_line
    assert "intends adheres; its predicted real rate is 3.0%" in first_line
    assert second_line == "Ignored columns: site."


def test_rationality_draws_affect_only_the_real_rate(world):
    people = {"confidence": [0.6 + 1e-6] * 2, "rationality": [1e-3, float("inf")]}
    result = tm.nudge(world, "adheres", population=people)
    assert result.share == 1
    assert result.real_rates["before"]["adheres"] == pytest.approx(0.75 * 0.6, abs=0.012)
