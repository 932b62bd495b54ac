from dataclasses import replace
from pathlib import Path

import pytest

import traitmap as tm
from tests.worlds.helpers import assert_same_plans
from traitmap.storage import read_tree, save_tree
from traitmap.worlds import (
    BUILT_IN,
    world_from_transitions,
)
from traitmap.worlds.formulas import Formula

SAVED_DIRECTORY = Path(__file__).parent.parent / "saved"


@pytest.mark.parametrize("suffix", ["toml", "nc"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_saved_worlds_load(name, suffix, tmp_path):
    world = tm.load_world(name)
    world.save(tmp_path / f"world.{suffix}")
    loaded = tm.load_world(tmp_path / f"world.{suffix}")
    assert_same_plans(world, loaded)
    assert tm.solve(loaded).behavior == tm.solve(world).behavior


@pytest.mark.parametrize("file", ["world-v1.toml", "world-v1.nc"])
def test_worlds_of_version_1_open(file):
    assert_same_plans("chain", SAVED_DIRECTORY / file)


def test_a_saved_world_opens_whatever_its_state_names(tmp_path):
    transitions = [("walking", "go", [("end",)]), ("walkng", "stop", [("end",)])]
    tm.worlds.world_from_transitions(
        transitions, start="walking", terminal="end", states=["walking", "walkng"]
    ).save(tmp_path / "world.toml")
    assert tm.load_world(tmp_path / "world.toml").states == ("walking", "walkng", "end")


@pytest.mark.parametrize("kind", ["world", "behavior map"])
def test_a_later_version_is_rejected(tmp_path, kind):
    path = tmp_path / "saved.nc"
    (tm.load_world("chain") if kind == "world" else tm.behavior_map("chain")).save(path)
    assert tm.load_world(path).name == "chain"
    save_tree(read_tree(path, kind), path, kind=kind, version=99)
    with pytest.raises(tm.InputError, match=r"version 99.*Upgrade"):
        tm.load_world(path)


def test_a_world_does_not_replace_the_map_that_it_came_from(tmp_path):
    tm.behavior_map("chain").save(path := tmp_path / "map.nc")
    with pytest.raises(tm.InputError, match="came from"):
        tm.load_world(path).set(discount=0.5).save(path)


def test_a_later_toml_version_is_rejected_before_its_new_keys(tmp_path):
    (tmp_path / "world.toml").write_text("version = 99\nnew_key = 1\n")
    with pytest.raises(tm.InputError, match=r"^[^\n]*version 99.*Upgrade"):
        tm.load_world(tmp_path / "world.toml")


def test_toml_is_rejected_for_a_world_with_default_probabilities(tmp_path):
    with pytest.raises(tm.InputError, match=r"\.nc"):
        tm.load_world("gymnasium:FrozenLake-v1").save(tmp_path / "lake.toml")


@pytest.mark.parametrize("suffix", ["toml", "nc"])
def test_a_stored_parameter_named_lapse_shadows_the_trait(tmp_path, suffix):
    world = world_from_transitions(
        [("a", "go", [("b", 1, "2 * x")])], start="a", terminal="b", parameters={"x": 3}
    )
    formulas = (world.formulas[0], Formula.from_text("2 * lapse"))
    replace(world, formulas=formulas, parameters={"lapse": 3.0}).save(tmp_path / f"world.{suffix}")
    loaded = tm.load_world(tmp_path / f"world.{suffix}")
    assert loaded.compute_rewards().tolist() == [6]
    assert loaded.compute_rewards(lapse=4).tolist() == [8]
    assert loaded.select_traits(loaded.resolve_parameters())["lapse"] == 0
    assert "lapse 3, no bias, no noise" in loaded.summary()
