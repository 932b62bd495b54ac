import pandas as pd
import pytest

import traitmap as tm
from tests.worlds.helpers import COLUMNS
from traitmap.worlds import world_from_table


def build_world(*edges):
    rows = [(state, f"action {i}", to, 1, 1) for i, (state, to) in enumerate(edges)]
    return world_from_table(pd.DataFrame(rows, columns=COLUMNS))


TYPOS = [
    *[("week 2", typo) for typo in ("week2", "week_2", "week-2", "week 02", "weke 2", "week 22")],
    *[("home", typo) for typo in ("hoem", "hom", "homme", "hone", "home.", "h0me")],
    *[("walking", typo) for typo in ("walkinf", "wlaking", "qalking", "walk ing")],
    ("blessé", "blesse"),
    ("rehabilitation", "rehabilatasion"),
    ("stage_b", "stage b"),
    ("ходьба", "хотьба"),
]


@pytest.mark.parametrize(("state", "typo"), TYPOS)
def test_a_misspelled_destination_is_rejected(state, typo):
    with pytest.raises(tm.InputError, match=f"row 2.*Did you mean '{state}'"):
        build_world(("first", state), ("first", typo), (state, "done"))


@pytest.mark.parametrize(
    ("state", "typo"), [("home", "hame"), ("week 2", "week 3"), ("week 2", "wk 2"), ("gym", "gmy")]
)
def test_an_unreachable_state_is_evidence_of_a_typo(state, typo):
    with pytest.raises(tm.InputError, match=f"Did you mean '{state}'"):
        build_world(("week 1", typo), (state, "done"))


@pytest.mark.parametrize(
    ("state", "terminal"),
    [
        *[("week 2", "week 3"), ("week 1", "week 12"), ("week 9", "week 10"), ("9", "99")],
        *[("1", "-1"), ("1.5", "15"), ("(1, 11)", "(11, 1)"), ("r1c2", "r2c1"), ("A", "B")],
        *[("stage_a", "stage_b"), ("stageA", "stageB"), ("phase II", "phase III")],
        *[("last", "lost"), ("home", "hole"), ("healthy", "unhealthy"), ("plan", "plan b")],
        *[("increased", "decreased"), ("start", "start2"), ("play", "played")],
    ],
)
def test_distinct_names_are_accepted(state, terminal):
    world = build_world((state, terminal), (state, "won1"), (state, "won2"))
    assert world.to_dict()["terminal"] == [terminal, "won1", "won2"]


def test_an_alternative_start_is_accepted_and_reported():
    world = build_world(("week 1", "week 2"), ("week 2", "week 3"), ("week 0", "week 1"))
    assert "Unreachable from the table's start: week 0." in world.notes


def test_two_spellings_of_a_terminal_state_are_rejected():
    with pytest.raises(tm.InputError, match=r"'helthy'.*'healthy'|'healthy'.*'helthy'"):
        build_world(("new", "healthy"), ("new", "helthy"))


def test_a_typo_is_found_among_many_terminal_states():
    edges = [(f"day {i}", to) for i in range(300) for to in (f"day {i + 1}", f"quit {i}")]
    assert build_world(*edges).terminal.sum() == 301
    with pytest.raises(tm.InputError, match="Did you mean 'day 250'"):
        build_world(*edges, ("day 249", "dya 250"))


@pytest.mark.parametrize("typed", ["week  2", "week\xa02", "Week 2"])
def test_spacing_and_case_do_not_split_a_state(typed):
    assert len(build_world(("week 1", typed), ("week 2", "done")).states) == 3


def test_a_misspelled_source_is_rejected(ankle_file, tmp_path):
    text = ankle_file.read_text().replace('"walking"\naction = "push', '"walkng"\naction = "push')
    (tmp_path / "world.toml").write_text(text)
    with pytest.raises(tm.InputError, match="Did you mean 'walking'"):
        tm.load_world(tmp_path / "world.toml")
    with pytest.raises(tm.InputError, match="Did you mean 'walking'"):
        build_world(("first", "walking"), ("walking", "done"), ("walkng", "quit"))
    with pytest.raises(tm.InputError, match=r"row 1.*Did you mean 'injured'"):
        build_world(("injred", "quit"), ("injured", "done"))


def test_a_misspelled_state_in_a_table_is_not_terminal():
    rows = [("injured", "go", "walkng", 1, 0), ("walking", "go", "done", 1, 1)]
    with pytest.raises(tm.InputError, match=r"row 1.*Did you mean 'walking'"):
        world_from_table(pd.DataFrame(rows, columns=COLUMNS))
