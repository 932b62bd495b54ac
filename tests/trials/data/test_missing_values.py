"""A missing value excludes no decision, and is information for the policy."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import traitmap as tm
from traitmap.trials import fit_model, load_policy, load_study, read_log
from traitmap.trials.evaluation.effects import estimate_proximal_effects
from traitmap.trials.learning.feature_selection import GroupedResiduals

OUTCOME = {"range": (-20, 20), "reported": "same"}
STUDY = {"time": "day", "features": ["mood", "sleep"], "outcomes": {"steps": OUTCOME}}
SAVED = Path(__file__).parents[2] / "saved" / "policy-2.json"


def simulate_log(low=1.0, high=1.0, missing=-1.5):
    """Return a log in which 40% of people report sleep, with the action's effect in each group."""
    rng = np.random.default_rng(0)
    person, day = np.divmod(np.arange(2400), 8)
    action, mood = rng.integers(2, size=2400), rng.normal(size=2400)
    sleep = np.where(person % 5 < 2, rng.normal(size=2400), np.nan)
    effect = np.select([sleep < 0, sleep >= 0], [low, high], missing)
    columns = {"mood": mood, "sleep": sleep, "steps": action * effect + rng.normal(size=2400)}
    return pd.DataFrame({"person": person, "day": day, "action": action, **columns})


def estimate_effects(frame, **settings):
    return estimate_proximal_effects(read_log(load_study(STUDY, **settings), frame))


def test_a_sparse_feature_changes_neither_the_rows_nor_the_effect():
    with_sleep, without = (tm.trial(STUDY, simulate_log(), features=item) for item in ("sleep", ""))
    assert with_sleep.log.account == without.log.account
    assert with_sleep.effects.estimate[0] == pytest.approx(-0.5, abs=0.12)
    assert with_sleep.effects.estimate[0] == pytest.approx(without.effects.estimate[0], abs=0.05)
    assert (with_sleep.features, with_sleep.tailoring_helps) == (["missing(sleep)"], True)


@pytest.mark.parametrize("effects", [(1, 1, -1), (1, -1, -1), (-1, 1, -1)])
def test_low_high_and_missing_answers_each_get_their_best_action(effects, tmp_path):
    tm.trial(STUDY, simulate_log(*effects)).policy.save(tmp_path / "p")
    policy = load_policy(tmp_path / "p")
    actions = [policy.recommend({"mood": 1, "sleep": item}).action for item in (-1, 1, None)]
    assert actions == [str(int(effect > 0)) for effect in effects]


def test_a_policy_agrees_with_its_trial_where_a_categorical_answer_is_missing():
    frame = simulate_log(-1, 1, 1)
    frame["sleep"] = frame.sleep.map(
        lambda item: "good" if item >= 0 else "bad", na_action="ignore"
    )
    result = tm.trial(STUDY, frame)
    expected = result.fitted.encode_states(result.log.decisions)[::25]
    states = [result.policy.recommend(row).state for row in frame[::25].to_dict("records")]
    assert [int(state, 2) for state in states] == expected.tolist()
    assert set(result.features) == {"sleep=good", "missing(sleep)"}
    assert np.isfinite(result.sensitivity.policies["value"]).all()


def test_the_published_method_reports_its_complete_cases_and_keeps_the_effect():
    result = tm.trial(STUDY, simulate_log(), as_published=True)
    assert result.log.excluded_rows == {"feature missing": 1440}
    assert result.effects.estimate[0] == pytest.approx(-0.5, abs=0.12)


def test_a_sparse_moderator_gets_a_term_for_its_missing_values():
    effects = estimate_effects(simulate_log(), moderators=["sleep"]).set_index("term")
    assert set(effects.decisions) == {2400}
    terms = ["with moderators at 0", "per unit of sleep", "if missing(sleep)"]
    assert_allclose(effects.estimate[terms], [1, 0, -2.5], atol=0.2)


def test_a_sparse_outcome_does_not_change_the_effect_on_another():
    frame, outcomes = simulate_log(), {"steps": OUTCOME, "sleep": OUTCOME}
    effects = estimate_effects(frame, features=["mood"], outcomes=outcomes)
    assert effects.decisions.tolist() == [2400, 960]
    assert effects.estimate[0] == pytest.approx(-0.5, abs=0.12)


def test_features_that_are_never_answered_together_keep_every_decision():
    frame = simulate_log()
    log = read_log(load_study(STUDY), frame.assign(mood=frame.mood.where(frame.sleep.isna())))
    assert len(log.decisions) == 2400
    assert fit_model(log).features in ([2], [3])


def test_groups_distinguish_more_than_64_candidates():
    bits = np.eye(120, dtype=bool)
    groups = GroupedResiduals.from_decisions(
        bits, np.zeros(120, int), 2, np.ones(120), np.ones(120)
    )
    assert len(groups.action) == 120


@pytest.mark.parametrize("answers", [{}, {"sleep": ""}, {"sleep": np.nan}, {"Sleep": "None"}])
def test_a_version_2_policy_recommends_without_an_optional_answer(answers):
    recommendation = load_policy(SAVED).recommend(answers | {"mood": 0})
    assert (recommendation.action, recommendation.missing_answers) == ("0", ["sleep"])
    assert "no answer for sleep" in recommendation.summary()
    assert recommendation.to_dict()["excluded_rows"] == {"outcome missing": 1}


def test_a_misspelled_answer_is_not_a_missing_one():
    policy = load_policy(SAVED)
    with pytest.raises(tm.InputError, match="Did you mean 'sleep'"):
        policy.recommend({"slep": 1})
    with pytest.raises(tm.InputError, match="is no number"):
        policy.recommend({"sleep": "unknown"})
    assert replace(policy, candidates=["sleep2"]).recommend({"sleep2": 1}).action == "0"
