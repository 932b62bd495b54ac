import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.logs import read_behavior_log, read_people_table
from traitmap.worlds import load_world


def build_trials(choices, person_column="person", **columns):
    trials = {person_column: "a", "trial": range(len(choices)), "choice": choices, "reward": 1}
    return pd.DataFrame(trials | columns)


def read_bandit(frame, columns=None, **settings):
    return read_behavior_log(load_world("bandit").set(**settings), frame, columns=columns)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("arm_count", [2, 3, 4])
def test_options_count_from_0_or_1_and_set_the_arm_count(first, arm_count):
    expected = np.random.default_rng(0).permutation(np.arange(40) % arm_count)
    log = read_bandit(build_trials(expected + first).iloc[::-1])
    assert log.action.tolist() == expected.tolist()
    assert len(log.worlds[0].actions) == arm_count
    assert log.episode.tolist() == list(range(40))


def test_ambiguous_numbering_is_rejected_except_in_the_hbayesdm_layout():
    with pytest.raises(InputError, match="from 0 or from 1"):
        read_bandit(build_trials([1, 2, 1]), arms=3)
    assert read_bandit(build_trials([1, 2, 1], "subjID"), arms=3).action.tolist() == [0, 1, 0]


@pytest.mark.parametrize("code", [0, -1, 9, 1.5])
def test_a_rare_code_for_a_missed_trial_is_not_an_option(code):
    with pytest.raises(InputError, match=r"row 41, column 'choice'.*numbered from 1 to 2"):
        read_bandit(build_trials([1, 2] * 20 + [code]))


def test_missed_trials_are_excluded_and_losses_are_subtracted():
    frame = pd.DataFrame(
        {"subjID": 1, "choice": [1, "None", 2, 2], "gain": [5, 0, 3, None], "loss": [-2, 0, 4, 0]}
    )
    log = read_bandit(frame)
    assert log.reward.tolist() == [3, -1]
    excluded = log.serialize_exclusions()["excluded_rows"]
    assert excluded == {"without a choice": 1, "without a reward": 1}


def test_trials_restart_within_blocks_and_columns_are_renamed():
    frame = build_trials([1, 0, 0, 1], trial=[2, 1, 2, 1], run=[10, 10, 9, 9])
    frame = frame.rename(columns={"choice": "key"})
    with pytest.raises(InputError, match="repeats the person and trial"):
        read_bandit(frame, {"choice": "key"})
    log = read_bandit(frame, {"choice": "key", "block": "run"})
    assert log.row_index.tolist() == [3, 2, 1, 0]
    assert log.block.tolist() == [0, 0, 1, 1]
    assert not any("Ignored" in note for note in log.notes)


def test_both_two_step_layouts_give_the_same_decisions():
    first, state, second, reward = np.random.default_rng(1).integers(2, size=(4, 30))
    plain = {"first_choice": first, "second_state": state, "second_choice": second}
    numbered = {"level1_choice": first + 1, "level2_choice": 2 * state + second + 1}
    world = load_world("two_step")
    for columns in (plain | {"person": 1}, numbered | {"subjID": 1}):
        log = read_behavior_log(world, pd.DataFrame(columns | {"reward": reward}))
        option = log.state_action - world.state_action_offsets[log.state]
        assert option.tolist() == np.column_stack([first, second]).ravel().tolist()
        assert (np.unique(log.state[1::2], return_inverse=True)[1] == state).all()
        assert (log.logged_next_state[::2] == log.state[1::2]).all()
        assert log.reward.tolist() == np.column_stack([0 * reward, reward]).ravel().tolist()


def test_a_table_of_trials_needs_a_world_of_that_shape():
    with pytest.raises(InputError, match="Use the world bandit"):
        read_behavior_log(load_world("two_step"), build_trials([0, 1]))


def test_missing_covariates_drop_nobody():
    log = read_bandit(build_trials([0, 1, 0], person=["a", "b", "c"]))
    users = pd.DataFrame({"user_id": ["c", "a", "z"], "age": [30, None, 5], "plan": list("xyx")})
    people = read_people_table(users, ["age", "plan"], log)
    np.testing.assert_equal(people.covariates["age"].to_numpy(), [np.nan, np.nan, 30])
    assert people.covariates["plan"].cat.codes.tolist() == [1, -1, 0]
    assert people.excluded_rows["not in the log"].tolist() == [3]
    recoded = read_people_table(users, ["plan"], log, levels={"plan": ["w", "Y"]})
    assert recoded.covariates["plan"].cat.codes.tolist() == [1, -1, -1]
    assert "Unknown categories of plan" in " ".join(recoded.notes)
