import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, ndtr, softmax
from scipy.stats import norm

import traitmap as tm
from tests.agents.learner_reference import ReferenceLearner, iterate_decisions
from traitmap.agents import compute_trial_values, get_agent
from traitmap.logs import read_behavior_log

KNOWN = {"rationality": 5, "lapse": 0, "perseveration": 0}
WORLD = tm.load_world("bandit", agent="q_learning")
DEFAULTS = {name: spec.default for name, spec in get_agent("q_learning").parameter_specs.items()}
SCORES = np.linspace(-6, 6, 241)


@pytest.fixture(scope="module")
def study():
    return tm.simulate(WORLD, {"learning_rate": "beta(2, 4)"}, people=40, episodes=80, **KNOWN)


@pytest.fixture(scope="module")
def fit(study):
    return tm.fit(WORLD, study, traits="learning_rate", hold_out="last:0.25", **KNOWN)


def compute_log_likelihood(log, rates, **settings):
    decisions = read_behavior_log(WORLD.set(**KNOWN | settings), log)
    return get_agent("q_learning").compute_log_likelihood(decisions, {"learning_rate": rates})


def get_rates(fit):
    return fit.model.hierarchy.traits["learning_rate"].transform_scores(SCORES)


def compute_predictive_prior(fit):
    center, log_scale = fit.model.draws[:, -2:].T[..., None]
    return softmax(norm.logpdf(SCORES, center, np.exp(log_scale)), axis=1).mean(axis=0)


def test_the_posterior_and_held_out_loss_match_a_grid(study, fit):
    rates, log = get_rates(fit), study.log
    prefixes = [compute_log_likelihood(log[log["episode"] < n], rates) for n in range(60, 81)]
    likelihood = softmax(prefixes[0].astype(float), axis=1)
    grid = np.mgrid[-1:1:60j, -2:0.7:60j].reshape(2, -1).T
    priors = softmax(norm.logpdf(SCORES, grid[:, :1], np.exp(grid[:, 1:])), axis=1)
    marginals = priors @ likelihood.T
    weights = softmax(np.log(marginals).sum(axis=1) + fit.model.hierarchy.compute_log_prior(grid))
    mean = weights @ grid
    deviation = np.sqrt(weights @ (grid - mean) ** 2)
    assert fit.converged and (abs(fit.model.draws.mean(axis=0) - mean) < 0.3 * deviation).all()
    assert fit.model.draws.std(axis=0) == pytest.approx(deviation, rel=0.15)

    posteriors = likelihood * ((weights[:, None] / marginals).T @ priors)
    assert (abs(fit.people["mean"] - posteriors @ rates) < 0.2 * fit.people["sd"]).all()
    predicted = (np.exp(np.diff(prefixes, axis=0)) * posteriors).sum(axis=-1)
    assert fit.models["held_out_log_loss"][0] == pytest.approx(-np.log(predicted).mean(), abs=1e-3)


def test_held_out_people_are_scored_by_their_marginal_likelihood(study):
    fit = tm.fit(WORLD, study, traits="learning_rate", hold_out="people:0.25", **KNOWN)
    is_held_out = ~fit.people.index.unique("person").isin(fit.person_losses.index)
    log_likelihood = compute_log_likelihood(study.log, get_rates(fit))[is_held_out]
    expected = -logsumexp(log_likelihood, axis=1, b=compute_predictive_prior(fit)).mean() / 80
    assert is_held_out.sum() == 10
    assert fit.models["held_out_log_loss"][0] == pytest.approx(expected, abs=1e-3)


def test_a_saved_fit_predicts_new_people_as_a_grid_does(fit, tmp_path):
    log = tm.simulate(WORLD, people=1, episodes=30, learning_rate=0.6, seed=3, **KNOWN).log
    rates = get_rates(fit)
    posterior = softmax(
        compute_log_likelihood(log, rates)[0] + np.log(compute_predictive_prior(fit))
    )
    policies = []
    for rate in rates:
        traits = DEFAULTS | KNOWN | {"learning_rate": rate, "loss_learning_rate": rate}
        learner = ReferenceLearner(WORLD, traits)
        for row in log.itertuples():
            learner.learn_outcome(row.state, row.action, row.reward, row.next_state)
        policies.append(list(learner.compute_policy("start").values()))
    fit.save(tmp_path / "fit.nc")
    prediction = tm.Fit.load(tmp_path / "fit.nc").predict_outcomes(log.drop(columns="next_state"))
    assert prediction.traits["mean"].item() == pytest.approx(posterior @ rates, abs=0.02)
    assert prediction.next_action.to_numpy()[0] == pytest.approx(posterior @ policies, abs=0.02)
    assert prediction.endings[log["next_state"].iloc[-1]].item() == 1
    draws = fit.model.compute_posterior(log).draws["learning_rate"]
    assert draws.mean() == pytest.approx(posterior @ rates, abs=0.01)


def test_predictions_continue_an_unfinished_episode():
    world = tm.load_world("two_step", agent="hybrid", **KNOWN)
    log = tm.simulate(world, people=6, episodes=30).log
    fit = tm.fit(world, log, traits={"learning_rate": (0.299, 0.301)})
    history = log[log["person"] == log["person"][0]]
    traits = DEFAULTS | KNOWN | {"loss_learning_rate": 0.3, "model_weight": 0.5}
    *_, (_, policy, _) = iterate_decisions(world, history, traits)
    prediction = fit.predict_outcomes(history[:-1])
    assert prediction.next_action[list(policy)].iloc[0].to_dict() == pytest.approx(policy, abs=0.01)
    payoffs = {"a_1": 0.7, "a_2": 0.3, "b_1": 0.5, "b_2": 0.4}
    expected = sum(probability * payoffs[action] for action, probability in policy.items())
    assert prediction.endings["rewarded"].item() == pytest.approx(expected, abs=0.02)


def test_trial_values_match_plain_python(study, fit):
    rows = study.log[study.log["person"] == "p01"]
    traits = DEFAULTS | KNOWN | {"loss_learning_rate": 0.1, "forgetting": 0.2}
    table = compute_trial_values(WORLD, rows, **traits)
    expected = [(p[row.action], error) for row, p, error in iterate_decisions(WORLD, rows, traits)]
    assert table[["probability", "prediction_error"]].to_numpy() == pytest.approx(
        np.array(expected), abs=1e-4
    )
    values = fit.trial_values
    assert list(values["action"]) == list(study.log["action"])
    chosen = values["value_arm_1"].where(values["action"] == "arm_1", values["value_arm_2"])
    assert list(values["prediction_error"]) == pytest.approx(
        list(values["reward"] - chosen), abs=1e-5
    )


def test_shared_parameters_and_coefficients_are_recovered():
    rng = np.random.default_rng(0)
    people = pd.DataFrame({"person": range(80), "age": rng.normal(40, 10, 80)})
    people["learning_rate"] = ndtr(-0.5 + 0.04 * (people["age"] - 40) + rng.normal(0, 0.3, 80))
    shared = {"rationality": 4, "perseveration": 0.6}
    log = tm.simulate(WORLD, people.drop(columns="age"), episodes=100, **shared).log
    slope = 0.04 * norm.pdf(norm.ppf(people["learning_rate"])).mean()
    people.loc[:9, "age"] = np.nan
    options = {"people_table": people[["person", "age"]], "covariates": "age", "lapse": 0}
    fit = tm.fit(WORLD, log, traits="learning_rate", **options)
    rows = pd.concat([fit.parameters.query("statistic == 'shared'"), fit.coefficients])
    assert fit.converged and list(rows["trait"]) == [*shared, "learning_rate"]
    width = rows["high"] - rows["low"]
    assert (abs(rows["estimate"] - [*shared.values(), slope]) < width).all()
    assert (width < 0.8 * rows["estimate"]).all()


def test_the_unit_of_reward_only_rescales_rationality(study):
    options = {"traits": "learning_rate,rationality", "lapse": 0, "perseveration": 0}
    log = study.log[study.log["episode"] < 30]
    plain, scaled = (
        tm.fit(WORLD, log.assign(reward=unit * log["reward"]), **options).people["mean"]
        for unit in (1, 128)
    )
    assert list(scaled * np.tile([1, 128], 40)) == pytest.approx(list(plain), rel=1e-3)


def test_the_learning_planner_is_told_from_one_that_does_not_learn():
    world = tm.load_world("big_small", rationality=0.3, lapse=0, perseveration=0, discount=0.9)
    settings = {"agent": "confidence_learner", "confidence": 0.9, "ability": 0.4}
    study = tm.simulate(world, {"learning_rate": (0.02, 0.3)}, people=12, steps=15, **settings)
    options = {"traits": "confidence,learning_rate", "models": "confidence_learner"}
    fit = tm.fit(world, study, agents="naive", **options)
    assert list(fit.models["model"]) == ["confidence_learner", "exponential"]
    assert "learning_rate" in tm.simulate(world, fit, people=2).people


def test_default_traits_omit_those_without_effect():
    learner = get_agent("q_learning")
    assert "trace" in learner.select_default_traits(tm.load_world("two_step"))
    assert not {"trace", "lapse"} & {*learner.select_default_traits(WORLD.set(lapse=0))}


def test_the_answer_is_in_words_and_suggests_no_nudge(fit):
    assert "of each surprise" in fit.summary() and "nudge" not in fit.summary()
