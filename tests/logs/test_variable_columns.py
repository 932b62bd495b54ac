import pandas as pd
import pytest

import traitmap as tm
from traitmap.errors import InputError
from traitmap.logs import read_behavior_log

WORLD = tm.load_world("exercise")


def read_steps(actions, *, allow_hidden=True, **columns):
    steps = {"person": 1, "episode": 1, "step": range(len(actions)), "action": actions}
    return read_behavior_log(WORLD, pd.DataFrame(steps | columns), allow_hidden=allow_hidden)


def list_candidates(log, decision):
    set_index, offsets, states = log.candidates
    index = set_index[decision]
    return {WORLD.states[state] for state in states[offsets[index] : offsets[index + 1]]}


def test_a_column_per_variable_equals_a_column_of_states():
    log = tm.simulate(WORLD, people=20, episodes=2, rationality=1).log
    log = log[["person", "episode", "step", "state", "action"]]
    values = log["state"].str.extract(r"week=(?P<Week>\d+),habit=(?P<h>\d),pain=(?P<pain>\d)")
    frame = log.drop(columns="state").join(values)
    actual = read_behavior_log(WORLD, frame, columns={"habit": "h"})
    expected = read_behavior_log(WORLD, log)
    assert actual.state_action.tolist() == expected.state_action.tolist()
    assert (actual.candidates, actual.notes) == (None, expected.notes)


def test_variables_are_derived_where_the_history_determines_them():
    log = read_steps(["exercise", "skip", "quit"], pain=[1, 0, 1], allow_hidden=False)
    assert WORLD.states[log.state[-1]] == "week=3,habit=0,pain=1"
    assert "Derived from the history: week, habit." in log.notes


def test_candidates_follow_the_actions_across_a_gap():
    log = read_steps(["skip", "exercise", "quit"], step=[0, 1, 3], pain=[None, None, 2])
    assert list_candidates(log, 1) == {"week=2,habit=0,pain=1", "week=2,habit=0,pain=2"}
    assert list_candidates(log, 2) == {"week=4,habit=0,pain=2"}
    with pytest.raises(InputError, match="row 2 does not determine the state"):
        read_steps(["skip", "exercise"], allow_hidden=False)


@pytest.mark.parametrize(
    ("actions", "columns", "message"),
    [
        (["skip", "exercise"], {"pain": [1, 0]}, "row 2: .* cannot reach pain=0"),
        (["quit", "skip"], {}, "row 1, column 'action': 'quit' is not available"),
        (["skip", "quit", "skip"], {}, "row 3: .* cannot reach another decision"),
        (["skip"], {"pain": 5}, "'5' is no value of pain"),
    ],
)
def test_an_impossible_row_is_located(actions, columns, message):
    with pytest.raises(InputError, match=message):
        read_steps(actions, **columns)
