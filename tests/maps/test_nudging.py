import numpy as np
import pytest
from scipy.optimize import brentq

import traitmap as tm
from tests.maps.synthetic_maps import format_disk, trace_synthetic_map


def find_root(function, low, high):
    return brentq(function, low, high, xtol=1e-14)


def compute_wall_advantage(k):
    return 250 * k**3 - 10 * (1 + k + k**2) - 250 * k**5


# The values of k = γp / (1 - γ + γp) between which each behavior holds.
BANDS = {
    ("big_small", "big"): (0.2 ** (1 / 6), 1),
    ("wall", "through"): (
        find_root(compute_wall_advantage, 0.3, 0.7),
        find_root(compute_wall_advantage, 0.7, 1),
    ),
    ("chain", "exercise"): (find_root(lambda k: 15 * k**3 - 1 - k - k**2, 0, 1), 1),
}


def compute_boundary_discount(k, confidence):
    return k / (confidence + k * (1 - confidence))


@pytest.fixture(scope="module")
def wall():
    return tm.behavior_map("wall")


@pytest.mark.parametrize(("world", "to"), BANDS)
def test_least_and_most_match_the_closed_forms(world, to):
    behavior_map = tm.behavior_map(world)
    for discount, confidence in np.random.default_rng(1).uniform(0.4, 0.99, (12, 2)):
        along = tm.nudge(behavior_map, to, discount=discount, confidence=confidence).along
        k = np.array(BANDS[world, to])
        with np.errstate(divide="ignore"):
            confidences = k * (1 - discount) / (discount * (1 - k))
        bands = (discount, compute_boundary_discount(k, confidence)), (confidence, confidences)
        for reach, (initial, band) in zip(along.values(), bands, strict=True):
            low, high = band.clip(0.4, 0.99) - initial
            if low == high:
                assert reach is None
            else:
                expected = np.clip(0, low, high), max(low, high, key=abs)
                assert reach[:2] == pytest.approx(expected, abs=1e-8)


def test_the_nearer_of_two_regions_is_chosen(wall):
    reach = tm.nudge(wall, "around", discount=0.9, confidence=0.5).along["discount"]
    assert reach.least == pytest.approx(
        compute_boundary_discount(BANDS["wall", "through"][1], 0.5) - 0.9
    )
    assert reach[1:4] == (pytest.approx(0.09), ["through", "around"], None)
    assert tm.nudge(wall, "through", discount=0.45).along["discount"].beyond == "around"


@pytest.mark.parametrize("cost", [0.05, 0.3, 0.4, 0.5, 3])
def test_the_cheapest_change_matches_a_fine_search(wall, cost):
    user = {"discount": 0.42, "confidence": 0.45}
    change, actual_cost = tm.nudge(wall, "through", costs={"confidence": cost}, **user).cheapest
    confidences = np.linspace(0.45, 0.99, 100_001)
    discounts = compute_boundary_discount(BANDS["wall", "through"][0], confidences)
    assert actual_cost == pytest.approx(
        (discounts - 0.42 + cost * (confidences - 0.45)).min(), abs=1e-5
    )
    assert tm.solve("wall", **{n: user[n] + change.get(n, 0) for n in user}).behavior == "through"


def test_an_island_takes_a_joint_change():
    result = tm.nudge(trace_synthetic_map(a="0", b=format_disk(0.7, 0.7, 0.1)), "b", x=0.1, y=0.2)
    assert result.along == {"x": None, "y": None}
    assert result.cheapest.cost == pytest.approx(1.1 - 0.1 * 2**0.5, abs=1e-5)


def test_parameters_are_levers():
    k = 0.5 * 0.8 / (1 - 0.5 + 0.5 * 0.8)
    result = tm.nudge("big_small", "big", discount=0.5, costs={"small_fraction": 0.1})
    assert result.others["small_fraction"][:2] == pytest.approx((k**6 - 0.2, -0.2))
    assert result.others["big_reward"] is None
    assert list(result.cheapest.change) == ["small_fraction"]


def test_a_nudge_of_confidence_leaves_ability_alone():
    user = {"discount": 0.95, "confidence": 0.5}
    result = tm.nudge("gambler_pc", "continue", costs={"discount": 100}, **user)
    assert list(result.cheapest.change) == ["confidence"]
    believed = 0.5 + result.cheapest.change["confidence"]
    real = tm.solve("gambler_pc", discount=0.95, confidence=believed, ability=0.5).endings
    assert list(result.endings["after"].values()) == pytest.approx(real.data)
    assert result.endings["before"]["4"] == pytest.approx(0.8)


def test_a_nudge_carries_over_as_the_boundaries_that_it_crosses(wall):
    result = tm.nudge("cafe_three_way", "vegan", discount=0.45, confidence=0.5).carry(wall)
    reach = result.along["discount"]
    assert reach.crosses == ["around", "through", "around"]
    assert reach.least == pytest.approx(
        compute_boundary_discount(BANDS["wall", "through"][1], 0.5) - 0.45
    )
    carried = tm.nudge("big_small", "big", discount=0.7).carry("chain")
    assert (carried.behavior, carried.target.behavior) == ("disengage", "exercise")
    with pytest.raises(tm.InputError, match="no counterpart"):
        tm.nudge(wall, "through", discount=0.45).carry("cliff")


def test_an_unreachable_behavior_gets_an_answer(cli):
    options = "nudge", "big_small", "--to", "big", "--x", "discount=0.4:0.6"
    content = cli(*options, "--set", "discount=0.5", "--json")
    assert content["along"] == {"discount": None, "confidence": None}
    assert content["cheapest"] is None
    assert "Nobody with discount 0.4 to 0.6" in cli(*options, "--set", "discount=0.5")


def test_the_command_reads_a_saved_map_and_writes_its_report(cli, wall, tmp_path):
    wall.save(tmp_path / "map.nc")
    options = "--to", "through", "--set", "discount=0.45", "--json"
    content = cli("nudge", "wall", *options, "--out", tmp_path)
    low, high = compute_boundary_discount(np.array(BANDS["wall", "through"]), 0.8) - 0.45
    assert content["along"]["discount"] == pytest.approx({"least": low, "most": high})
    assert cli("nudge", tmp_path / "map.nc", *options)["along"] == content["along"]
    assert cli("nudge", "wall", *options, "--carry", "cafe_three_way")["to"] == "noodle"
    assert (tmp_path / "levers.csv").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "thru"], "Did you mean 'through'"),
        (["--to", "around", "--cost", "discont=1"], "Did you mean 'discount'"),
        (["--to", "around", "--cost", "discount=0"], "above 0"),
        (["--to", "around", "--lever", "width=3:9"], "to move"),
        (["--to", "around", "--effect", "0.1"], "population"),
        (["--to", "around", "--y", "rationality=0:9"], "--set rationality"),
        (["--to", "around", "--population", "discount=0.5:0.9", "--spread", "-1"], "0 or more"),
    ],
)
def test_invalid_options_are_explained(cli, options, message):
    assert message in cli("nudge", "wall", *options, status=2)


def test_the_cheapest_change_lands_on_a_behavior_that_only_ties_show():
    behavior_map = tm.behavior_map("wall", discount=(0, 0.99))
    assert tm.nudge(behavior_map, "other", discount=0.3).cheapest.change == {"discount": -0.3}


def test_a_user_outside_the_ranges_gets_the_true_distance():
    k = 0.2 ** (1 / 6)
    needed = k * (1 - 0.95) / (0.95 * (1 - k))
    reach = tm.nudge("big_small", "big", discount=0.95, confidence=0.1).along["confidence"]
    assert reach.least == pytest.approx(needed - 0.1, abs=1e-8)
