from itertools import combinations

import numpy as np
import pytest

import traitmap as tm
from tests.maps.synthetic_maps import SYNTHETIC_MAPS, format_disk, trace_synthetic_map, warp_rewards
from traitmap.maps.geometry.topology import Topology

# Tangents that are all but horizontal are told from near misses only if they are exactly so.
HORIZONTAL_TANGENTS = ("touching stacked", "touching a level line")


@pytest.fixture(scope="module")
def maps():
    return {name: trace_synthetic_map(**rewards) for name, (rewards, *_) in SYNTHETIC_MAPS.items()}


@pytest.mark.parametrize("name", SYNTHETIC_MAPS)
def test_a_synthetic_map_has_its_regions_junctions_and_islands(maps, name):
    topology = Topology(maps[name])
    actual = len(topology.regions), len(topology.find_junctions()), len(topology.find_islands())
    assert actual == SYNTHETIC_MAPS[name][1:]


@pytest.mark.parametrize(
    "name", [name for name in SYNTHETIC_MAPS if name not in HORIZONTAL_TANGENTS]
)
def test_warping_and_renaming_keep_the_topology(maps, name):
    rewards = warp_rewards(SYNTHETIC_MAPS[name][0], np.random.default_rng(len(name)))
    result = tm.compare(maps[name], trace_synthetic_map(**rewards))
    assert result.same_topology
    assert result.differences == []
    assert sorted(result.matches.values()) == sorted([f"{old}2"] for old in maps[name].behaviors)


def test_different_maps_differ_and_say_how(maps):
    for first, second in combinations(maps, 2):
        result = tm.compare(maps[first], maps[second])
        assert not result.same_topology, (first, second)
        assert result.differences


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("band", "two caps", "bottom 1 to top 1, bottom 2 to top 2 in"),
        ("crossing", "missed crossing", "Junctions: 1 (at (0.45, 0.55))"),
        ("blank", "island", "Islands: none"),
        ("nested", "unlike islands", "Islands within islands: 1 (c at"),
        ("twins", "unlike islands", "b has 2"),
        ("petals", "mirrored petals", "another order"),
    ],
)
def test_maps_of_one_class_say_where_they_differ(maps, first, second, message):
    result = tm.compare(maps[first], maps[second])
    assert result.same_class
    assert message in result.summary()


def test_islands_have_no_order_but_their_shared_behaviors_count():
    def trace_rings(*pairs):
        rewards = {"sea": "0"} | dict.fromkeys("abcd", "-1")
        for index, (outer, inner) in enumerate(pairs):
            rewards[outer] += f";{format_disk(0.2 + 0.3 * index, 0.5, 0.12)}"
            rewards[inner] += f";9 * {format_disk(0.2 + 0.3 * index, 0.5, 0.06)}"
        return trace_synthetic_map(**rewards)

    cycle = trace_rings("ab", "bc", "ca")
    assert tm.compare(cycle, trace_rings("db", "ad", "ba")).same_topology
    assert not tm.compare(cycle, trace_rings("ab", "bc", "ac")).same_topology


def test_the_papers_worlds_fall_into_its_classes():
    for world in ("chain", "riverswim", "gambler_pc", "cafe"):
        assert tm.compare("big_small", world).same_topology
    assert tm.compare("cliff", "gambler_pf").same_topology
    assert "right edge" in tm.compare("cliff", "big_small").differences[0]


def test_wall_and_the_three_way_cafe_share_only_their_class(cli, tmp_path):
    content = cli("compare", "wall", "cafe_three_way", "--json", "--out", tmp_path)
    assert (content["same_class"], content["same_topology"]) == (True, False)
    assert content["matches"] == {"through": ["noodle"], "around": ["donut", "vegan"]}
    assert (tmp_path / "maps.png").exists()


def test_ranges_apply_to_both_worlds(cli):
    content = cli("compare", "cliff", "big_small", "--x", "discount=0.4:0.999", "--json")
    assert content["same_topology"]
