from types import SimpleNamespace

import pytest

import traitmap as tm
from traitmap.parameters import ParameterSpec


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("wal", {}, "Did you mean 'wall'"),
        ("missing.toml", {}, "Cannot read missing.toml"),
        ("gymnasium:CartPole-v1", {}, "no transition table"),
        ("wall", {"height": 10**5, "width": 10**5}, "limit"),
        ("wall", {"height": 2.5}, "whole number"),
        ("wall", {"agent": "naiv"}, "Did you mean 'naive'"),
    ],
)
def test_invalid_sources_and_settings_are_rejected(source, settings, message):
    with pytest.raises(tm.InputError, match=message):
        tm.load_world(source, **settings)


def test_a_start_setting_persists_when_options_change():
    world = tm.load_world("wall", start="r1c1").set(height=3).set(width=6)
    assert tm.solve(world).path.states[0] == "r1c1"


def create_agent(**specs):
    return SimpleNamespace(name="habitual", parameter_specs=specs)


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("q_learning", "learning_rate"),
        (create_agent(decay=ParameterSpec("decay", default=0.3, low=0, high=1)), "decay"),
    ],
)
def test_a_world_accepts_the_parameters_of_its_agent(agent, name):
    assert tm.load_world("wall", agent=agent).resolve_parameters()[name] == 0.3
    world = tm.load_world("wall", agent=agent, **{name: 0.6}).set(height=3)
    assert world.resolve_parameters()[name] == 0.6
    assert f"{name} 0.6" in world.summary()
    assert f"a {world.agent_name} agent" in world.summary()
    with pytest.raises(tm.InputError, match="from 0 to 1"):
        world.resolve_parameters(**{name: [0.5, 2]})
    assert name not in world.set(agent="naive").resolve_parameters()
    with pytest.raises(tm.InputError, match=name):
        world.set(agent="naive", **{name: 0.6})


def test_an_agent_parameter_cannot_shadow_a_world_parameter():
    with pytest.raises(tm.InputError, match="both have a setting 'burden'"):
        tm.load_world("chain", agent=create_agent(burden=ParameterSpec("burden")))


@pytest.mark.parametrize("suffix", ["toml", "nc"])
def test_only_built_in_agents_are_saved(tmp_path, suffix):
    path = tmp_path / f"world.{suffix}"
    tm.load_world("chain", agent="q_learning", learning_rate=0.6, lapse=0.1).save(path)
    assert tm.load_world(path).traits == {"learning_rate": 0.6, "lapse": 0.1}
    with pytest.raises(tm.InputError, match="agent object 'habitual'"):
        tm.load_world("chain", agent=create_agent()).save(path)


def test_a_user_who_lapses_is_not_described_as_noise_free():
    assert "no noise" in tm.load_world("wall").summary()
    assert "no noise" not in tm.load_world("wall", lapse=0.1).summary()


def test_printing_a_world_evaluates_nothing(monkeypatch):
    catalog = tm.worlds.list_worlds()
    monkeypatch.setattr(tm.World, "evaluate_formulas", None)  # Every solver call needs it.
    for result in (catalog, *catalog.worlds):
        assert repr(result)
        assert result.to_dict()["warnings"] == []


def test_a_gymnasium_environment_is_a_source():
    environment = pytest.importorskip("gymnasium").make("FrozenLake-v1")
    expected = tm.solve("gymnasium:FrozenLake-v1").start_value
    assert tm.solve(environment).start_value == expected


def test_the_assumptions_of_a_learner_list_only_its_traits():
    assumed = tm.load_world("wall", agent="q_learning").format_assumptions()
    assert "learning_rate" in assumed
    assert (
        "present_bias" not in tm.load_world("wall", agent="q_learning", present_bias=0.5).summary()
    )
    assert "confidence" not in tm.load_world("bandit", agent="q_learning").format_assumptions()
