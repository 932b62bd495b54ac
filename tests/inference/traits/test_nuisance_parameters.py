"""Ability under hidden variables, and a world's own parameter that is named like a trait."""

import pytest

import traitmap as tm


def build_world(name):
    """Choices depend on discount and the parameter `name` only through their product."""
    transitions = [
        ("now", "take", [("done", 1, 3)]),
        ("now", "wait", [("later", f"1 - {name}"), ("done", name)]),
        ("later", "collect", [("done", 1, 6)]),
    ]
    return tm.worlds.world_from_transitions(
        transitions, start="now", terminal=["done"], parameters={name: 0.3}
    )


def test_a_parameter_named_lapse_is_fitted_and_designed_for_like_any_other():
    def compute_results(name):
        world, traits = build_world(name).set(rationality=2), {"discount": None, name: (0, 0.6)}
        study = tm.simulate(
            world, {"discount": (0.5, 0.99), name: (0, 0.6)}, people=20, episodes=30
        )
        fit = tm.fit(world, study, traits=traits, **({} if name == "lapse" else {"lapse": 0}))
        assert fit.joint == [("discount", name)]
        return fit.people["mean"].to_numpy(), tm.design(world, traits=traits, episodes=1).bits

    for actual, expected in zip(compute_results("lapse"), compute_results("relapse"), strict=True):
        assert actual == pytest.approx(expected, abs=0.01)


def test_a_learner_does_not_take_a_parameter_for_its_trait():
    world = build_world("lapse").set(agent="q_learning")
    assert "lapse" not in tm.agents.get_agent("q_learning").select_default_traits(world)
    with pytest.raises(tm.InputError, match="rename the world's parameter"):
        tm.fit(world, tm.simulate(world, people=2, rationality=1), traits="lapse")


def test_logged_outcomes_are_evidence_of_ability_and_not_of_confidence():
    known = {"rationality": 1, "discount": 0.9, "lapse": 0, "perseveration": 0}
    world = tm.load_world("exercise", weeks=6, **known)
    log = tm.simulate(world, {"confidence": (0.75, 0.9)}, people=40, episodes=10, ability=0.35).log
    pain = log["state"].astype(str).str[-1]
    log = log[["person", "episode", "step", "action"]].assign(pain=pain)
    rows = tm.fit(world, log, traits="confidence").parameters.set_index(["statistic", "trait"])
    assert rows["estimate"]["shared", "ability"] == pytest.approx(0.35, abs=0.06)
    assert rows["estimate"]["median", "confidence"] == pytest.approx(0.825, abs=0.07)
