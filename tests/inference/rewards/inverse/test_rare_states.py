from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from tests.inference.rewards.cases import build_expected_log, random_world, simulate_log
from traitmap.planning import undecided
from traitmap.worlds import Cell, world_from_grid

ANKLE_REHAB = Path(__file__).parents[4] / "examples" / "ankle-rehab.toml"


def compute_visible_errors(fit, truth):
    error, null_space = fit.estimate.to_numpy() - truth, fit.invisible.to_numpy()
    return error - null_space @ np.linalg.lstsq(null_space, error)[0]


def build_corridor(**settings):
    legend = {
        "T": Cell(name="treat", reward=3, terminal=True),
        "G": Cell(name="goal", reward=11.9, terminal=True),
    }
    return world_from_grid(["TS......G"], legend).set(horizon=20, rationality=3, **settings)


@pytest.mark.parametrize("method", ["causal", "bias-aware"])
def test_an_unreached_goal_is_undetermined_and_named_first(method):
    world = build_corridor(discount=0.6)
    fit = tm.irl(world, simulate_log(world, 50), method=method, rewards="arrival", agent="naive")
    assert list(fit.rewards.loc["goal", ["low", "high"]]) == [-np.inf, np.inf]
    assert (fit.warnings[0].code, fit.warnings[0].values["states"][0]) == ("rare_states", "goal")
    assert "goal" in fit.summary().splitlines()[0]
    assert "No change of reward is invisible" not in fit.summary()


def test_the_map_is_hatched_where_an_unreached_goal_could_attract_users():
    world = build_corridor(discount=0.6)
    fitted = tm.irl(world, simulate_log(world, 50), rewards="arrival").world
    assert [tm.solve(x, discount=0.95).behavior for x in (world, fitted)] == ["goal", "treat"]
    assert undecided(fitted, discount=[0.6, 0.95]).tolist() == [False, True]


def test_the_recommended_start_states_reveal_the_goal():
    world = build_corridor(discount=0.6)
    logs = [simulate_log(world, 50)]
    starts = tm.irl(world, logs[0], rewards="arrival").warnings[0].values["start_states"]
    assert "goal" in starts[0]["reaches"]
    logs += [
        simulate_log(world.set(start=start["state"]), 20).assign(person=start["state"])
        for start in starts
    ]
    fit = tm.irl(world, pd.concat(logs), rewards="arrival")
    assert fit.visits["goal"] >= 5
    assert fit.estimate["goal"] > 1
    assert fit.rewards.loc["goal", "low"] < 11.9 < fit.rewards.loc["goal", "high"]


def test_intervals_cover_where_an_action_is_hardly_chosen():
    world = tm.load_world(ANKLE_REHAB, rationality=2)
    covered = []
    for seed in range(10):
        fit = tm.irl(world, simulate_log(world, 200, seed=seed))
        errors = compute_visible_errors(fit, world.compute_expected_rewards())
        covered.append(~(abs(errors) > 1.645 * fit.rewards["standard_error"]))
    assert np.mean(covered, axis=0).min() >= 0.8
    assert "give_up in injured" in fit.warnings[1].values["rewards"]


def test_finite_intervals_cover_on_random_worlds():
    z_scores = []
    for seed in range(15):
        world = random_world(seed, states=6, horizon=[None, 6][seed % 2], rationality=2)
        fit = tm.irl(world, simulate_log(world, steps=10, seed=seed))
        errors = fit.rewards["standard_error"]
        ratios = compute_visible_errors(fit, world.compute_expected_rewards()) / errors
        z_scores += list(ratios[np.isfinite(errors)])
    assert len(z_scores) > 100
    assert np.mean(np.abs(z_scores) < 1.645) >= 0.85


def test_a_contrast_has_the_error_of_a_log_odds_ratio():
    world = tm.world_from_arrays(np.ones((1, 3, 1)), np.zeros((1, 3)), horizon=1)
    counts = {"person": 1, "step": 0, "state": 0, "count": [400, 100, 250]}
    log = pd.DataFrame({"episode": range(3), "action": world.actions, **counts})
    fit = tm.irl(world, log, weight="count")
    first, second, _ = fit.estimate.index
    contrast = fit.estimate_contrast({first: 1, second: -1})
    assert contrast["estimate"] == pytest.approx(np.log(4), abs=0.02)
    assert contrast["standard_error"] == pytest.approx(np.sqrt(1 / 400 + 1 / 100), rel=0.02)
    assert fit.estimate_contrast({first: 1})["standard_error"] == np.inf
    with pytest.raises(tm.InputError, match="Unknown reward"):
        fit.estimate_contrast({"prize": 1})


def test_a_small_coefficient_on_an_unobserved_reward_keeps_a_contrast_finite():
    world = tm.world_from_arrays(np.ones((1, 3, 1)), np.zeros((1, 3)), horizon=1)
    counts = {"person": 1, "step": 0, "state": 0, "count": [400, 100]}
    log = pd.DataFrame({"episode": range(2), "action": world.actions[:2], **counts})
    fit = tm.irl(world, log, weight="count")
    small, large = (
        fit.estimate_contrast(pd.Series([1, -1 - x, x], fit.estimate.index)) for x in (1e-4, 1)
    )
    assert small["standard_error"] == pytest.approx(np.sqrt(1 / 400 + 1 / 100), rel=0.05)
    assert large["standard_error"] == np.inf


def test_rare_states_do_not_matter_to_well_observed_features():
    world = build_corridor(discount=0.6)
    form = {"step": ~world.terminal * 1.0}
    fit = tm.irl(world, simulate_log(world, 50), rewards=form)
    assert "rare_states" not in [warning.code for warning in fit.warnings]


def test_a_large_regret_is_explained():
    world = build_corridor(discount=1).set(confidence=1, rationality=1)
    people = world.with_rewards(2.0 * (world.state_indices == world.get_state_index("r0c3")))
    fit = tm.irl(world, build_expected_log(people, 1e4), rewards="state", weight="count")
    assert fit.scores["regret"] == 1
    assert "would earn 0 of those rewards, where the best policy earns 11.9" in fit.summary()
    assert "an ending in 0% of episodes, and spends the most steps in r0c3" in fit.summary()


def test_a_program_with_variables_is_tested_and_fitted():
    world = tm.load_world("exercise", rationality=1)
    actions = np.tile(np.eye(len(world.actions))[:, None], (len(world.states), 1))
    form = dict(zip(world.actions, actions, strict=True))
    fit = tm.irl(world, simulate_log(world).drop(columns="reward"), rewards=form)
    assert fit.log_loss < fit.baselines["uniform"]
    assert fit.world.states == world.states
    assert tm.identify(world, rewards=form).nullity == fit.to_dict()["nullity"]
