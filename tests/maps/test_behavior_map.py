from pathlib import Path

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.optimize import brentq

import traitmap as tm
from tests.solvers.dense_reference import random_world
from traitmap.worlds import world_from_transitions

SAVED = Path(__file__).parent.parent / "saved"


def compute_boundary_discount(k, confidence):
    """Where a failure leaves the state unchanged, every boundary has this form."""
    return k / (confidence + k * (1 - confidence))


def create_one_step_world(reward, **parameters):
    transitions = [("start", "stop", [("no",)]), ("start", "go", [("yes", 1, reward)])]
    return world_from_transitions(
        transitions, start="start", terminal=["no", "yes"], parameters=parameters
    )


def test_switches_and_areas_match_the_closed_form():
    behavior_map, k = tm.behavior_map("big_small"), 0.2 ** (1 / 6)
    assert behavior_map.switches["bottom"][0].at == pytest.approx(
        compute_boundary_discount(k, 0.4), abs=1e-9
    )
    assert behavior_map.switches["top"][0].at == pytest.approx(
        compute_boundary_discount(k, 0.99), abs=1e-9
    )
    area = quad(lambda p: compute_boundary_discount(k, p) - 0.4, 0.4, 0.99)[0] / 0.59**2
    assert behavior_map.behaviors == pytest.approx({"small": area, "big": 1 - area}, abs=2e-5)


@pytest.mark.parametrize("wall", [-20.08043, -20.0804364, -20.05])
def test_a_thin_band_with_one_policy_on_both_sides(wall):
    def compute_advantage(k):
        return 250 * k**3 + wall * (1 + k + k * k) - 250 * k**5

    ks = np.linspace(0.7, 0.75, 500_001)
    maximizer = ks[compute_advantage(ks).argmax()]
    edges = [
        compute_boundary_discount(brentq(compute_advantage, maximizer, end, xtol=1e-14), 0.4)
        for end in (0.5, 0.9)
    ]
    behavior_map = tm.behavior_map("wall", wall_reward=wall)
    assert [switch.at for switch in behavior_map.switches["bottom"]] == pytest.approx(
        edges, abs=1e-8
    )
    assert behavior_map.map_class == [2, 0, 2, 0]
    assert [region.behavior for region in behavior_map.regions].count("through") == 1
    assert behavior_map.label(np.mean(edges), 0.4) == "through"


def test_a_small_island_between_the_grid_points():
    behavior_map = tm.behavior_map(
        create_one_step_world("0.002**2 - (discount - 0.7031)**2 - (confidence - 0.6123)**2")
    )
    assert behavior_map.map_class == [0, 0, 0, 0]
    assert behavior_map.behaviors["yes"] == pytest.approx(np.pi * 0.002**2 / 0.59**2, rel=0.05)


def test_switches_on_a_wide_axis_are_still_exact():
    behavior_map = tm.behavior_map(
        create_one_step_world("price - 1234.56789012", price=0), price=(0, 10_000)
    )
    assert behavior_map.switches["top"][0].at == pytest.approx(1234.56789012, abs=1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_random_worlds_agree_with_solving_each_user(seed):
    world = random_world(seed, 15, endings=5, horizon=[None, 5][seed % 2])
    behavior_map = tm.behavior_map(world, discount=(0.05, 0.99), confidence=(0.05, 0.99))
    x, y = np.random.default_rng(seed).uniform(0.05, 0.99, (2, 20_000))
    expected = tm.solve(world, discount=x, confidence=y).behavior
    assert (behavior_map.label(x, y) == expected).all()
    assert (behavior_map.label(x, y, exact=False) == expected).mean() > 0.999
    assert sum(behavior_map.behaviors.values()) == pytest.approx(1)
    for region in behavior_map.regions:
        assert behavior_map.label(*region.point) == region.behavior


def test_any_two_parameters_are_axes(ankle_file):
    ranges = {"present_bias": (0.3, 1), "burden": (0, 4)}
    behavior_map = tm.behavior_map(ankle_file, horizon=20, agent="sophisticated", **ranges)
    raster = behavior_map.raster(15, 11)
    assert raster.dims == ("burden", "present_bias")
    grid = {"present_bias": raster.present_bias.data, "burden": raster.burden.data[:, None]}
    assert (raster.data == tm.solve(behavior_map.world, **grid).behavior).all()


def test_an_ignored_axis_is_reported():
    assert (
        "ignores confidence" in tm.behavior_map(create_one_step_world("discount - 0.5")).summary()
    )
    unmoved = tm.behavior_map("chain", disengage_prob=(0.1, 0.8))
    assert "does not change with disengage_prob" in unmoved.summary()
    assert tm.behavior_map("wall").to_dict()["ignored_axes"] == []


def test_improper_probabilities_anywhere_in_the_range_are_all_named():
    outcomes = [("end", "1.1 * confidence"), ("a", "1 - 1.1 * confidence")]
    world = world_from_transitions(
        [("a", "x", outcomes), ("a", "y", outcomes)], start="a", terminal=["end"]
    )
    assert tm.behavior_map(world, confidence=(0.1, 0.9)).map_class == [0, 0, 0, 0]
    with pytest.raises(tm.InputError, match=r"(?s)action 'x'.*confidence.*action 'y'"):
        tm.behavior_map(world)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"discount": (0.5, 1)}, "needs a horizon"),
        ({"discount": (0.9, 0.4)}, "from low to high"),
        ({"discount": 0.9}, "two axes"),
        ({"height": (2, 5)}, "only be set or swept"),
        ({"rationality": (0, np.inf)}, "finite range"),
        ({"goal_rewad": (0, 1)}, "Did you mean 'goal_reward'"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(tm.InputError, match=message):
        tm.behavior_map("wall", **settings)


def test_points_off_the_map_are_rejected():
    with pytest.raises(tm.InputError, match=r"only discount 0\.4 to 0\.99"):
        tm.behavior_map("chain").label(0.1, 0.5)


@pytest.mark.parametrize("world", ["cafe_three_way", "gymnasium:FrozenLake-v1"])
def test_save_and_load(world, tmp_path):
    behavior_map = tm.behavior_map(world)
    behavior_map.save(tmp_path / "map.nc")
    loaded = tm.BehaviorMap.load(tmp_path / "map.nc")
    assert loaded.to_dict() == behavior_map.to_dict()
    assert loaded.raster(50).equals(behavior_map.raster(50))
    assert tm.solve(tmp_path / "map.nc").start_value == tm.solve(world).start_value


def test_a_map_with_behaviors_from_a_function_loads_whole(tmp_path):
    world = tm.load_world("wall").with_behaviors(lambda path: f"{len(path.actions)} steps")
    behavior_map = tm.behavior_map(world)
    behavior_map.save(tmp_path / "map.nc")
    loaded = tm.BehaviorMap.load(tmp_path / "map.nc")
    assert loaded.behaviors == behavior_map.behaviors
    assert "4 steps" in loaded.summary()
    assert loaded.raster(300).equals(behavior_map.raster(300, exact=False))


def test_a_map_of_version_1_opens():
    assert tm.BehaviorMap.load(SAVED / "map-v1.nc").map_class == [1, 0, 1, 1]


def test_a_version_2_map_keeps_its_program():
    behavior_map = tm.BehaviorMap.load(SAVED / "map-v2.nc")
    assert behavior_map.map_class == [1, 1, 2, 0]
    assert (
        behavior_map.label(0.95, 0.9)
        == tm.solve(behavior_map.world, discount=0.95, confidence=0.9).behavior
        == "adheres"
    )
    assert list(behavior_map.world.variable_specs) == ["week", "habit", "pain"]


@pytest.mark.parametrize("world", ["chain", "wall", "big_small", "cliff"])
def test_labels_agree_with_solve_at_confidence_0_and_1(world):
    behavior_map = tm.behavior_map(world, discount=(0, 0.99), confidence=(0, 1), resolution=8)
    discount, confidence = np.linspace(0, 0.99, 23), np.array([[0.0], [1.0]])
    expected = tm.solve(world, discount=discount, confidence=confidence).behavior
    np.testing.assert_array_equal(behavior_map.label(discount, confidence), expected)
