import pandas as pd
import pytest

from traitmap.errors import InputError
from traitmap.logs import read_money_log

COLUMNS = ["person", "session", "trial", "amount_later", "choice"]
ROWS = [
    ("bo", "pre", 1, 30, "later"),
    ("ann", "post", 1, 20, "sooner"),
    ("ann", "pre", 3, 30, "later"),
    ("ann", "pre", 2, 40, "timeout"),
    ("ann", "pre", 1, 20, "later"),
    ("bo", "pre", 2, None, "sooner"),
]


def read_rows(rows):
    return read_money_log(
        pd.DataFrame(rows, columns=COLUMNS).assign(amount_sooner=10, delay_later=7), {}
    )


def test_answers_are_sorted_by_person_session_and_trial():
    log = read_rows(ROWS)
    assert [log.people[person] for person in log.person] == ["ann", "ann", "ann", "bo"]
    assert (log.episode.tolist(), log.step.tolist()) == ([0, 0, 1, 0], [0, 2, 0, 0])
    assert [log.actions[action] for action in log.action] == ["later", "later", "sooner", "later"]
    assert log.questions["amount_later"][log.question].tolist() == [20, 30, 20, 30]
    assert {reason: rows.tolist() for reason, rows in log.excluded_rows.items()} == {
        "without an answer": [4],
        "with an incomplete offer": [6],
    }


def test_a_trial_number_may_repeat_only_with_another_offer():
    assert len(read_rows([*ROWS, ("bo", "pre", 1, 50, "later")])) == 5
    with pytest.raises(InputError, match="row 7 repeats the person, trial and offer of row 1"):
        read_rows([*ROWS, ROWS[0]])
