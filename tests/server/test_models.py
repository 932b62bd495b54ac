"""The step and feature models on a database, from a deployment file to their exports."""

import numpy as np
import pandas as pd
import pytest

import traitmap as tm
from tests.server.processes import Service

STUDY = """
features = ["steps", "place=home", "person"]
actions = ["none", "walk", "stand"]
once = ["stand"]
outcomes.steps = { range = [0, 10], reported = "next" }
"""
STEP_DEPLOYMENT = """
world = "exercise"
to = "completed"
decision_point = "step"
weeks = 3
rationality = 2
population = { discount = [0.5, 0.7, 0.9] }
explore = 1
menu = "menu.csv"
"""


@pytest.fixture
def step_deployment(deployment):
    deployment.write_text(STEP_DEPLOYMENT)
    deployment.with_name("menu.csv").write_text("name,shifts,mean,spread,cost\neasy,burden,-1,0,0")
    return deployment


@pytest.fixture
def study_deployment(deployment):
    deployment.write_text('study = "study.toml"\nbudget = { count = 3, period = "1 day" }')
    deployment.with_name("study.toml").write_text(STUDY)
    return deployment


def test_a_step_coach_continues_from_its_database_and_its_file(step_deployment, database, tmp_path):
    coach = tm.coaching.load_deployment(step_deployment, database=database)
    steps = [("week=1,habit=0,pain=1", "exercise"), ("week=2,habit=1,pain=0", "quit")] * 2
    decisions = [coach.recommend("ada", state=state) for state, _ in steps]
    for decision, (_, action) in reversed(list(zip(decisions, steps, strict=True))):
        coach.record_outcome(decision.decision_id, action=action)
    assert list(coach.decisions["score"] > 0) == [True, False, True, False]
    assert list(coach.log["action"]) == [action for _, action in steps]
    coach.save(tmp_path / "coach.json")
    loaded = tm.Coach.load(tmp_path / "coach.json", "exercise")
    restarted = tm.coaching.load_deployment(step_deployment, database=database)
    assert loaded.export_person("ada") == restarted.export_person("ada")
    assert loaded.recommend("ada", state=steps[0][0]) == restarted.recommend(
        "ada", state=steps[0][0]
    )
    step_deployment.write_text(STEP_DEPLOYMENT.replace("weeks = 3", "weeks = 4"))
    with pytest.raises(tm.InputError, match="differs from this one in its world"):
        tm.coaching.load_deployment(step_deployment, database=database)


def test_step_scores_average_to_the_simulated_completion_rate(step_deployment):
    coach = tm.coaching.load_deployment(step_deployment, database="sqlite://")
    log = tm.simulate(coach.world, coach.prior, people=20_000, episodes=1, seed=0).log
    expected = 1 - (log["action"] == "quit").sum() / 20_000
    coach = tm.Coach(coach.world, "completed", decision_point="step", population=coach.prior)
    proportions = log.loc[log["step"] == 0, "action"].astype(str).value_counts(normalize=True)
    for action in proportions.index:
        coach.recommend(action, state="week=1,habit=0,pain=1", allowed=[])
        coach.update(action, action=action)
    assert coach.decisions["score"].to_numpy() @ proportions == pytest.approx(expected, abs=0.02)


def test_a_log_without_rows_or_dropouts_is_exported(step_deployment, study_deployment, tmp_path):
    coach = tm.coaching.load_deployment(study_deployment)
    assert coach.write_logs(tmp_path / "features") == {"decisions.csv": 0}
    step_deployment.write_text(STEP_DEPLOYMENT)
    coach = tm.coaching.load_deployment(step_deployment, database="sqlite://")
    assert coach.write_logs(tmp_path / "step") == {"decisions.csv": 0, "log.csv": 0}
    rng = np.random.default_rng(0)
    for person in range(40):
        for state in ["week=1,habit=0,pain=1", "week=2,habit=0,pain=1"]:
            coach.recommend(person, state=state)
            coach.update(person, action=rng.choice(["exercise", "skip"]))
    coach.write_logs(tmp_path / "step")
    assert "chose_exercise" in set(tm.trial(tmp_path / "step" / "study.toml").effects["outcome"])


def test_trial_recovers_an_effect_from_a_feature_coach(study_deployment, tmp_path):
    coach, rng = tm.coaching.load_deployment(study_deployment), np.random.default_rng(0)
    with coach.batch_calls():
        for index in range(480):
            features = {"steps": rng.uniform(0, 10), "person": rng.random()}
            features["place"] = rng.choice(["home", "work"])
            offer = coach.recommend(index % 80, features=features, available=rng.random() < 0.9)
            steps = rng.uniform(2, 5) + 2 * (offer.intervention == "walk")
            if rng.random() < 0.9:
                coach.record_outcome(offer.decision_id, outcomes={"steps": steps})
    coach.save(tmp_path / "coach.json")
    loaded = tm.coaching.FeatureCoach.load(tmp_path / "coach.json")
    pd.testing.assert_frame_equal(loaded.effects, coach.effects)
    tm.coaching.export_decisions(study_deployment, tmp_path / "export")
    effects = tm.trial(tmp_path / "export" / "study.toml").effects.set_index("action")
    assert effects["estimate"].to_dict() == pytest.approx({"walk": 2, "stand": 0}, abs=0.5)


def test_a_feature_coach_answers_over_http(study_deployment):
    service = Service(study_deployment, str(study_deployment.with_suffix(".db")))
    try:
        body = {"person": 7, "request_id": 1, "features": {"steps": 3, "place": "home"}}
        decision = service.wait_until_started().send_request("POST", "/v1/decisions", body)[1]
        path = f"/v1/decisions/{decision['decision_id']}/outcome"
        assert service.send_request("POST", path, {"outcomes": {"steps": 11}})[0] == 422
        assert service.send_request("POST", path, {"outcomes": {"steps": 5}})[0] == 200
        person = service.send_request("GET", "/v1/people/7")[1]
    finally:
        service.kill()
    assert set(person["posterior"]) == {"walk", "stand"}
    assert person["decisions"][0]["features"] == body["features"]
