import json
from pathlib import Path

import numpy as np
import pytest

import traitmap as tm
from traitmap.maps.sweeps.variants import Variants

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "worlds.json").read_text())


@pytest.fixture(autouse=True)
def use_one_process():
    with tm.parallel.workers(1):
        yield


def compute_effective_discount(discount, confidence):
    return discount * confidence / (1 - discount + discount * confidence)


@pytest.mark.parametrize("world", REFERENCE["worlds"])
def test_every_perturbation_matches_the_reference(world):
    panels = REFERENCE["worlds"][world]["perturbations"]
    vary = {}
    for case in panels["cases"]:
        vary.setdefault(case["parameter"], []).append(case["value"])
    result = tm.sweep(world, vary, **panels["base"])
    assert sum(map(len, result.maps.values())) == panels["total"]
    for case in panels["cases"]:
        actual = result.maps[case["parameter"]][case["value"]]
        assert actual.map_class == case["class"]
        for edge, switch_values in case["switches"].items():
            assert [switch.at for switch in actual.switches[edge]] == pytest.approx(
                switch_values, abs=2e-6
            )


def test_changes_of_class_match_the_closed_form():
    result = tm.sweep("big_small", {"small_fraction": (1e-5, 0.99)}, maps=3, height=2)
    corners = [
        compute_effective_discount(0.4, 0.4),
        compute_effective_discount(0.4, 0.99),
        compute_effective_discount(0.99, 0.4),
        compute_effective_discount(0.99, 0.99),
    ]
    expected = np.array(corners) ** 6
    assert [change.high for change in result.changes] == pytest.approx(expected, rel=1e-5)
    assert [change.above for change in result.changes] == [
        [1, 0, 0, 1],
        [1, 0, 1, 0],
        [0, 1, 1, 0],
        [0] * 4,
    ]


def test_changes_between_two_maps_of_the_same_class_are_found():
    narrow = tm.sweep("chain", {"burden": (-20, 0)}, maps=2).changes
    wide = tm.sweep("chain", {"burden": (-1000, 0)}, maps=2, burden=0)
    assert [item.map_class for item in wide.maps["burden"].values()] == [[0] * 4] * 2
    assert [1, 0, 1, 0] in [change.above for change in wide.changes]
    assert [item.high for item in wide.changes] == pytest.approx(
        [item.high for item in narrow], rel=1e-5
    )


@pytest.mark.parametrize(
    "vary", [{"burden": (-100, -50)}, {"horizon": [1]}, {"rationality": [1e-3]}]
)
def test_a_class_that_differs_from_the_base_map_is_not_called_robust(vary):
    result = tm.sweep("chain", vary, maps=2)
    assert result.changes[-1].above == result.base.map_class == [1, 0, 1, 0]
    assert "robust" not in result.summary()


def test_sizes_ranges_and_switches_vary():
    vary = {"width": (5, 12), "confidence.low": [0.05, 0.4], "agent": ["naive", "committed"]}
    size, end = tm.sweep("wall", vary, maps=2).changes
    assert size == ("width", 6, 7, [2, 0, 2, 0], [0, 0, 0, 0])
    assert compute_effective_discount(0.99, end.high) == pytest.approx(0.9274915, abs=1e-6)
    assert tm.sweep("cafe", {"merge": [True, False]}).changes[0][1:3] == (True, False)


@pytest.mark.parametrize(
    ("world", "name", "values"),
    [("exercise", "burden", [0, 1, 2.5, 4]), ("wall", "wall_reward", [-25, -20.08043, -5, 0])],
)
def test_maps_traced_together_equal_single_maps(world, name, values):
    x, y = np.random.default_rng(0).uniform(0.4, 0.99, (2, 5000))
    for value, actual in tm.sweep(world, {name: values}).maps[name].items():
        expected = tm.behavior_map(world, **{name: value})
        assert tm.compare(actual, expected).same_topology
        assert actual.behaviors == pytest.approx(expected.behaviors, abs=1e-4)
        solved = tm.solve(world, discount=x, confidence=y, **{name: value}).behavior
        assert (actual.label(x, y) == solved).all()


def test_an_interrupted_sweep_resumes(tmp_path, monkeypatch):
    calls, trace_maps = [], Variants.trace_maps

    def interrupt_second_batch(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return trace_maps(*arguments)

    vary = {"burden": (-3, -1)}
    uninterrupted = tm.sweep("chain", vary, maps=14)
    monkeypatch.setattr(Variants, "trace_maps", interrupt_second_batch)
    with pytest.raises(KeyboardInterrupt):
        tm.sweep("chain", vary, maps=14, checkpoint=tmp_path / "work")
    resumed = tm.sweep("chain", vary, maps=14, checkpoint=tmp_path / "work")
    assert len(calls) == 3
    assert resumed.to_dict() == uninterrupted.to_dict()
    assert not (tmp_path / "work").exists()


def test_the_command_writes_its_report(cli, tmp_path):
    content = cli("sweep", "wall", "--vary", "wall_reward=-25,-10", "--json", "--out", tmp_path)
    assert [item["class"] for item in content["maps"]["wall_reward"]] == [[0] * 4, [2, 0, 2, 0]]
    assert {"sweep.png", "maps.csv", "changes.csv"} <= {file.name for file in tmp_path.iterdir()}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "Try: goal_reward"),
        (["--vary", "widht=3:9"], "Did you mean 'width'"),
        (["--vary", "width=3.5,4"], "whole number"),
        (["--vary", "discount=0.1:0.5"], "is an axis"),
        (["--vary", "discount.low=0.5,1"], "from low to high"),
        (["--vary", "goal_reward=1,many"], "must be a number"),
        (["--vary", "goal_reward=1:9", "--maps", "1"], "maps"),
    ],
)
def test_invalid_options_are_explained(cli, options, message):
    assert message in cli("sweep", "wall", *options, status=2)
