"""Decision IDs, late outcomes, restrictions and erasure, in memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import traitmap as tm
from traitmap.coaching import Intervention

MENU = [
    Intervention(name="boost", shifts="discount", mean=0.3, spread=0.1, cost=0.1),
    Intervention(name="ease", shifts="burden", mean=0.5, cost=0.1),
]


def create_coach(**options):
    defaults = {"population": {"discount": [0.3, 0.5, 0.9]}, "menu": MENU, "explore": 1}
    return tm.Coach("chain", "exercise", rationality=np.inf, **defaults | options)


def record_episodes(coach, person, behavior="exercise", count=6, **outcome):
    for _ in range(count):
        coach.recommend(person)
        coach.update(person, behavior, **outcome)


def test_the_order_of_outcomes_does_not_matter():
    behaviors, results = ["exercise", "disengage", "exercise", "disengage", None], []
    for order in ([0, 1, 2, 3], [3, 1, 1, 0, 2, 3]):
        coach = create_coach()
        ids = [coach.recommend("ada", request_id=index).decision_id for index in range(5)]
        for index in order:
            coach.record_outcome(ids[index], behavior=behaviors[index])
        assert list(coach.decisions["behavior"]) == [name or "" for name in behaviors]
        results.append([*coach.posterior("ada").weights, *coach.effects["estimate"]])
    np.testing.assert_allclose(*results, atol=1e-4)


def test_an_undelivered_offer_teaches_nothing_about_its_effect():
    coach = create_coach()
    prior_effects = coach.effects
    record_episodes(coach, "ada", "disengage", steps=[(0, "quit")], delivered=False)
    pd.testing.assert_frame_equal(coach.effects, prior_effects)
    assert coach.decisions["intervention"].nunique() > 1 and not coach.decisions["score"].any()
    assert not coach.log["discount_shift"].any()
    assert coach.posterior("ada").weights[-1] < 0.01


def test_probabilities_are_exact_among_the_allowed():
    coach = create_coach(explore=0.5)
    offers = pd.DataFrame([coach.recommend(person, allowed=["ease"]) for person in range(600)])
    table = offers.groupby("intervention")["probability"].agg(["size", "max"])
    assert list(table.index) == ["ease", "nothing"] and sorted(table["max"]) == [0.25, 0.75]
    assert stats.chisquare(table["size"], 600 * table["max"]).pvalue > 0.001


def test_a_pending_offer_is_not_repeated_under_other_restrictions():
    coach = create_coach(explore=0, episodes=1, budget={"count": 1, "period": "1 day"})
    offer = coach.recommend("ada")
    assert offer.intervention != "nothing" and coach.recommend("ada") is offer
    unavailable = coach.recommend("ada", available=False)
    assert (unavailable.intervention, unavailable.probability) == ("nothing", 1)
    assert coach.get_decision(unavailable.decision_id)["restriction"] == "unavailable"
    with pytest.raises(tm.InputError, match="True or False"):
        coach.recommend("ada", available="false")


def test_the_budget_is_a_sliding_window_of_delivered_offers(monkeypatch):
    coach, rng, offer_days = (
        create_coach(budget={"count": 2, "period": "7 days"}),
        np.random.default_rng(0),
        [],
    )
    for day in np.cumsum(rng.uniform(0.1, 2, 150)):
        monkeypatch.setattr("time.time", lambda day=day: 1e9 + 86400 * day)
        offer = coach.recommend("ada", request_id=day)
        is_exhausted = sum(day - earlier < 7 for earlier in offer_days) >= 2
        assert is_exhausted == (offer.probability == 1) == ("budget" in offer.reason)
        coach.record_outcome(offer.decision_id, delivered=(is_delivered := rng.random() < 0.7))
        offer_days += [day] * (is_delivered and offer.intervention != "nothing")
    assert set(coach.decisions["available"]) == {0, 1}


def test_erasure_restores_the_shared_posterior_and_survives_a_stale_save(tmp_path):
    coach, path = create_coach(), tmp_path / "coach.json"
    record_episodes(coach, "bo")
    expected = coach.effects
    record_episodes(coach, "erased", "disengage")
    coach.save(path)
    stale = tm.Coach.load(path, "chain")
    assert not coach.effects.equals(expected) and coach.erase_person("erased") == 6
    pd.testing.assert_frame_equal(coach.effects, expected)
    for instance in (coach, stale):
        instance.save(path)
        assert "erased" not in tm.Coach.load(path, "chain").decisions["person"].to_numpy()


def test_threads_lose_no_decision():
    coach = create_coach()

    def record_episode(index):
        offer = coach.recommend(index % 3, request_id=index)
        coach.record_outcome(offer.decision_id, behavior="exercise")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record_episode, range(300)))
    assert coach.decisions.groupby("person")["score"].count().tolist() == [100] * 3


def test_trial_reads_a_log_with_every_restriction(tmp_path):
    coach, rng = create_coach(budget={"count": 3, "period": "1 day"}), np.random.default_rng(0)
    for index in range(360):
        allowed = ["boost"] if rng.random() < 0.3 else None
        options = {"allowed": allowed, "available": rng.random() < 0.9, "request_id": index}
        offer = coach.recommend(index % 60, **options)
        if rng.random() < 0.9:
            behavior = rng.choice(["exercise", "disengage"])
            coach.record_outcome(offer.decision_id, behavior=behavior, delivered=rng.random() < 0.9)
    coach.write_logs(tmp_path)
    account = tm.trial(tmp_path / "study.toml").log.account
    assert account["unavailable"] == (coach.decisions["probability"] == 1).sum()
