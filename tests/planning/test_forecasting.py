"""Forecasts against the reference answers, closed forms and simulated logs."""

import json
from pathlib import Path

import numpy as np
import pytest

import traitmap as tm
from traitmap.planning import as_population, predict_behavior_rates
from traitmap.planning.populations.serialization import FIT_VERSION, encode_population
from traitmap.storage import save_tree, to_json
from traitmap.worlds import world_from_transitions

CASES = json.loads((Path(__file__).parents[1] / "reference" / "programs.json").read_text())["cases"]
PEOPLE = {"discount": (0.6, 0.99), "confidence": (0.5, 0.95)}


def build_attempt_world(**details):
    outcomes = [("won", "confidence * ease"), ("lost", "1 - confidence * ease")]
    transitions, terminal = [("a", "try", outcomes)], ["won", "lost"]
    return world_from_transitions(
        transitions, start="a", terminal=terminal, parameters={"ease": 1}, **details
    )


@pytest.mark.parametrize("case", CASES)
def test_the_reference_cases_match(case):
    (variant,) = tm.forecast_outcomes("exercise", **case["settings"]).to_dict()["variants"]
    for key in ("endings", "retention", "action_counts"):
        assert variant[key] == pytest.approx(case[key], abs=1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        {"perseveration": 1.5, "lapse": 0.05, "ability": 0.6},
        {"agent": "sophisticated", "present_bias": 0.6, "horizon": 7},
        {"agent": "committed", "impatience": 0.2},
        {"agent": "q_learning"},
    ],
)
def test_a_forecast_matches_a_simulated_log(settings):
    world, count = tm.load_world("exercise", rationality=1, **settings), 20_000
    population = tm.Population.of(64, **PEOPLE)
    (variant,) = tm.forecast_outcomes(world, population).variants
    log = tm.simulate(world, population, people=count, episodes=1, seed=1).log
    counts = log["action"].value_counts() / count
    assert variant.action_counts == pytest.approx(counts.to_dict(), abs=0.12)
    arrivals = log.groupby(["step", "state"], observed=True).size() / count
    occupancy = variant.occupancy.set_index(["step", "state"])["probability"]
    assert abs(occupancy.reindex(arrivals.index, fill_value=0) - arrivals).max() < 0.015
    assert occupancy.groupby("step").sum().to_numpy() == pytest.approx(1)
    by_step = log[log["step"] > 0].groupby("step")
    retention = by_step.size().to_numpy() / count
    assert variant.retention[: len(retention)] == pytest.approx(retention, abs=0.015)
    assert variant.variable_means["habit"][:3] == pytest.approx(
        by_step["habit"].mean()[:3], abs=0.05
    )

    people = log.groupby("person", observed=True)
    has_dropped_out = people["next_state"].last() == "dropped_out"
    workouts = (log["action"] == "exercise").groupby(log["person"], observed=True).sum()
    rates = predict_behavior_rates(world, population)
    assert rates["drops_out"] == pytest.approx(has_dropped_out.mean(), abs=0.015)
    adheres = (workouts >= 10) & ~has_dropped_out
    assert rates.get("adheres", 0) == pytest.approx(adheres.mean(), abs=0.015)


def test_designs_are_compared_with_the_first_and_override_the_population():
    population = tm.Population({"ability": [0.2, 0.6], "ease": 0.1}, [3, 1])
    result = tm.forecast_outcomes(build_attempt_world(), population, vary={"ease": [0.5, 1]})
    assert [variant.settings for variant in result.variants] == [{"ease": 0.5}, {"ease": 1}]
    assert result.differences[0].endings == pytest.approx({"won": 0.15, "lost": -0.15})
    assert "won is most probable with ease=1 (30.0%)" in result.summary()
    assert result.variants[0].intervals is result.variants[0].standard_errors is None


def test_worlds_with_different_endings_and_lengths_are_compared():
    result = tm.forecast_outcomes({"short": build_attempt_world(), "long": "exercise"})
    (difference,) = result.differences
    assert (difference.name, difference.baseline) == ("long", "short")
    assert difference.endings["won"] == pytest.approx(-0.8)
    assert sum(difference.endings.values()) == pytest.approx(0)
    assert json.loads(to_json(result.to_dict()))["differences"][0]["retention"] == [1]


def test_intervals_follow_the_replicates_through_a_saved_fit(tmp_path):
    import xarray as xr

    centers, offsets = np.linspace(0.4, 0.6, 101)[:, None], np.linspace(-0.3, 0.3, 5)
    replicates = {"confidence": centers + offsets}
    draws = {"confidence": replicates["confidence"].ravel(), "present_bias": 0.5}
    population = tm.Population(draws, replicates=replicates, agent="sophisticated")
    tree = xr.DataTree.from_dict({"population": encode_population(population)})
    save_tree(tree, tmp_path / "fit.nc", kind="fit", version=FIT_VERSION)
    assert as_population(tmp_path / "fit.nc").agent == "sophisticated"
    result = tm.forecast_outcomes(
        build_attempt_world(), tmp_path / "fit.nc", vary={"ease": [1, 0.5]}
    )
    assert result.variants[0].world.agent == "sophisticated"
    assert result.variants[0].intervals["endings"]["won"] == pytest.approx([0.41, 0.59])
    # The designs share each replicate, so the difference is far more certain than either.
    assert result.differences[0].intervals["endings"]["won"] == pytest.approx([-0.295, -0.205])
    assert tm.plot(result).axes


def test_a_learners_standard_error_is_binomial_and_it_improves_with_episodes():
    world = build_attempt_world(agent="q_learning")
    (variant,) = tm.forecast_outcomes(world, confidence=0.3, samples=2500).variants
    error = variant.standard_errors["endings"]["won"]
    assert error == pytest.approx(np.sqrt(0.3 * 0.7 / 2500), rel=0.05)
    assert variant.endings["won"] == pytest.approx(0.3, abs=4 * error)

    transitions = [("a", "good", [("won", 1, 1)]), ("a", "bad", [("lost", 1, -1)])]
    world = world_from_transitions(transitions, start="a", terminal=["won", "lost"])
    first, second = (
        tm.forecast_outcomes(world, agent="q_learning", episode=episode).variants[0].endings["won"]
        for episode in (1, 2)
    )
    assert (first, second) == pytest.approx((0.5, 1), abs=0.015)


def test_an_unbounded_episode_has_whole_counts_and_an_endless_one_a_warning():
    outcomes = [("done", 0.001), ("a", 0.999), ("loop", 0.0)]
    transitions = [("a", "try", outcomes), ("loop", "wait", [("loop", 1)])]
    world = world_from_transitions(transitions, start="a", terminal=["done"])
    result = tm.forecast_outcomes(world)
    assert result.variants[0].action_counts["try"] == pytest.approx(1000)
    assert result.variants[0].retention == pytest.approx(0.999 ** np.arange(1, 101))
    assert not result.warnings
    limited = tm.forecast_outcomes(world, steps=10).variants[0]
    assert limited.unfinished == pytest.approx(0.999**10)
    endless = tm.forecast_outcomes(world, start="loop")
    assert [warning.code for warning in endless.warnings] == ["unfinished_episodes"]
    assert endless.variants[0].action_counts["wait"] == pytest.approx(100)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vary": {"eas": [1]}}, "Did you mean 'ease'"),
        ({"vary": {"ease": []}}, "at least one value"),
        ({"vary": {"ease": [1]}, "ease": 1}, "both set and"),
        ({"vary": {"ease": np.linspace(0, 1, 300)}}, "limit of 256"),
        ({"steps": 0}, "steps"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(tm.InputError, match=message):
        tm.forecast_outcomes(build_attempt_world(), **arguments)


def test_the_command_writes_a_report(cli, tmp_path):
    arguments = "--population", "discount=0.5:0.99", "--vary", "burden=1,2", "--out", tmp_path
    result = cli("forecast", "exercise", *arguments, "--json")
    assert [variant["settings"] for variant in result["variants"]] == [{"burden": 1}, {"burden": 2}]
    assert {"forecast.png", "steps.csv", "occupancy.csv"} <= {p.name for p in tmp_path.iterdir()}
    assert len(cli("forecast", "wall", "chain", "--json")["differences"]) == 1
    assert "at least one world" in cli("forecast", status=2)
