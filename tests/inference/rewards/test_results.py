import pytest

import traitmap as tm
from traitmap.inference.rewards import metrics
from traitmap.inference.rewards.identifiability import exact_test
from traitmap.solvers.differentiable.policies import StationaryPolicy
from traitmap.solvers.solver import Solver


def raise_on_call(*_, **__):
    raise AssertionError("Formatting a result called a solver.")


def test_a_reward_fit_is_printed_and_saved_without_solving(monkeypatch, tmp_path):
    world = tm.load_world("wall", rationality=0.1)
    result = tm.irl(world, tm.simulate(world, people=5))
    monkeypatch.setattr(Solver, "solve", raise_on_call)
    monkeypatch.setattr(StationaryPolicy, "solve", raise_on_call)
    monkeypatch.setattr(StationaryPolicy, "iterate_scores", raise_on_call)
    monkeypatch.setattr(metrics, "run_value_iteration", raise_on_call)
    assert "STARC" in result.summary()
    assert result.to_dict()["nullity"] == 9
    result.save(tmp_path / "world.nc")
    assert len(tm.load_world(tmp_path / "world.nc").reward_draws) == 20


def test_identify_says_which_reward_parameters_are_identifiable(tmp_path):
    (tmp_path / "task.toml").write_text(
        """
        start = "home"
        terminal = ["done"]
        parameters = { prize = 3, bonus = 1, effort = 1, p = 0.5 }
        [[transitions]]
        state = "home"
        action = "work"
        outcomes = [{ to = "done", probability = 1, reward = "prize + bonus" }]
        [[transitions]]
        state = "home"
        action = "rest"
        outcomes = [{ to = "done", probability = "p" }, { to = "home", probability = "1 - p" }]
        [[transitions]]
        state = "home"
        action = "train"
        outcomes = [{ to = "done", probability = 1, reward = "-effort" }]
        """
    )
    result = tm.identify(tmp_path / "task.toml", discount=1, horizon=1, diagnostics=True)
    assert result.to_dict()["parameters"] == {"prize": False, "bonus": False, "effort": True}
    assert "cannot reveal prize" in result.summary()


def test_a_fit_without_diagnostics_has_the_same_estimates_and_warns():
    log = tm.simulate("wall", people=5, rationality=0.1)
    full, plain = (tm.irl("wall", log, rationality=0.1, diagnostics=x) for x in (True, False))
    assert plain.estimate.equals(full.estimate)
    assert plain.rewards["standard_error"].isna().all()
    assert plain.to_dict()["warnings"][-1]["code"] == "no_standard_errors"
    assert "STARC" not in plain.summary()


@pytest.mark.parametrize("diagnostics", [False, True])
def test_formatting_an_identifiability_computes_nothing(diagnostics, monkeypatch):
    result = tm.identify("wall", diagnostics=diagnostics)
    with monkeypatch.context() as patch:
        patch.setattr(StationaryPolicy, "solve", raise_on_call)
        patch.setattr(exact_test, "run_exact_test", raise_on_call)
        assert ("would be strong with" in result.summary()) == diagnostics
        assert (result.to_dict()["remedies"] is not None) == diagnostics
    assert result.remedies["strong"].any()
    assert len(result.errors) == len(result.features) - 9
