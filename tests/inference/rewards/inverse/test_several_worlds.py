import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from tests.inference.rewards.cases import build_expected_log, random_world, simulate_log
from traitmap.logs import read_behavior_log
from traitmap.planning import log_policy
from traitmap.worlds import Cell, world_from_grid

LEGEND = {
    "T": Cell(name="treat", reward=1, terminal=True),
    "G": Cell(name="goal", reward=3, terminal=True),
}
MAZES = {
    "short": world_from_grid(["TS.G"], LEGEND).set(horizon=6, rationality=1),
    "long": world_from_grid(["G..", ".ST"], LEGEND).set(horizon=8, rationality=2),
}


def build_joint_log(worlds, build_log=build_expected_log):
    return pd.concat(
        [build_log(world).assign(world=name, person=name) for name, world in worlds.items()]
    )


def test_worlds_with_different_states_and_noise_share_rewards_by_name(tmp_path):
    fit = tm.irl(MAZES, build_joint_log(MAZES), rewards="arrival", weight="count")
    expected = pd.Series({"goal": 3, "treat": 1}).reindex(fit.estimate.index, fill_value=0)
    assert set(fit.estimate.index) == {*MAZES["short"].states, *MAZES["long"].states}
    assert fit.estimate.to_dict() == pytest.approx(expected.to_dict(), abs=0.01)
    assert fit.scores["regret"] < 1e-3
    fit.save(tmp_path / "long.nc", "long")
    assert tm.load_world(tmp_path / "long.nc").states == MAZES["long"].states


def test_a_second_world_reveals_what_identify_predicts():
    first = random_world(1, states=6, rationality=1, discount=0.9)
    worlds = {"patient": first, "impatient": first.set(discount=0.5)}
    fit = tm.irl(worlds, build_joint_log(worlds), weight="count")
    nullity = tm.identify(first, experts=[{"discount": 0.5}]).nullity
    assert fit.to_dict()["nullity"] == nullity < tm.identify(first).nullity


def test_a_feature_table_may_differ_by_world():
    rows = [("goal", "short", 30, 0), ("goal", "long", 30, 0), ("treat", None, 0, 1)]
    rows += [("r1c1", "short", 5, 5)]
    features = pd.DataFrame(rows, columns=["state", "world", "prize", "snack"])
    fit = tm.irl(MAZES, build_joint_log(MAZES), rewards=features, weight="count")
    assert fit.estimate.to_dict() == pytest.approx({"prize": 0.1, "snack": 1}, rel=1e-3)
    assert "with an unavailable state or action" in fit.summary()


@pytest.mark.parametrize("method", ["causal", "maxent", "bias-aware"])
def test_a_log_may_mix_horizons(method):
    worlds = [MAZES["short"].set(horizon=horizon, discount=1) for horizon in (3, 6)]
    logs = [simulate_log(x, 300).assign(horizon=x.horizon, person=x.horizon) for x in worlds]
    fit = tm.irl(worlds[0], pd.concat(logs), method=method, rewards="arrival", agent="naive")
    assert sorted(world.horizon for world in fit.worlds.values()) == [3, 6]
    assert fit.estimate.idxmax() == "goal"
    assert 0 < fit.log_loss < np.log(4)


def test_held_out_choices_are_scored_but_not_fitted():
    world = MAZES["long"]
    log = simulate_log(world, 100)
    fit = tm.irl(world, log, rewards="arrival", hold_out="last:0.25")
    cut = int(0.75 * len(log))
    refit = tm.irl(world, log[:cut], rewards="arrival")
    assert fit.estimate.to_numpy() == pytest.approx(refit.estimate.to_numpy(), abs=1e-3)
    held_out = read_behavior_log(world, log[cut:])
    expected = -log_policy(fit.world)[held_out.step, held_out.state_action].mean()
    assert fit.held_out_log_loss == pytest.approx(expected)
    assert fit.baselines["uniform"] == pytest.approx(np.log(4))


@pytest.mark.parametrize("hold_out", [3, "people:0.3"])
def test_held_out_choices_play_no_part_in_selecting_a_bias(hold_out):
    world = MAZES["short"]
    log = tm.simulate(world, people=20, episodes=2).log
    options = {"method": "bias-aware", "traits": ["discount"], "hold_out": hold_out}
    fit = tm.irl(world, log, rewards="arrival", **options)
    assert 0.6 < fit.decisions / len(log) < 0.85
    assert np.isfinite(fit.models["held_out"]).all()


def test_a_form_of_reward_that_loses_to_a_baseline_warns():
    world = MAZES["long"]
    fit = tm.irl(world, simulate_log(world), rewards={"step": ~world.terminal * 1.0}, hold_out=5)
    assert "worse_than_baseline" in [warning.code for warning in fit.warnings]
