import numpy as np
import pytest

import traitmap as tm
from tests.maps.synthetic_maps import format_disk, trace_synthetic_map
from traitmap.maps import atlas, margin, reveals


@pytest.mark.parametrize(
    ("world", "atom", "same_topology"),
    [
        ("chain", "big_small", True),
        ("gambler_pf", "cliff", True),
        ("wall", "wall", True),
        ("cafe_three_way", "wall", False),
        ("cliff_disengage", None, None),
    ],
)
def test_a_map_and_its_counts_get_the_same_advice(world, atom, same_topology):
    behavior_map = tm.behavior_map(world)
    entry = atlas(behavior_map)
    assert (entry.atom, entry.same_topology) == (atom, same_topology)
    assert atlas(behavior_map.map_class).advice == entry.advice
    assert entry.advice in behavior_map.summary()
    assert behavior_map.to_dict()["atlas"]["atom"] == atom


def test_the_atlas_command_takes_counts_or_a_world(cli, tmp_path):
    assert cli("atlas", 2, 1, 1, 0, "--json")["parts"] == {"big_small": 1, "cliff": 1}
    assert "try confidence first" in cli("atlas", "[0, 1, 0, 1]")
    assert cli("atlas", "cafe", "--json", "--out", tmp_path)["atom"] == "big_small"
    assert "just once" in cli("atlas", 1, 0, 0, 0, status=2)
    assert "four counts" in cli("atlas", 1, 0, status=2)
    assert "whole number" in cli("atlas", "1,0,1.5,0", status=2)


def test_the_cliffs_class_is_fragile():
    actual = margin(tm.behavior_map("cliff"))
    assert (actual.axis, actual.end) == ("confidence", "high")
    assert actual.at == pytest.approx(0.989673, abs=1e-6)
    assert actual.wide_class == [0, 2, 0, 1]
    assert "fragile" in actual.summary()


@pytest.mark.parametrize("world", ["wall", "big_small", "cafe", "gambler_pf", "cliff_disengage"])
def test_the_class_changes_at_its_margin_and_not_before(world):
    behavior_map = tm.behavior_map(world)
    actual = margin(behavior_map)

    def compute_class(offset):
        ends = (0.4, actual.at - offset) if actual.end == "high" else (actual.at + offset, 0.99)
        return tm.behavior_map(world, **{actual.axis: ends}).map_class

    assert compute_class(-1e-5) == behavior_map.map_class != compute_class(1e-5)


def test_an_island_near_an_edge_narrows_the_margin():
    actual = margin(trace_synthetic_map(a="0", b=format_disk(0.5, 0.25, 0.2)))
    assert (actual.axis, actual.end, actual.at) == ("y", "low", pytest.approx(0.05, abs=1e-5))
    assert margin(trace_synthetic_map(a="0")).share is None


def test_bits_match_their_closed_forms():
    upright = reveals(trace_synthetic_map(a="0", b="x - 0.25"))
    assert upright.bits == pytest.approx({"x": 2 - 0.75 * np.log2(3), "y": 0}, abs=1e-6)
    assert upright.needs_questionnaire == ["y"]
    assert "To learn y, use a questionnaire" in upright.summary()
    bits = 1 - 1 / (2 * np.log(2))
    assert reveals(trace_synthetic_map(a="0", b="x - y")).bits == pytest.approx(
        {"x": bits, "y": bits}, abs=1e-3
    )


def test_a_behavior_with_two_regions_implies_two_intervals():
    around = reveals(tm.behavior_map("wall")).intervals["around"]
    assert np.ravel(around["discount"]) == pytest.approx([0.4, 0.6528668, 0.9281645, 0.99])
    assert around["confidence"] == [(0.4, 0.99)]


def test_a_saved_map_whose_behaviors_were_a_function_reads_the_same(tmp_path):
    world = tm.load_world("chain").with_behaviors(lambda path: path.actions[0])
    behavior_map = tm.behavior_map(world)
    behavior_map.save(tmp_path / "map.nc")
    assert tm.BehaviorMap.load(tmp_path / "map.nc").summary() == behavior_map.summary()
