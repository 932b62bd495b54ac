import numpy as np
import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.logs import LOG_COLUMNS, read_behavior_log
from traitmap.worlds import load_world

ROWS = [
    ("007", 1, 0, "injured", "exercise"),
    ("007", 1, 1, "walking", "push_hard"),
    ("007", 1, 2, "recovered", None),
    ("007", 10, 4, "jogging", "exercise"),
    ("007", 2, 0, "injured", None),
    ("007", 2, 1, "jogging", "exercise"),
    ("ann", 5, 0, "injured", "give_up"),
    ("bo", 1, 0, None, None),
]


@pytest.fixture
def world(ankle_file):
    return load_world(ankle_file)


def build_frame(rows=ROWS, **columns):
    return pd.DataFrame(rows, columns=LOG_COLUMNS).assign(**columns)


def test_decisions_are_sorted_and_excluded_rows_are_listed_by_reason(world):
    log = read_behavior_log(world, build_frame(mood=range(8)))
    assert log.people == ["007", "ann", "bo"]
    assert log.person.tolist() == [0, 0, 0, 0, 1]
    assert log.episode.tolist() == [0, 0, 1, 2, 0]
    assert log.step.tolist() == [0, 1, 1, 4, 0]
    actions = [world.actions[action] for action in world.action_indices[log.state_action]]
    assert actions == ["exercise", "push_hard", "exercise", "exercise", "give_up"]
    assert (world.state_indices[log.state_action] == log.state).all()
    assert [world.states[state] for state in log.next_state[:2]] == ["walking", "recovered"]
    assert (log.next_state[2:] == -1).all()
    assert log.table.numbers("mood")[log.row_index].tolist() == [0, 1, 5, 3, 6]
    assert {reason: rows.tolist() for reason, rows in log.excluded_rows.items()} == {
        "without a state": [8],
        "in a terminal state": [3],
        "without an action": [5],
    }


def test_row_order_case_separators_and_counting_from_one_change_nothing(world, tmp_path):
    variant = build_frame().sample(frac=1, random_state=0)
    variant = variant.assign(state=variant.state.str.upper(), step=variant.step + 1).rename(
        columns=str.title
    )
    variant.to_csv(tmp_path / "log.csv", sep=";", index=False, na_rep="n/a", encoding="utf-16")
    clean, read = (
        read_behavior_log(world, build_frame()),
        read_behavior_log(world, tmp_path / "log.csv"),
    )
    assert read.people == clean.people
    for name in ("person", "episode", "step", "state_action", "next_state"):
        np.testing.assert_array_equal(getattr(read, name), getattr(clean, name))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("007", 1, 1, "walking", "exercise"), "row 9 repeats .* row 2"),
        (("cy", 1, 0, "injurd", "exercise"), "row 9.*Did you mean 'injured'"),
        (("cy", 1, 0, "injured", "exercize"), "row 9.*Did you mean 'exercise'"),
        (
            ("cy", 1, 0, "injured", "push_hard"),
            "row 9.*not available in 'injured'.*exercise, give_up",
        ),
        (("cy", 1, 0, "recovered", "exercise"), "row 9.*terminal"),
        (("cy", 1, 0.5, "injured", "exercise"), "row 9.*whole number"),
        (("cy", 1, 5, "injured", "exercise"), "row 9.*past the horizon of 5"),
        ((None, 1, 0, "injured", "exercise"), "row 9.*names no person"),
        (("ann", 5, 1, "jogging", "exercise"), "row 7.*cannot lead to 'jogging'"),
    ],
)
def test_invalid_row_raises_with_its_location(world, row, message):
    with pytest.raises(InputError, match=message):
        read_behavior_log(world.set(horizon=5), build_frame([*ROWS, row]))


def test_columns_select_worlds_and_set_their_options(world):
    chain = load_world("chain")
    long_chain = chain.set(length=9)
    rows = [("a", 0, 0, "walking", "give_up"), ("a", 1, 0, long_chain.states[7], "exercise")]
    worlds = {"ankle": world, "chain": chain}
    log = read_behavior_log(worlds, build_frame(rows, world=["ankle", "chain"], length=[None, 9]))
    assert [log.worlds[w].states for w in log.world_index] == [world.states, long_chain.states]
    assert long_chain.state_indices[log.state_action[1]] == 7
    with pytest.raises(InputError, match=r"row 2.*no state of"):
        read_behavior_log(worlds, build_frame(rows, world=["ankle", "chain"], state="walking"))


def test_a_terminal_row_may_hold_a_filler_for_its_action(world):
    filled = build_frame().assign(
        action=lambda log: log.action.mask(log.state == "recovered", "none")
    )
    log, plain = read_behavior_log(world, filled), read_behavior_log(world, build_frame())
    assert log.state_action.tolist() == plain.state_action.tolist()
    assert log.serialize_exclusions() == plain.serialize_exclusions()


def test_reward_and_logged_next_state_follow_the_sorted_decisions(world):
    rows = [("a", 0, 1, "walking", "push_hard"), ("a", 0, 0, "injured", "exercise")]
    log = read_behavior_log(world, build_frame(rows, reward=[5, -1], next_state=["recovered", ""]))
    assert log.reward.tolist() == [-1, 5]
    assert [world.states[state] for state in log.logged_next_state] == ["walking", "recovered"]
    plain = read_behavior_log(world, build_frame(rows))
    assert np.isnan(plain.reward).all()
    assert plain.logged_next_state.tolist() == [world.states.index("walking"), -1]
    log = read_behavior_log(world, build_frame(rows, next_state=["recovered", "injured"]))
    with pytest.raises(InputError, match=r"row 2.*not the state on the next step"):
        _ = log.logged_next_state


def test_covariates_are_read_from_any_row_of_a_person(world):
    columns = {"age": [None, None, 30, None, None, 30, None, 51], "arm": [*"aaaaaab", None]}
    log = read_behavior_log(world, build_frame(**columns, mood=range(8)))
    covariates = log.read_covariates(["age", "arm"])
    np.testing.assert_array_equal(covariates["age"], [30, np.nan, 51])
    assert covariates["arm"].dropna().to_dict() == {"007": "a", "ann": "b"}
    assert log.person_offsets.tolist() == [0, 4, 5, 5]
    with pytest.raises(InputError, match=r"row 1.*not the value on this person's other rows"):
        log.read_covariates(["mood"])
    with pytest.raises(InputError, match=r"row 8.*without a group"):
        log.read_groups("arm")


def test_gaps_and_unfinished_episodes_are_counted(world):
    rows = [
        ("a", 1, 0, "injured", "exercise"),
        ("a", 1, 3, "injured", "give_up"),
        ("b", 1, 0, "injured", "exercise"),
    ]
    log = read_behavior_log(world, build_frame(rows))
    assert (log.gap_count, log.unfinished_episode_count) == (1, 1)
    assert "Gaps in the steps: 1. Unfinished episodes: 1." in log.notes


def test_one_single_action_is_rejected_only_with_gaps(world):
    rows = [("a", 1, step, "injured", "exercise") for step in range(3)]
    assert len(read_behavior_log(world, build_frame(rows))) == 3
    with pytest.raises(InputError, match="import-events"):
        read_behavior_log(world, build_frame(rows[::2]))


def test_columns_are_renamed_and_episodes_restart_within_blocks(world):
    rows = [("a", 1, 0, "injured", "exercise"), ("a", 1, 0, "injured", "give_up")]
    frame = build_frame(rows, block=[2, 1]).rename(columns={"person": "user", "action": "did"})
    log = read_behavior_log(world, frame, columns={"person": "user", "action": "did"})
    assert (log.row_index.tolist(), log.episode.tolist()) == ([1, 0], [0, 1])
    with pytest.raises(InputError, match="Did you mean 'person'"):
        read_behavior_log(world, frame, columns={"persons": "user"})
