from dataclasses import replace

import numpy as np
import pytest

import traitmap as tm
from traitmap.worlds import choice_between, one_after_another

USERS = tm.Population.of(200, discount=(0.4, 0.99), confidence=(0.4, 0.99)).draws


def test_a_choice_has_the_discounted_value_of_its_best_world():
    wall, cliff = (tm.solve(name, **USERS) for name in ("wall", "cliff"))
    world = choice_between("wall", tm.load_world("cliff", goal_reward=100_000))
    composite = tm.solve(world, **USERS)
    best = np.maximum(wall.start_value, 1000 * cliff.start_value)
    assert composite.start_value == pytest.approx(USERS["discount"] * best)
    names = np.where(best == wall.start_value, "wall: " + wall.behavior, "cliff: " + cliff.behavior)
    assert (composite.behavior == names).all()
    assert len(set(names)) > 2
    assert {"wall_goal_reward", "cliff_goal_reward", "wall_reward"} <= set(world.parameters)


def test_a_later_world_adds_its_value_to_the_preceding_reward():
    later = tm.solve("chain", **USERS)
    first = tm.solve("wall", **USERS, goal_reward=250 + USERS["discount"] * later.start_value)
    composite = tm.solve(one_after_another("wall", "chain"), **USERS)
    assert composite.start_value == pytest.approx(first.start_value)
    assert (composite.behavior == first.behavior + " then " + later.behavior).all()


def test_only_the_named_terminal_states_lead_to_the_next_world():
    world = one_after_another("big_small", "big_small", after="big")
    assert tm.solve(world, discount=0.5).behavior == "small"
    assert tm.solve(world, discount=0.99).behavior == "big then big"


def test_incompatible_worlds_are_rejected():
    with pytest.raises(tm.InputError, match="two or more"):
        choice_between("wall")
    with pytest.raises(tm.InputError, match="same horizon"):
        choice_between("wall", tm.load_world("chain", horizon=5))
    with pytest.raises(tm.InputError, match="set discount"):
        choice_between(tm.load_world("wall", discount=0.5), tm.load_world("chain", discount=0.6))
    with pytest.raises(tm.InputError, match="Did you mean 'goal'"):
        one_after_another("wall", "chain", after="gaol")
    with pytest.raises(tm.InputError, match="No terminal state"):
        one_after_another("riverswim", "chain")


def test_parameters_that_would_share_a_name_are_rejected():
    worlds = (replace(tm.load_world("chain"), name=name) for name in ("my task", "my-task"))
    with pytest.raises(tm.InputError, match="both be called my_task_goal_reward"):
        choice_between(*worlds)


def test_a_linked_ending_is_split_over_the_starts_of_the_next_world():
    later = replace(tm.load_world("chain"), start=np.array([0.25, 0, 0.75, 0, 0, 0, 0]))
    start_values = np.asarray(tm.solve(later, **USERS).values) @ later.start
    first = tm.solve("wall", **USERS, goal_reward=250 + USERS["discount"] * start_values)
    composite = tm.solve(one_after_another("wall", later), **USERS)
    assert composite.start_value == pytest.approx(first.start_value)
    assert "chain: 2" in composite.path[0].states and "chain: 0" not in composite.path[0].states


def test_true_probabilities_are_kept():
    smoking, chain = (tm.load_world(name, ability=0.3) for name in ("smoking", "chain"))
    expected = [1, 1, *smoking.compute_true_probabilities(), *chain.compute_true_probabilities()]
    composite = choice_between(smoking, chain)
    np.testing.assert_allclose(composite.compute_true_probabilities(), expected)


def test_variables_follow_each_part_in_forecasts_logs_and_files(tmp_path):
    program = tm.load_world("exercise", weeks=3, discount=0.95, rationality=2)
    world = one_after_another(program, "chain", after="completed")
    assert world.variables.names == ("part", "week", "habit", "pain")
    users = {"confidence": 0.8}
    log = tm.simulate(world, users, people=1, episodes=4000).log
    means = tm.forecast_outcomes(world, users).variants[0].variable_means["habit"]
    assert means[:2] == pytest.approx(log.groupby("step")["habit"].mean()[[1, 2]], abs=0.04)
    assert np.isnan(means[2:]).all()
    is_program = log["part"] == "exercise"
    assert (log["week"][is_program] == log["step"][is_program] + 1).all()
    assert not is_program.all() and log["week"][~is_program].isna().all()

    world = world.with_behaviors({"goes_on": {"when": "part == 'chain'"}, "stops": {}})
    world.save(tmp_path / "world.nc")
    loaded = tm.load_world(tmp_path / "world.nc")
    assert tm.solve(loaded).behavior == "goes_on"
    state = {"part": "exercise", "pain": 1, "habit": 0, "week": 1}
    assert loaded.states[loaded.get_state_index(state)] == "exercise: week=1,habit=0,pain=1"
    with pytest.raises(tm.InputError, match="Unknown state"):
        loaded.get_state_index({"part": "chain"})


def test_the_last_values_are_those_of_the_selected_world():
    short, long = (tm.load_world("exercise", weeks=weeks) for weeks in (2, 4))
    world = choice_between(short, long)
    assert world.variable_specs["week"].high == 5
    for discount in (0.3, 0.99):
        path = tm.solve(world, discount=discount).path
        selected = {"exercise 1": short, "exercise 2": long}[path.actions[0]]
        expected = selected.get_last_values(tm.solve(selected, discount=discount).path)
        actual = world.get_last_values(path)
        assert all(actual[name][1] == value for name, (_, value) in expected.items())
