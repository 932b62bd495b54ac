import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from tests.inference.rewards.cases import (
    REFERENCE,
    build_expected_log,
    from_arrays,
    random_world,
    simulate_log,
)
from traitmap.inference.rewards.inverse import posterior
from traitmap.logs import read_behavior_log
from traitmap.planning import log_policy, undecided
from traitmap.worlds import Cell, world_from_grid

RECOVERY = REFERENCE["recovery"]
STATE_REWARDS = np.array(RECOVERY["state_reward"])


def build_recovery_world(**settings):
    rewards = np.repeat(STATE_REWARDS, 2).reshape(-1, 2)
    world = from_arrays(RECOVERY["P"], rewards, horizon=RECOVERY["H"])
    return world.set(**{"discount": 1, "rationality": 1, **settings})


def build_corridor(prize, **settings):
    legend = {"G": Cell(name="goal", reward=prize, terminal=True)}
    return world_from_grid(["S...G"], legend, motion="scatter").set(rationality=1, **settings)


@pytest.mark.parametrize("agent", ["naive", "sophisticated", "committed"])
@pytest.mark.parametrize(("trait", "value"), [("impatience", 1.5), ("present_bias", 0.4)])
def test_expected_counts_recover_reward_bias_and_agent(agent, trait, value):
    log = build_expected_log(build_recovery_world(agent=agent, **{trait: value}))
    fit = tm.irl(build_recovery_world(), log, method="bias-aware", rewards="state", weight="count")
    assert fit.world.agent == agent
    assert fit.traits["estimate"].to_dict() == {trait: pytest.approx(value, abs=2e-3)}
    assert np.array(fit.estimate - fit.estimate["0"]) == pytest.approx(STATE_REWARDS, abs=5e-3)
    assert fit.world.traits[trait] == fit.traits["estimate"][trait]


def test_two_traits_are_fitted_together():
    log = build_expected_log(build_recovery_world(present_bias=0.5, discount=0.8))
    options = {"rewards": "state", "weight": "count", "traits": ["present_bias", "discount"]}
    fit = tm.irl(build_recovery_world(), log, method="bias-aware", agent="naive", **options)
    assert list(fit.traits["estimate"]) == pytest.approx([0.5, 0.8], abs=2e-3)
    assert (fit.traits["low"] < fit.traits["high"]).all()
    assert len(fit.models) == 2


def test_no_bias_is_found_where_there_is_none():
    world = build_recovery_world()
    fit = tm.irl(world, simulate_log(world, 300), method="bias-aware", rewards="state")
    assert fit.traits.empty
    assert "No fitted bias" in fit.summary()


@pytest.mark.parametrize("horizon", [None, 6])
@pytest.mark.parametrize("terminals", [0, 1, 3])
def test_the_policy_is_recovered_with_any_number_of_terminal_states(terminals, horizon):
    world = random_world(2, states=7, terminals=terminals, horizon=horizon, rationality=2)
    fit = tm.irl(world, build_expected_log(world), weight="count")
    assert fit.scores["starc"] < 1e-3
    error = fit.estimate.to_numpy() - world.compute_expected_rewards()
    null_space = fit.invisible.to_numpy()
    assert abs(error - null_space @ np.linalg.lstsq(null_space, error)[0]).max() < 0.01


def test_all_negative_rewards_and_episodes_of_unequal_length():
    world = build_corridor(0, horizon=30, discount=1)
    world = world.with_rewards(np.full(len(world.state_indices), -1.0))
    log = simulate_log(world, 400)
    assert log.groupby("episode").size().nunique() > 5
    fit = tm.irl(world, log.sample(frac=0.9, random_state=0), rewards={"step": [1, 1, 1, 1, 0]})
    assert fit.estimate["step"] == pytest.approx(-1, abs=0.1)


@pytest.mark.parametrize("method", ["causal", "maxent"])
def test_state_rewards_distinguish_terminal_states(method):
    world = tm.load_world("temptation_grid", rationality=1)
    fit = tm.irl(world, simulate_log(world, 300), method=method, rewards="state")
    assert fit.estimate.idxmax() == "goal"


@pytest.mark.parametrize("method", ["causal", "maxent"])
def test_a_fit_past_the_limit_for_errors_warns(method):
    world = random_world(0, states=1200, horizon=4, discount=1, rationality=1)
    fit = tm.irl(world, simulate_log(world), method=method)
    assert fit.log_likelihood > -2
    assert fit.rewards["standard_error"].isna().all()
    assert fit.world.reward_draws is None
    assert "no_standard_errors" in [warning["code"] for warning in fit.to_dict()["warnings"]]
    assert "past the limit" in fit.summary()


@pytest.mark.parametrize("method", ["causal", "maxent", "bias-aware"])
def test_rewards_of_1000_do_not_overflow(method):
    world = build_corridor(1000, horizon=8, discount=1)
    fit = tm.irl(world, simulate_log(world, 30), method=method, rewards="arrival")
    assert np.isfinite(fit.estimate).all()
    assert fit.rewards.notna().all(axis=None)
    assert tm.solve(fit.world).behavior == "goal"
    assert not np.isnan(tm.identify(world).errors).any()


@pytest.mark.parametrize("method", ["causal", "maxent"])
def test_long_stays_in_an_absorbing_state_do_not_overflow(method):
    transitions = [[[1, 0], [0, 1]], [[0, 1], [0, 1]]]
    world = from_arrays(transitions, [[0, 0], [1000, 1000]], [0], horizon=2000).set(discount=1)
    fit = tm.irl(world, simulate_log(world, 3, rationality=1), method=method, rewards="state")
    assert 0 < fit.estimate["1"] - fit.estimate["0"] < 100


@pytest.mark.parametrize("method", ["causal", "maxent"])
def test_a_perfectly_separable_sample_gives_finite_rewards(method):
    world = from_arrays(REFERENCE["unbounded_feature_matching"]["P"], starts=[0], horizon=2)
    rows = [(person, 0, step, step, 0) for person in range(200) for step in (0, 1)]
    log = pd.DataFrame(rows, columns=["person", "episode", "step", "state", "action"])
    fit = tm.irl(world, log, method=method, rewards={"arrived": [0, 1]})
    assert 3 < fit.estimate["arrived"] < 20


def test_the_discount_is_used_or_rejected():
    world = build_recovery_world(discount=0.5)
    log, options = build_expected_log(world), {"rewards": "state", "weight": "count"}
    right, wrong = (tm.irl(world, log, discount=d, **options) for d in (0.5, 1))
    assert np.ptp(right.estimate) == pytest.approx(6, abs=1e-2)
    assert np.ptp(wrong.estimate) < 4
    with pytest.raises(tm.InputError, match="does not discount"):
        tm.irl(world, log, method="maxent")


def test_maxent_equals_causal_entropy_in_a_deterministic_world():
    world = random_world(5, outcomes=1, horizon=6, discount=1, rationality=1)
    fits = [tm.irl(world, simulate_log(world), method=method) for method in ("maxent", "causal")]
    assert fits[0].estimate.to_numpy() == pytest.approx(fits[1].estimate.to_numpy(), abs=1e-3)


def test_nonconvergence_raises(monkeypatch):
    monkeypatch.setattr(posterior, "MAX_RESTARTS", 1)
    monkeypatch.setattr(posterior, "_WHITENED_ITERATIONS", 1)
    with pytest.raises(tm.ConvergenceError, match="did not converge"):
        tm.irl(build_recovery_world(), simulate_log(build_recovery_world()))


def test_standard_errors_match_the_sampling_distribution():
    world = build_corridor(4, horizon=12, discount=0.9)
    form = {"goal": [0, 0, 0, 0, 1], "step": [1, 1, 1, 1, 0]}
    fits = [tm.irl(world, simulate_log(world, seed=seed), rewards=form) for seed in range(60)]
    z_scores = [(fit.estimate - [4, 0]) / fit.rewards["standard_error"] for fit in fits]
    assert np.sqrt(np.mean(np.square(z_scores), axis=0)) == pytest.approx([1, 1], abs=0.3)


def test_a_table_of_features_gives_weights_in_its_own_units(tmp_path):
    world = build_corridor(4, horizon=12)
    world = world.with_rewards(world.compute_expected_rewards() - 0.6 * (world.action_indices == 1))
    rows = ["goal,,1,,", *(f"{state},right,,600," for state in world.states[:-1])]
    (tmp_path / "features.csv").write_text("\n".join(["State,Action,prize,seconds,blank", *rows]))
    fit = tm.irl(
        world, build_expected_log(world), rewards=tmp_path / "features.csv", weight="count"
    )
    assert fit.estimate.to_dict() == pytest.approx({"prize": 4, "seconds": -0.001}, rel=1e-3)


def test_a_large_world_without_a_horizon_is_solved_by_iteration():
    world = random_world(0, states=600, terminals=5, rationality=1)
    true_rewards = np.zeros((600, 3))
    true_rewards[world.state_indices, world.action_indices] = world.compute_expected_rewards()
    fit = tm.irl(world, simulate_log(world, 200, steps=40), rewards={"true": true_rewards})
    assert fit.estimate["true"] == pytest.approx(1, abs=0.06)


def test_the_world_records_its_traits_and_gives_the_fitted_policy(tmp_path):
    log = simulate_log(tm.load_world("wall", rationality=0.05, discount=0.8))
    fit = tm.irl("wall", log, rationality=0.05, discount=0.8)
    fit.save(tmp_path / "world.nc")
    world = tm.load_world(tmp_path / "world.nc")
    assert (world.traits["discount"], world.traits["confidence"]) == (0.8, 0.8)
    assert not world.parameters
    observed = read_behavior_log(world, log).state_action
    assert log_policy(world)[0, observed].mean() == pytest.approx(fit.log_likelihood)


def test_labels_are_decided_at_the_fitted_discount_and_marked_where_they_are_wrong():
    world = tm.load_world("wall", rationality=0.1)
    fitted = tm.irl(world, build_expected_log(world, 1e6), weight="count").world
    discounts = np.linspace(0.4, 0.99, 60)
    wrong = np.not_equal(*(tm.solve(w, discount=discounts).behavior for w in (world, fitted)))
    assert wrong.any()
    assert undecided(fitted, discount=discounts)[wrong].all()
    assert not undecided(fitted, discount=0.9)


def test_an_impossible_transition_is_reported_with_its_row(tmp_path):
    lines = ["person,episode,step,state,action", "a,1,0,r0c0,right", "a,1,1,r0c3,right"]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    with pytest.raises(tm.InputError, match=r"row 2.*cannot lead to 'r0c3'"):
        tm.irl(build_corridor(1), tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "casual"}, "Did you mean 'causal'"),
        ({"method": "maxent"}, "Give a horizon"),
        ({"method": "bias-aware"}, "Give a horizon"),
        ({"method": "bias-aware", "horizon": 100}, "Log at least 5"),
        ({"method": "bias-aware", "traits": ["confidence"]}, "trait of discounting"),
        ({"method": "bias-aware", "traits": ["discount"], "discount": 0.5}, "both set and fitted"),
        ({"traits": ["discount"]}, "Only the bias-aware"),
        ({"weight": "size"}, "size"),
        ({"prior_scale": 0}, "prior_scale"),
        ({"rationality": 0}, "rationality 0"),
        ({"lapse": 0.1}, "does not model lapses"),
        ({"agent": "q_learning"}, "assumes a planner"),
    ],
)
def test_invalid_arguments_raise(options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.irl(build_corridor(3), simulate_log(build_corridor(3), 2), **options)


def test_conditions_that_the_fit_cannot_follow_are_named():
    log = tm.simulate("wall", people=5, rationality=0.1).log.assign(confidence_shift=0.1, age=30)
    fit = tm.irl("wall", log)
    assert fit.unused_columns == ["confidence_shift"]
    assert "Not used: the log's columns confidence_shift." in fit.summary()


@pytest.mark.parametrize(("rationality", "warns"), [(np.inf, True), (0.1, False)])
def test_a_deterministic_log_warns(rationality, warns):
    log = tm.simulate("wall", people=10, rationality=rationality).log
    assert ("hardly vary" in tm.irl("wall", log).summary()) == warns
