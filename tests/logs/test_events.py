import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from traitmap.errors import InputError
from traitmap.logs import read_behavior_log

EXAMPLE = Path(__file__).parents[2] / "examples" / "app-export"
WORLD = tm.load_world("exercise")
START = pd.Timestamp("2026-03-02 10:00")
MAPPING = {
    "period": "7 days",
    "actions": {"exercise": "workout"},
    "default_action": "skip",
    "dropout": {"action": "quit", "timeout": "21 days"},
}


def build_events(*rows):
    """Each row is a person, days since START or a timestamp, a type, and optionally properties."""
    events = pd.DataFrame([(*row, "")[:4] for row in rows])
    events[1] = [t if isinstance(t, str) else str(START + pd.Timedelta(days=t)) for t in events[1]]
    return events.set_axis(["user_id", "timestamp", "event_type", "properties"], axis=1)


def import_rows(*rows, **keys):
    return tm.import_events(MAPPING | keys, events=build_events(*rows), world=WORLD)


def list_actions(result):
    initials = result.log["action"].astype(str).str[0]
    return initials.groupby(result.log["person"].astype(str)).sum().to_dict()


def test_silence_is_a_skip_a_dropout_or_censored():
    result = import_rows(
        *[("gone", 0, "workout"), ("gone", 15, "open")],
        *[("back", 0, "open"), ("back", 35, "workout"), ("back", 36, "workout")],
        *[("recent", 10, "workout"), ("recent", 16, "open")],
        ("new", 33, "open"),
    )
    assert list_actions(result) == {"gone": "essq", "back": "ssssse", "recent": "e"}
    content = result.to_dict()
    assert [content[key] for key in ("people", "decisions", "censored")] == [3, 11, 2]
    assert (result.silent_dropouts, result.people_without_decisions) == (1, 1)
    assert content["excluded_rows"] == {"in an unfinished period": 1}


def test_without_a_dropout_rule_silence_is_the_default_action():
    result = import_rows(("a", 0, "workout"), dropout=None, export_end="2026-03-24")
    assert list_actions(result) == {"a": "ess"}


def test_every_row_is_used_or_excluded_for_one_reason():
    result = import_rows(
        *[("a", 7 * week, "workout") for week in range(14)],
        *[("b", 0, "workout"), ("b", 8, "cancel"), ("b", 9, "workout"), ("b", 20, "open")],
        *[("c", 0, "cancel"), ("", 0, "open"), ("a", "", "open"), ("a", 1, ""), ("a", 200, "open")],
        actions={"quit": "cancel", "exercise": ["Workout", "run"]},
        export_end="2026-07-01",
    )
    assert list_actions(result) == {"a": "e" * 12, "b": "eq"}
    assert {reason: rows.tolist() for reason, rows in result.excluded_rows.items()} == {
        "after the episode ended": [13, 14, 18],
        "overridden by another action": [17],
        "from an unavailable action on": [19],
        "without a person": [20],
        "without a time": [21],
        "without an event type": [22],
        "after export_end": [23],
    }
    assert result.to_dict()["used_rows"] == 14
    assert (result.endings, result.censored) == ({"completed": 1, "dropped_out": 1}, 0)
    assert [w.code for w in result.warnings] == ["absent_event_type", "unavailable_action"]


def test_periods_follow_the_local_clock_across_daylight_saving_time():
    rows = [("a", "2026-03-23T10:00+01:00", "workout"), ("a", "2026-03-30T10:30+02:00", "workout")]
    assert list_actions(import_rows(*rows)) == {"a": "e"}
    assert list_actions(import_rows(*rows, time_zone="Europe/Berlin")) == {"a": "ee"}
    local = [(person, time[:16], kind) for person, time, kind in rows]
    assert list_actions(import_rows(*local, time_zone="Europe/Berlin")) == {"a": "ee"}


def test_calendar_days_in_each_persons_time_zone():
    times = ["2026-03-02T14:00Z", "2026-03-02T16:00Z"]
    zones = {"a": "Asia/Tokyo", "b": "Europe/London"}
    rows = [(person, time, "workout", zone) for person, zone in zones.items() for time in times]
    result = import_rows(*rows, period="1 day", period_start="midnight", time_zone="properties")
    assert list_actions(result) == {"a": "ee", "b": "e"}


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns", "datetime"])
def test_unix_times_in_any_unit(unit):
    events = build_events(("a", 0, "workout"), ("a", 14, "workout"))
    times = pd.to_datetime(events["timestamp"])
    events["timestamp"] = times if unit == "datetime" else times.dt.as_unit(unit).astype("int64")
    assert list_actions(tm.import_events(MAPPING, events=events, world=WORLD)) == {"a": "ese"}


def test_variables_are_logged_derived_or_unknown():
    result = import_rows(
        ("a", 0, "workout", "{}"),
        ("a", 9, "workout", '{"survey": {"pain": 1}}'),
        ("a", 8, "open", {"survey": {"pain": "0"}}),
        ("a", 14, "workout", '{"survey": {"pain": 2}}'),  # Two levels in one week are impossible.
        variables={"pain": "properties.survey.pain"},
    )
    states = result.log[["week", "habit", "pain"]].fillna(-1).to_numpy().tolist()
    assert states == [[1, 0, 1], [2, 1, 0], [3, -1, -1]]
    assert result.warnings[0].values == {"variable": "pain", "periods": 1}
    assert "row 4" in result.warnings[0].message


@pytest.mark.parametrize(
    ("row", "keys", "message"),
    [
        (("a", 1, "open", '{"pain": 7}'), {"variables": {"pain": "properties.pain"}}, "row 9.*'7'"),
        (("a", 1, "open", '{"pain": '), {"variables": {"pain": "properties.pain"}}, "valid JSON"),
        (("a", 1, "open"), {"variables": {"pain": "properties.pian"}}, "no event has a value"),
        (("a", 1, "open"), {"variables": {"pian": "properties.pain"}}, "Did you mean 'pain'"),
        (("a", 1, "open"), {"actions": {"exercise": "workouts"}}, "Did you mean 'workout'"),
        (("a", 1, "open"), {"period": 7}, "no positive duration"),
        (("a", 1, "open"), {"period": "1 second"}, "Lengthen the period"),
        (("a", 1, "open"), {"time_zone": "Mars"}, "nor a time zone"),
        (("a", "1970-01-01", "open"), {}, "row 9.*over a year before"),
        (("a", "2099-01-01", "open"), {}, "row 9.*over a year after"),
    ],
)
def test_bad_input_names_its_cause(row, keys, message):
    with pytest.raises(InputError, match=message):
        import_rows(*[("a", day, "workout") for day in range(8)], row, **keys)


def test_a_simulated_export_gives_back_the_true_decisions():
    events, _, truth = runpy.run_path(EXAMPLE / "simulate.py")["simulate_export"](100, seed=1)
    result = tm.import_events(
        EXAMPLE / "mapping.toml", events=events.sample(frac=1, random_state=0)
    )
    log = read_behavior_log(result.world, result, allow_hidden=True)
    keys = pd.MultiIndex.from_arrays([np.array(log.people)[log.person], log.step])
    expected = truth.astype({"person": str}).set_index(["person", "step"]).loc[keys]
    assert result.log["action"].tolist() == expected["action"].tolist()
    set_index, offsets, states = log.candidates
    for index, name in zip(set_index, expected["state"], strict=True):
        assert result.world.get_state_index(name) in states[offsets[index] : offsets[index + 1]]
    assert min(result.censored, result.silent_dropouts, result.endings["completed"]) > 0
    assert log.unfinished_episode_count > 0


def test_a_world_without_variables_gets_a_column_of_states(ankle_file):
    mapping = MAPPING | {"default_action": "push_hard", "dropout": None}
    events = build_events(("a", 0, "workout"), ("a", 7, "workout"), ("b", 0, "workout"))
    result = tm.import_events(mapping, events=events, world=ankle_file)
    assert result.log["state"].isna().tolist() == [False, True, False]
    assert [warning.code for warning in result.warnings] == ["unknown_states"]


def test_the_command_writes_a_log_and_a_report(cli, tmp_path):
    log, out = tmp_path / "log.csv", tmp_path / "report"
    cli("import-events", str(EXAMPLE / "mapping.toml"), "--log", str(log), "--out", str(out))
    content = json.loads((out / "result.json").read_text())
    assert len(read_behavior_log(WORLD, log, allow_hidden=True)) == content["decisions"]
    row_count = len(pd.read_csv(EXAMPLE / "events.csv"))
    assert content["used_rows"] + sum(content["excluded_rows"].values()) == row_count


def test_a_dropout_that_is_allowed_at_once_is_reported_as_unobservable():
    rows = ("gone", 0, "open"), ("back", 0, "open"), ("back", 35, "workout")
    assert not import_rows(*rows).warnings
    result = import_rows(*rows, dropout={"action": "skip", "timeout": "21 days"})
    assert [warning.code for warning in result.warnings] == ["unobservable_dropout"]
