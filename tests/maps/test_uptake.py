from types import SimpleNamespace

import numpy as np
import pytest

import traitmap as tm
from tests.maps.synthetic_maps import trace_synthetic_map
from traitmap.results import ResultWarning


def solve_shifted_users(world, to, people, lever, effect, spread, limits=(0.4, 0.99), copies=8):
    """Shift each user by sampled effects, and solve before and after."""
    users = {name: values.repeat(copies) for name, values in people.draws.items()}
    initial, weights = users[lever], people.weights.repeat(copies) / copies
    shifted = initial + np.random.default_rng(0).normal(effect, spread, len(initial))
    shifted = shifted.clip(np.minimum(limits[0], initial), np.maximum(limits[1], initial))
    before = tm.solve(world, **users).behavior == to
    after = tm.solve(world, **users | {lever: shifted}).behavior == to
    return weights @ before, weights @ (after & ~before), weights @ (before & ~after)


@pytest.mark.parametrize("lever", ["discount", "confidence"])
@pytest.mark.parametrize(("effect", "spread"), [(0.15, 0), (-0.2, 0), (0.1, 0.1)])
def test_proportions_match_solving_every_user(ankle_file, lever, effect, spread):
    people = tm.Population.of(4000, discount=(0.3, 0.995), confidence="beta(5, 2)")
    result = tm.nudge(ankle_file, "overtrains", population=people, effect=effect, spread=spread)
    expected = solve_shifted_users(ankle_file, "overtrains", people, lever, effect, spread)
    actual = result.share, *result.responses[lever].given[1:]
    assert actual == pytest.approx(expected, abs=5e-3 if spread else 1e-3)


@pytest.mark.parametrize("lever", ["discount", "burden"])
def test_users_who_differ_off_the_map_are_solved_exactly(ankle_file, lever):
    draws = tm.Population.of(300, discount=(0.4, 0.99), present_bias=(0.7, 1), burden=(0, 2)).draws
    people = tm.Population(
        draws, np.arange(300), warnings=[ResultWarning("few", "Too few choices.")]
    )
    fit = SimpleNamespace(population=people)
    result = tm.nudge(ankle_file, "quits", population=fit, effect=-0.2, levers={"burden": (0, 2)})
    assert "Warning: From the fit: Too few choices." in result.summary()
    limits = (0, 2) if lever == "burden" else (0.4, 0.99)
    expected = solve_shifted_users(ankle_file, "quits", people, lever, -0.2, 0, limits, copies=1)
    assert (result.share, *result.responses[lever].given[1:]) == pytest.approx(expected)


def test_the_best_effect_aims_at_the_middle_of_a_band():
    band = trace_synthetic_map(a="0", b="0.01 - (x - 0.6)**2")
    people = {"x": (0.1, 0.3), "y": (0, 1)}
    result = tm.nudge(band, "b", population=people, spread=0.05)
    assert result.first == "x"
    assert result.advised.effect == pytest.approx(0.4, abs=0.005)
    assert result.responses["y"].best == (0, 0, 0)
    assert tm.nudge(band, "b", population=people).advised.converted > 0.98


def test_the_best_effect_stops_where_the_gain_levels_off():
    result = tm.nudge(trace_synthetic_map(a="0", b="x - 0.6"), "b", population={"x": (0.2, 0.4)})
    assert result.advised[:2] == pytest.approx((0.4, 1), abs=0.011)


def test_an_unreachable_behavior_converts_nobody():
    result = tm.nudge("wall", "other", population={"discount": (0.4, 0.99)}, effect=0.1)
    assert (result.share, result.first) == (0, None)
    assert "Nobody" in result.summary()


def test_the_command_takes_a_table(cli, ankle_file, tmp_path):
    table = tmp_path / "people.csv"
    table.write_text("person,discount,confidence\na,0.6,0.5\nb,0.45,0.5\nc,0.95,0.9\nd,0.7,0.5\n")
    options = "--to", "steady", "--population", table, "--effect", "discount=0.2"
    content = cli("nudge", ankle_file, *options, "--json", "--out", tmp_path)
    assert (content["share"], content["first"]) == (0.25, "discount")
    assert content["levers"]["discount"]["given"] == {"effect": 0.2, "converted": 0.5, "harmed": 0}
    assert content["endings"]["before"]["recovered"] == pytest.approx(0.25)
    assert content["endings"]["after"]["recovered"] == pytest.approx(0.75)
    assert (tmp_path / "nudge.png").exists()


def test_the_endings_before_a_nudge_equal_the_forecast():
    people = tm.Population.of(discount=(0.4, 0.99), confidence=(0.4, 0.99))
    uptake = tm.nudge("exercise", "adheres", population=people, effect=0.1, burden=1.5)
    (expected,) = tm.forecast_outcomes("exercise", people, burden=1.5).variants
    for name, probability in expected.endings.items():
        assert uptake.endings["before"][name] == pytest.approx(probability, abs=1e-9)
    assert 'Of the real endings, "' in uptake.summary()


def test_an_ending_as_the_target_names_the_behaviors_that_reach_it():
    with pytest.raises(tm.InputError, match=r"'completed' is an ending.*adheres"):
        tm.nudge("exercise", "completed")
