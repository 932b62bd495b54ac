import json

import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.stats import multivariate_normal

import traitmap as tm
from traitmap.coaching import constants
from traitmap.coaching.model.features import FeatureModel
from traitmap.coaching.model.features.model import compute_best_probabilities
from traitmap.coaching.model.features.regression import MixedRegression
from traitmap.coaching.records import (
    Context,
    Decision,
    OutcomeReport,
    PersonRecord,
    replace_contribution,
)

STUDY = {
    "actions": ["prompt", "none"],
    "features": ["stress"],
    "outcomes": {"mood": {"range": [-10, 10], "reported": "same"}},
}


class Deployment:
    """Drives a model as a coach does."""

    def __init__(self, study=STUDY, **options):
        self.model, self.totals, self.records = FeatureModel.from_study(study, **options), {}, {}
        self.rng = np.random.default_rng(0)

    def recommend(self, person, **features):
        fields = self.model.validate_context(None, features)[1]
        context = Context(None, fields, tuple(range(len(self.model.action_names))))
        record = self.records.get(person, PersonRecord())
        return context, self.model.make_decision(context, record, self.totals, self.rng.random())

    def run_step(self, person, respond, delivered=True, **features):
        context, offer = self.recommend(person, **features)
        record = self.records.get(person, PersonRecord())
        report = OutcomeReport(outcomes=respond(offer), delivered=delivered)
        outcome = self.model.build_outcome(None, report, self.totals)
        decisions = [*record.decisions, Decision(0, None, context, offer, outcome)]
        new = self.model.compute_contribution(PersonRecord(decisions), self.totals)
        self.totals = replace_contribution(self.totals, record.contribution, new)
        self.records[person] = PersonRecord(decisions, new)
        return offer

    def run_study(self, compute_mood, people=40, steps=12, scale=1.0):
        for _ in range(steps):
            for person in range(people):
                stress, noise = self.rng.normal(size=2)

                def respond(offer, person=person, stress=stress, noise=noise):
                    is_prompt, dose = (
                        offer.intervention == "prompt",
                        offer.details["recent_prompts"],
                    )
                    mood = compute_mood(person, stress, is_prompt, dose) + noise
                    return {"mood": float(np.clip(mood, -10, 10))}

                self.run_step(person, respond, stress=scale * (stress + 3))
        return self

    def get_probability(self, person, **features):
        return self.recommend(person, **features)[1].probabilities[1]


def test_an_outcome_needs_a_range():
    study = {"actions": ["none", "prompt"], "outcomes": {"mood": {"reported": "same"}}}
    with pytest.raises(tm.InputError, match="needs each outcome's `range`"):
        tm.coaching.FeatureCoach(study)


def test_posterior_matches_a_joint_regression_with_person_columns():
    rng, people, rows = np.random.default_rng(0), 4, 6
    regression, totals = MixedRegression(2, [0, 1], np.zeros(3)), {}
    data = rng.normal([2] * 4 + [0] * 3, [3] * 4 + [1] * 3, (people, rows, 7))
    for item in data:
        totals = replace_contribution(totals, {}, regression.compute_contribution(item, totals))
    del totals["heterogeneity"]
    table = np.concatenate(data)
    inputs, centered, rewards = table[:, :4], table[:, 4:6], table[:, 6]
    mean, deviation = inputs[:, :2].mean(axis=0), inputs[:, :2].std(axis=0)

    def build_row(x, c, person, baseline):
        terms = np.append(1, (x[:2] - mean) / deviation)
        person_terms = np.kron(np.eye(people)[person], np.append(baseline, c))
        return np.concatenate([baseline * terms, np.kron(c, terms), [c @ x[2:]], person_terms])

    design = np.array([build_row(inputs[i], centered[i], i // rows, 1) for i in range(len(inputs))])
    correlation, count = (np.eye(2) + 1) / 2, len(rewards)
    scales = np.array([constants.EFFECT_PRIOR_SCALE] + [constants.MODERATOR_PRIOR_SCALE] * 2)
    reward_variance = (0.25 / (1 + count / 10) + count * rewards.var()) / (1 + count)
    person = [constants.PERSON_BASELINE_SCALE**2, constants.PERSON_EFFECT_SCALE**2 * correlation]
    blocks = [np.diag([1e4, 1, 1]), np.kron(correlation, np.diag(scales**2))]
    prior = np.linalg.inv(block_diag(*blocks, 0.25 / reward_variance, *person * people))
    covariance = np.linalg.inv(design.T @ design + prior)
    coefficients = covariance @ (design.T @ rewards + prior[9])
    query = np.array([build_row(inputs[0], c, 1, 0) for c in np.eye(2)])
    actual_mean, actual_covariance = regression.predict_effects(inputs[0], data[1], totals)
    noise_variance = regression.compute_posterior(totals).noise_variance
    np.testing.assert_allclose(actual_mean, query @ coefficients, rtol=1e-6)
    np.testing.assert_allclose(actual_covariance / noise_variance, query @ covariance @ query.T)


def test_best_probabilities_match_the_normal_distribution():
    mean, root = np.array([0.3, -0.2, 0.1]), np.random.default_rng(0).normal(size=(3, 3))
    covariance = root @ root.T
    probabilities = compute_best_probabilities(mean, covariance, [0, 1, 2, 3])
    expected = multivariate_normal(mean, covariance).cdf(np.zeros(3))
    assert probabilities[0] == pytest.approx(expected, abs=0.015) and sum(probabilities) == 1
    expected = multivariate_normal(mean[1], covariance[1, 1]).cdf(0)
    assert compute_best_probabilities(mean, covariance, [0, 2])[0] == pytest.approx(expected)


def test_logged_probabilities_are_the_frequencies_of_the_actions():
    model = FeatureModel.from_study(STUDY | {"actions": [*"abcd"]}, min_probability=0.1)
    context, draws = Context(allowed=(0, 1, 3)), (np.arange(500) + 0.5) / 500
    offers = [model.make_decision(context, PersonRecord(), {}, draw) for draw in draws]
    frequencies = [np.mean([x.intervention == name for x in offers]) for name in "abcd"]
    np.testing.assert_allclose(frequencies, offers[0].probabilities, atol=0.003)
    np.testing.assert_allclose(frequencies, [1 / 3, 1 / 3, 0, 1 / 3], atol=0.02)


@pytest.mark.parametrize("scale", [1, 1000])
def test_a_moderated_effect_is_learned_within_the_bounds_in_any_unit(scale):
    deployment = Deployment().run_study(
        lambda _, x, prompt, dose: x**2 + 2 * prompt * x, scale=scale
    )
    assert 0.8 < deployment.get_probability("new", stress=scale * 5) <= 0.9
    assert 0.1 <= deployment.get_probability("new", stress=scale * 1) < 0.2
    slope = deployment.model.estimate_effects(deployment.totals)["per unit of stress"]["prompt"]
    assert 0.1 < slope * scale < 0.25


def test_people_with_opposite_effects_get_different_actions():
    deployment = Deployment().run_study(
        lambda person, x, prompt, dose: prompt * (-1) ** person * 1.5, people=20, steps=30
    )
    probabilities = np.array([deployment.get_probability(x, stress=3) for x in range(20)])
    assert probabilities[::2].mean() > 0.7 and probabilities[1::2].mean() < 0.3


def test_a_prompt_that_lowers_later_rewards_is_withheld():
    deployment = Deployment().run_study(lambda _, x, prompt, dose: 0.5 * prompt - dose)
    assert deployment.get_probability("new", stress=3) < 0.15


def test_recent_prompts_raise_the_given_cost():
    deployment = Deployment(prompt_cost=0.1)
    before = deployment.get_probability("ada")
    while deployment.run_step("ada", lambda _: {}).intervention != "prompt":
        pass
    assert 0.1 <= deployment.get_probability("ada") < before < 0.5


def test_undelivered_and_missing_outcomes_teach_nothing():
    deployment = Deployment()
    deployment.run_step("ada", lambda _: {"mood": 9}, delivered=False, stress=1)
    deployment.run_step("ada", lambda _: {}, stress=1)
    assert not deployment.totals


def test_subtracting_everyone_restores_the_prior():
    deployment = Deployment().run_study(lambda _, x, prompt, dose: prompt, people=3, steps=3)
    for record in deployment.records.values():
        deployment.totals = replace_contribution(deployment.totals, record.contribution, {})
    expected = Deployment().get_probability("new", stress=8)
    assert deployment.get_probability("new", stress=8) == pytest.approx(expected)


def test_allowed_flags_once_and_labels():
    restrictions = {"allowed": {"call": "has_phone"}, "once": ["prompt"]}
    features = {"features": ["place=home"], "actions": ["none", "prompt", "call"]}
    deployment = Deployment(STUDY | restrictions | features)
    offers = [deployment.run_step(1, lambda _: {}, Place="Home", has_phone="no") for _ in range(30)]
    assert sorted({x.intervention for x in offers}) == ["none", "prompt"]
    assert offers[-1].probabilities == (1, 0, 0) and offers[0].details["input place=home"] == 1
    assert deployment.recommend(1, place="work", has_phone=True)[1].probabilities[2] > 0


def test_a_trials_policy_is_the_starting_point(tmp_path):
    simulated = tm.trials.simulate_trial(people=300, interaction=0.6, seed=0)
    policy = tm.trial(simulated.study, log=simulated.log).policy
    deployment = Deployment(simulated.study, policy=policy)
    content = json.loads(json.dumps(deployment.model.to_dict()))
    restored, matches = FeatureModel.from_dict(content), []
    for _, row in simulated.log.dropna(subset=policy.candidates).head(40).iterrows():
        context, offer = deployment.recommend("new", **row[policy.candidates])
        best = deployment.model.action_names[np.argmax(offer.probabilities)]
        matches.append(best == policy.recommend(row).action)
    assert policy.features and np.mean(matches) > 0.9
    copy = restored.make_decision(context, PersonRecord(), {}, 0.5)
    assert copy.probabilities == offer.probabilities


@pytest.mark.parametrize(
    "features, outcomes, message",
    [
        ({"stres": 1}, {}, "Did you mean 'stress'"),
        ({"stress": "high"}, {}, "must be a number"),
        ({"stress": 1e300}, {}, "Rescale"),
        ({}, {"mood": 11}, "from -10 to 10"),
        ({}, {"moood": 1}, "Did you mean 'mood'"),
    ],
)
def test_invalid_values_are_refused(features, outcomes, message):
    with pytest.raises(tm.InputError, match=message):
        Deployment().run_step("ada", lambda _: outcomes, **features)


@pytest.mark.parametrize(
    "study, options, message",
    [
        ({"actions": None}, {}, "two or more actions"),
        ({}, {"min_probability": 0.6}, "at most 0.5"),
        ({"actions": ["a", "b"]}, {"prompt_cost": 0.1}, "needs a `control`"),
        ({"actions": [*"abcdefghijk"], "features": [*"abcdefghijklmnopqrst"]}, {}, "moderators"),
    ],
)
def test_invalid_options_are_refused(study, options, message):
    with pytest.raises(tm.InputError, match=message):
        FeatureModel.from_study(STUDY | study, **options)
