import json
from dataclasses import replace
from pathlib import Path

import pytest

import traitmap as tm
from traitmap.trials import load_policy

SAVED = Path(__file__).parents[2] / "saved" / "policy-1.json"
POLICY = load_policy(SAVED)


def test_a_saved_policy_agrees_with_its_trial_on_every_decision(tmp_path):
    result = tm.trial()
    result.policy.save(tmp_path / "policy.json")
    policy, rows = load_policy(tmp_path / "policy.json"), result.log.decisions
    chosen = result.fitted.choose_actions(rows, result.fitted.encode_states(rows))
    for answers, action in zip(rows.feature_values[:, rows.visit].T, chosen, strict=True):
        recommendation = policy.recommend(dict(zip(result.log.features, answers, strict=True)))
        assert recommendation.action == result.log.actions[action]
        assert sum(item.probability_best for item in recommendation.options) == pytest.approx(1)


@pytest.mark.parametrize(
    ("feature", "answers", "state"),
    [
        ("energy", {"Energy ": 5}, "1"),
        ("energy", {"energy": "4,9"}, "0"),
        ("state[1]", {"state": [0, 6]}, "1"),
        ("state[0]", {"state": "[0, 6]"}, "0"),
    ],
)
def test_raw_answers(feature, answers, state):
    assert replace(POLICY, features=[feature]).recommend(answers).state == state


def test_an_answer_that_is_a_name_must_be_one_that_the_trial_saw():
    policy = replace(
        POLICY, features=["at=home"], thresholds=[0.4], levels={"at": ["home", "work"]}
    )
    assert [policy.recommend({"at": item}).state for item in ("Home", "work")] == ["1", "0"]
    with pytest.raises(tm.InputError, match="Did you mean 'home'"):
        policy.recommend({"at": "hme"})


def test_an_action_that_is_given_once_is_not_repeated():
    assert POLICY.recommend({"energy": 9}).action == "walk"
    assert POLICY.recommend({"energy": 9}, given=["Walk"]).action == "rest"


@pytest.mark.parametrize(
    ("answers", "options", "message"),
    [
        ({}, {}, "needs an answer for 'energy'"),
        ({"energy": float("nan")}, {}, "needs an answer"),
        ({"energy": "high"}, {}, "is no number"),
        ({"energy": "1,234"}, {}, "is no number"),
        ({"energy": 1}, {"given": ["wlak"]}, "Did you mean 'walk'"),
    ],
)
def test_bad_answers(answers, options, message):
    with pytest.raises(tm.InputError, match=message):
        POLICY.recommend(answers, **options)


@pytest.mark.parametrize(
    "change", [{"thresholds": []}, {"stages": [{"0": [], "1": []}]}, {"once": 3}, {"version": 3}]
)
def test_a_damaged_or_newer_policy_is_rejected(change, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(json.loads(SAVED.read_text()) | change))
    with pytest.raises(tm.InputError, match=r"damaged|Upgrade"):
        load_policy(tmp_path / "policy.json")


def test_saving_a_loaded_policy_reproduces_every_stored_key(tmp_path):
    sample = SAVED.with_name("policy-2.json")
    load_policy(sample).save(tmp_path / "policy.json")
    actual = json.loads((tmp_path / "policy.json").read_text())
    assert actual == json.loads(sample.read_text()) | {"binary_features": []}
