import pandas as pd
import pytest

import traitmap as tm
from traitmap.logs import LOG_COLUMNS, read_behavior_log
from traitmap.logs.ordering import parse_timeline
from traitmap.tables import read_table


def create_log(*episodes_by_person):
    rows = [
        (f"p{person}", label, step, "injured", "exercise", rank)
        for person, labels in enumerate(episodes_by_person)
        for rank, label in enumerate(labels)
        for step in range(4)
    ]
    return pd.DataFrame(rows, columns=[*LOG_COLUMNS, "expected"])


def assert_ordered(log):
    assert parse_timeline(read_table(log, LOG_COLUMNS)).episode.tolist() == log["expected"].tolist()


@pytest.mark.parametrize(
    "labels",
    [
        ["pre", "post"],
        ["Baseline", "Mid-study", "Posttest", "Follow-up"],
        ["week 2", "week 10", "week 11"],
        [-2, -1, 0.25, 0.5, 10],
        ["28/12/2023", "02/01/2024", "01/02/2024"],
        ["30 Jan 2024", "2 Feb 2024", "1 Apr 2024"],
    ],
)
def test_labels_with_an_order_keep_it_in_any_row_order(labels):
    assert_ordered(create_log(labels, labels[1:]).sample(frac=1, random_state=0))


@pytest.mark.parametrize("direction", [1, -1])
def test_other_labels_follow_each_persons_rows(direction):
    log = create_log(["morning", "evening"], ["evening", "morning"], ["pre1", "post1", "pre2"])
    assert_ordered(log[::direction])


def test_shuffled_rows_with_unordered_labels_are_refused_only_if_order_matters(ankle_file):
    log = create_log(["morning", "evening"]).sample(frac=1, random_state=0)
    world = tm.load_world(ankle_file)
    assert len(read_behavior_log(world, log)) == 8
    with pytest.raises(tm.InputError, match="order of this person's episodes is unknown"):
        read_behavior_log(world, log, require_order=True)


@pytest.mark.parametrize("horizon", [3, 30])
def test_with_a_horizon_a_missing_step_0_is_not_taken_for_counting_from_1(ankle_file, horizon):
    world = tm.load_world(ankle_file, horizon=horizon, rationality=1)
    log = tm.simulate(world, people=20).log
    with pytest.raises(tm.InputError, match=r"row 1.*subtract 1"):
        read_behavior_log(world, log[log["step"] > 0])
    padded = log.assign(action=log["action"].where(log["step"] > 0))
    assert read_behavior_log(world, padded).step.min() == 1
    from_one = read_behavior_log(world, log.assign(step=log["step"] + 1))
    assert from_one.step.tolist() == log["step"].tolist()
    assert "step 1 is the first decision" in from_one.notes[-1]


def test_one_file_per_person_with_a_timeout_and_an_unused_column(ankle_file, tmp_path):
    (directory := tmp_path / "logs").mkdir()
    for person in ("aB3x", "007"):
        (directory / f"{person}.csv").write_text(
            "episode,step,state,action,mood\n1,0,injured,None,3\n1,1,injured,exercise,4\n"
        )
    for source in (directory, f"{directory}/*.csv"):
        log = read_behavior_log(tm.load_world(ankle_file), source)
        assert (log.people, len(log)) == (["007", "aB3x"], 2)
        assert log.notes[:2] == ["Excluded 2 rows: 2 without an action.", "Ignored columns: mood."]


def test_none_beside_an_action_of_that_name_is_ambiguous(tmp_path):
    (path := tmp_path / "world.csv").write_text(
        "state,action,next_state,probability,reward\nhome,none,home,1,0\nhome,walk,home,1,1\n"
    )
    log = create_log([1]).assign(state="home", action=["None", "walk"] * 2)
    assert len(read_behavior_log(tm.load_world(path), log)) == 4
    with pytest.raises(tm.InputError, match="may mean 'none' or no response"):
        read_behavior_log(tm.load_world(path), log.assign(action=["None", "none"] * 2))
