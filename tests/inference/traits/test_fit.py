from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from traitmap.inference.traits import estimation, grid_estimation
from traitmap.inference.traits.hierarchy import importance_sampling, posterior

SAVED = Path(__file__).parents[2] / "saved"


def score_estimates(fitted, truth, trait):
    """Return the coverage of the intervals, and the correlation of the means with the truth."""
    rows = fitted.people.xs(trait, level="trait")
    true = truth.set_index("person")[trait]
    return true.between(rows["low"], rows["high"]).mean(), true.corr(rows["mean"])


def get_statistic(fitted, statistic, trait):
    return (
        fitted.parameters.set_index(["statistic", "trait"])
        .sort_index()
        .loc[[(statistic, trait)]]
        .iloc[0]
    )


def concatenate_logs(logs):
    """One log from several of the same people, as further episodes."""
    return pd.concat(log.assign(episode=log["episode"] + 100 * n) for n, log in enumerate(logs))


def test_traits_noise_and_behaviors_are_recovered(ankle, study, fitted):
    assert fitted.converged and not fitted.joint and not fitted.uninformed
    for trait in ("discount", "confidence"):
        covered, correlation = score_estimates(fitted, study.people, trait)
        assert covered > 0.8 and correlation > 0.75
    assert (
        get_statistic(fitted, "shared", "rationality")["low"]
        < 1
        < get_statistic(fitted, "shared", "rationality")["high"]
    )
    true = tm.solve(ankle, **study.people.drop(columns="person")).behavior
    assert (fitted.behaviors.idxmax(axis=1) == true).mean() > 0.8
    assert fitted.behaviors.sum(axis=1).to_numpy() == pytest.approx(1, abs=1e-4)
    assert fitted.check["observed"].between(fitted.check["low"], fitted.check["high"]).all()
    assert (
        0.8
        < fitted.recovery["true"].between(fitted.recovery["low"], fitted.recovery["high"]).mean()
        < 0.97
    )


def test_intervals_are_calibrated_in_small_studies(ankle, trait_ranges):
    covered = []
    for seed in range(6):
        study = tm.simulate(ankle, trait_ranges, people=40, episodes=3, rationality=1, seed=seed)
        fitted = tm.fit(ankle, study, rationality=1, lapse=0)
        covered += [score_estimates(fitted, study.people, trait)[0] for trait in trait_ranges]
    assert 0.86 < np.mean(covered) < 0.95


def test_the_order_of_rows_and_the_unit_of_reward_change_nothing(ankle, study):
    first = tm.fit(
        ankle.with_rewards(ankle.compute_expected_rewards()), study.log, traits="discount"
    )
    scaled = ankle.with_rewards(100 * ankle.compute_expected_rewards())
    second = tm.fit(scaled, study.log.sample(frac=1, random_state=0), traits="discount")
    assert second.people["mean"].to_numpy() == pytest.approx(first.people["mean"], abs=0.005)


def test_transitions_are_no_evidence(ankle, study):
    fitted = tm.fit(ankle, study, perseveration=0, rationality=1, lapse=0)
    single_steps = study.log.assign(episode=range(len(study.log)), step=0)
    separated = tm.fit(ankle, single_steps, rationality=1, lapse=0)
    pd.testing.assert_frame_equal(separated.people, fitted.people)
    assert "Perseveration is assumed to be 0" in separated.summary()


def test_someone_who_never_responds_gets_the_population(ankle, study):
    log = study.log.astype({"action": object})
    log.loc[log["person"] == "p01", "action"] = None
    fitted = tm.fit(ankle, log, rationality=1, lapse=0)
    assert not fitted.people.loc["p01", "informed"].any()
    assert fitted.people.loc[("p01", "discount"), "mean"] == pytest.approx(
        fitted.members["discount"].mean(), abs=0.01
    )
    assert "without an action" in fitted.summary()


@pytest.mark.parametrize(
    ("world", "rationality", "settings"),
    [("wall", np.inf, {}), ("wall", np.inf, {"rationality": np.inf}), ("chain", 3, {})],
)
def test_traits_that_act_through_one_number_are_flagged(world, rationality, settings, trait_ranges):
    study = tm.simulate(world, trait_ranges, people=40, episodes=4, rationality=rationality)
    fitted = tm.fit(world, study.log, **settings)
    assert fitted.converged and fitted.joint == [("discount", "confidence")]
    assert "identified only jointly" in fitted.summary()


def test_a_trait_without_effect_is_flagged(ankle, study):
    fitted = tm.fit(ankle, study.log, traits=["discount", "curvature"], rationality=1, lapse=0.05)
    assert (
        fitted.uninformed == ["curvature"]
        and not get_statistic(fitted, "median", "curvature")["informed"]
    )


def test_the_grid_widens_and_refines_but_keeps_to_a_given_range(ankle):
    people = {"recovery": (400, 600)}  # The world's posterior value is 20.
    settings = {"burden": 105, "rationality": 0.05}
    study = tm.simulate(ankle, people, people=20, episodes=300, **settings)
    fitted = tm.fit(ankle, study.log, traits="recovery", lapse=0, **settings)
    covered, correlation = score_estimates(fitted, study.people, "recovery")
    assert fitted.converged and covered >= 0.75 and correlation > 0.98
    bounded = tm.fit(ankle, study.log, traits={"recovery": (0, 450)}, lapse=0, **settings)
    assert bounded.people["high"].max() <= 450


def test_conditions_come_from_columns_and_from_several_worlds(ankle, trait_ranges):
    people = pd.DataFrame(tm.Population.of(40, **trait_ranges).draws)
    studies = {
        burden: tm.simulate(ankle, people, people=40, episodes=5, rationality=1, burden=burden)
        for burden in (0.3, 3)
    }
    log = concatenate_logs(study.log.assign(cost=burden) for burden, study in studies.items())
    settings = {"rationality": 1, "lapse": 0}
    by_column = tm.fit(ankle, log.rename(columns={"cost": "burden"}), **settings)
    by_shift = tm.fit(ankle, log.assign(burden_shift=log["cost"] - 1), **settings)
    worlds = {str(burden): ankle.set(burden=burden) for burden in studies}
    by_world = tm.fit(worlds, log.assign(world=log["cost"].map({0.3: "0.3", 3: "3"})), **settings)
    for other in (by_shift, by_world):
        assert other.people["mean"].to_numpy() == pytest.approx(by_column.people["mean"], abs=1e-3)
    assert (
        by_column.models["log_loss"][0]
        < tm.fit(ankle, log, **settings).models["log_loss"][0] - 0.03
    )


def test_a_difference_between_groups_is_found(ankle):
    logs = []
    for arm, discount in {"control": (0.5, 0.7), "coached": (0.7, 0.9)}.items():
        log = tm.simulate(ankle, {"discount": discount}, people=30, episodes=8, rationality=1).log
        logs.append(log.assign(person=arm + log["person"].astype(str), arm=arm))
    fitted = tm.fit(ankle, pd.concat(logs), traits="discount", group="arm", rationality=1)
    difference = get_statistic(fitted, "difference", "discount")
    assert difference["group"] == "control - coached"
    assert difference["low"] < -0.2 < difference["high"] < -0.1


@pytest.mark.parametrize(
    ("world", "agent", "impatience", "rationality"),
    [("procrastination", "naive", (1.5, 2.5), 12), ("restaurant", "sophisticated", (0.7, 1.5), 3)],
)
def test_the_true_model_wins(world, agent, impatience, rationality):
    settings = {"agent": agent, "rationality": rationality, "discount": 1}
    study = tm.simulate(world, {"impatience": impatience}, people=40, **settings)
    fitted = tm.fit(
        world,
        study.log,
        traits="impatience",
        models=["exponential", "hyperbolic"],
        agents=["naive", "sophisticated"],
        hold_out=3,
        lapse=0,
    )
    assert len(fitted.models) == 3 and fitted.models["model"][0] == f"hyperbolic ({agent})"
    assert fitted.models["held_out_log_loss"].idxmin() == 0
    assert (fitted.population.draws["discount"] == 1).all()


def test_four_traits_use_sampled_points(ankle, trait_ranges):
    people = trait_ranges | {"burden": (0.5, 1.5), "rationality": (0.5, 2)}
    study = tm.simulate(ankle, people, people=40, episodes=20)
    fitted = tm.fit(ankle, study.log, traits=list(people), lapse=0)
    assert fitted.converged and score_estimates(fitted, study.people, "discount")[1] > 0.7
    assert np.mean([score_estimates(fitted, study.people, trait)[0] for trait in people]) > 0.8


def test_a_probability_is_kept_to_values_for_which_the_world_is_valid():
    study = tm.simulate("chain", {"disengage_prob": (0.1, 0.8)}, people=10, rationality=2)
    fitted = tm.fit("chain", study, traits="disengage_prob", rationality=2, lapse=0)
    assert 0.6 < fitted.draws["disengage_prob"].max() <= 0.9


def test_a_hyperbolic_model_needs_no_horizon(ankle, study):
    fitted = tm.fit(ankle, study, traits="impatience", models="hyperbolic", rationality=1, lapse=0)
    means = fitted.people["mean"].to_numpy()
    assert (
        "discount 0.98" in fitted.summary()
        and np.corrcoef(means, study.people["discount"])[0, 1] < -0.5
    )


def test_a_shared_parameter_is_recovered(ankle):
    study = tm.simulate(ankle, {"discount": (0.5, 0.95)}, episodes=10, burden=2, rationality=1)
    fitted = tm.fit(ankle, study.log, traits="discount", shared="burden", rationality=1, lapse=0)
    assert get_statistic(fitted, "shared", "burden")["estimate"] == pytest.approx(2, abs=0.4)


def test_the_approximation_for_large_studies_agrees_with_the_exact_one(
    ankle, trait_ranges, monkeypatch
):
    study = tm.simulate(ankle, trait_ranges, people=500, episodes=10, rationality=1)
    exact = tm.fit(ankle, study.log)
    monkeypatch.setattr(posterior, "_PILOT_PERSON_COUNT", 200)
    monkeypatch.setattr(posterior, "MAX_CACHED_ENTRIES", 1000)
    monkeypatch.setattr(grid_estimation, "_ENTRIES_PER_BATCH", 200_000)
    monkeypatch.setattr(estimation, "_MAX_SCORED_PEOPLE", 300)
    approximate = tm.fit(ankle, study.log)
    assert approximate.models["log_loss"][0] == pytest.approx(exact.models["log_loss"][0], abs=0.02)
    assert approximate.converged and "normal approximation" in approximate.summary()
    assert approximate.people["mean"].to_numpy() == pytest.approx(exact.people["mean"], abs=0.02)


def test_a_fit_that_has_not_converged_says_so(ankle, study, monkeypatch):
    monkeypatch.setattr(importance_sampling, "DRAWS_PER_ROUND", 64)
    monkeypatch.setattr(importance_sampling, "_MAX_ROUNDS", 1)
    monkeypatch.setattr(importance_sampling, "_MAX_EXTRA_ROUNDS", 0)
    fitted = tm.fit(ankle, study.log)
    assert not fitted.to_dict()["converged"] and "NOT CONVERGED" in fitted.summary()


def test_a_fit_is_a_population_for_nudge(ankle, fitted):
    assert "2,048" in tm.nudge(ankle, to="steady", population=fitted).summary()


def test_a_fit_saves_and_loads(fitted, tmp_path):
    fitted.save(tmp_path / "fit.nc")
    loaded = tm.Fit.load(tmp_path / "fit.nc")
    assert loaded.to_dict() == fitted.to_dict() and loaded.summary() == fitted.summary()
    draws = loaded.posterior("p07").draws["discount"]
    assert draws.mean() == pytest.approx(fitted.people.loc[("p07", "discount"), "mean"], abs=0.02)


def test_the_first_saved_format_opens():
    loaded = tm.Fit.load(SAVED / "fit-v1.nc")
    assert loaded.traits == ["discount"] and list(loaded.behaviors.index) == ["p1", "p2", "p3"]
    assert (loaded.population.draws["rationality"] == 1).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ announces its next version.
def test_arviz_reads_the_draws(fitted):
    import arviz

    summary = arviz.summary(arviz.from_datatree(fitted.to_datatree()), ["discount"], kind="stats")
    means = fitted.people["mean"].xs("discount", level="trait")
    assert summary["mean"].to_numpy() == pytest.approx(means, abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"traits": "discont"}, "Did you mean 'discount'"),
        ({"traits": []}, "from 1 to 6 traits"),
        ({"traits": "ability"}, "do not depend on ability"),
        ({"traits": {"discount": (0.9, 0.4)}}, "the lower first"),
        ({"traits": {"discount": (0.4, 1.5)}}, "from 0 to 1"),
        ({"traits": {"discount": 0.5}}, "must be a pair"),
        ({"seed": -1}, "seed must be"),
        ({"discount": 0.5}, "Choose one"),
        ({"models": "hyperbolical"}, "Did you mean 'hyperbolic'"),
        ({"agents": "wise"}, "Unknown agent"),
        ({"lapse": 2}, "lapse must be"),
        ({"lapse": 0, "rationality": np.inf}, "probability 0"),
        ({"hold_out": 1}, "`hold_out` must be"),
        ({"group": "arm"}, "arm"),
        ({"group": "state"}, "Keep to one"),
    ],
)
def test_invalid_arguments_raise_input_errors(ankle, study, options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.fit(ankle, study.log, **options)


def test_too_many_conditions_are_rejected(ankle, study):
    with pytest.raises(tm.InputError, match="Round their values"):
        tm.fit(ankle, study.log.assign(burden=np.linspace(1, 2, len(study.log))))


def test_a_saved_fit_that_lacks_a_part_is_called_damaged(tmp_path):
    tree = tm.storage.read_tree(SAVED / "fit-v1.nc", "fit")
    tree.drop_nodes("people").to_netcdf(tmp_path / "fit.nc", engine="h5netcdf")
    with pytest.raises(tm.InputError, match="damaged"):
        tm.Fit.load(tmp_path / "fit.nc")


@pytest.mark.parametrize("settings", [{}, {"lapse": 0}])
def test_a_log_without_noise_does_not_rule_out_low_discounts(trait_ranges, settings):
    study = tm.simulate("big_small", trait_ranges, people=40, episodes=2, steps=25, seed=2)
    fitted = tm.fit("big_small", study.log, **settings)
    rows = fitted.people.xs("discount", level="trait")
    assert study.people["discount"].between(rows["low"].values, rows["high"].values).mean() > 0.8
    assert "rationality is not fitted" in fitted.summary()


def test_deterministic_choices_that_no_planner_would_make_keep_their_noise(ankle):
    log = tm.simulate(ankle, people=30, episodes=1, rationality=0.05).log
    fitted = tm.fit(
        ankle, log.drop_duplicates(["person", "state"]).assign(episode=lambda x: x.step)
    )
    assert "rationality" in fitted.population.draws


def test_each_persons_best_model_is_their_own():
    settings = {"rationality": 3, "discount": 1, "impatience": 1.2}
    logs = [
        tm.simulate("restaurant", people=8, episodes=100, agent=agent, **settings).log
        for agent in ("naive", "sophisticated")
    ]
    log = pd.concat(x.assign(person=f"{n}" + x["person"].astype(str)) for n, x in enumerate(logs))
    options = {
        "traits": {"impatience": (1.1, 1.3)},
        "rationality": 3,
        "discount": 1,
        "lapse": 0.01,
    }
    fitted = tm.fit("restaurant", log, agents="naive,sophisticated", **options)
    assert list(fitted.best_models) == ["biased (naive)"] * 8 + ["biased (sophisticated)"] * 8
