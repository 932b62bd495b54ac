"""The published worlds, against an independent exact solver."""

import json
from pathlib import Path

import numpy as np
import pytest

import traitmap as tm

REFERENCE = json.loads((Path(__file__).parent.parent / "reference" / "worlds.json").read_text())
WORLDS = REFERENCE["worlds"] | REFERENCE["composites"]
each_world = pytest.mark.parametrize(("name", "expected_world"), WORLDS.items(), ids=list(WORLDS))


@each_world
def test_defaults_and_probes(name, expected_world):
    world = tm.load_world(name)
    assert expected_world["parameters"].items() <= {**world.parameters, **world.options}.items()
    for probe in expected_world["probes"]:
        plan = tm.solve(world, discount=probe["gamma"], confidence=probe["p"])
        assert plan.behavior == probe["behaviour"]
        assert plan.start_value == pytest.approx(probe["start_value"], rel=1e-9, abs=0)


@each_world
def test_class_switches_and_grid(name, expected_world):
    behavior_map = tm.behavior_map(name)
    assert behavior_map.map_class == expected_world["class"]
    for edge, switches in expected_world["switches"].items():
        expected = [(pytest.approx(s["at"], abs=1e-6), s["below"], s["above"]) for s in switches]
        assert behavior_map.switches[edge] == expected
    grid = [
        [expected_world["behaviours"][int(digit)] for digit in row]
        for row in expected_world["grid_20x20"]
    ]
    assert behavior_map.raster(20).to_numpy().tolist() == grid


@pytest.mark.parametrize("name", REFERENCE["worlds"])
def test_classes_on_other_ranges(name):
    for case in WORLDS[name]["other_ranges"]:
        behavior_map = tm.behavior_map(
            name, discount=case["gamma_range"], confidence=case["p_range"]
        )
        assert behavior_map.map_class == case["class"]


@pytest.mark.parametrize("name", WORLDS)
def test_traced_boundaries_are_as_sharp_as_a_fine_grid(name):
    behavior_map = tm.behavior_map(name)
    pixel = 0.59 / 2000
    inner = [curve.points for curve in behavior_map.curves if min(curve.left, curve.right) >= 0]
    between = np.concatenate([(points[1:] + points[:-1]) / 2 for points in inner])
    around = between[:, None] + pixel * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    x, y = around.clip(0.4, 0.99).T
    behaviors = tm.solve(name, discount=x, confidence=y).behavior
    assert (behaviors != behaviors[0]).any(axis=0).all()
