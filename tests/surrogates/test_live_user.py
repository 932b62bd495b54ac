import numpy as np
import pytest
from scipy import integrate, stats

import traitmap as tm
from traitmap.surrogates import Surrogate

STATE = {"sky": "dry", "noise": 0.3}


@pytest.mark.parametrize(("heads", "tails"), [(0, 0), (1, 0), (1, 3), (5, 5), (9, 1)])
def test_predictions_follow_laplaces_rule(coin_model, heads, tails, observe_tosses):
    expected = (heads + 1) / (heads + tails + 2)
    assert observe_tosses(coin_model, heads, tails).predict(STATE)["heads"] == pytest.approx(
        expected, abs=0.06
    )


@pytest.mark.parametrize(("heads", "tails"), [(1, 0), (1, 3), (5, 5), (9, 1)])
def test_the_posterior_is_the_beta_distribution(coin_model, heads, tails, observe_tosses):
    exact = stats.beta(heads + 1, tails + 1)
    actual = observe_tosses(coin_model, heads, tails).posterior().to_dict()["bias"]
    assert list(actual.values()) == pytest.approx([exact.mean(), *exact.ppf([0.05, 0.95])], abs=0.1)


def test_a_history_may_be_far_longer_than_any_in_training(coin_model, observe_tosses):
    assert observe_tosses(coin_model, 900, 100).predict(STATE)["heads"] > 0.7


def test_the_shipped_posterior_learns_a_topic_from_weak_evidence():
    model, menu = Surrogate.load("two-level-menu"), tm.simulators.TwoLevelMenu()
    rng, probabilities = np.random.default_rng(0), []
    for _ in range(100):
        truth, user = menu.draw_user(rng), model.new_user()
        for state, action in menu.run_episode(truth, rng):
            user.observe(state, action)
        probabilities.append((user.posterior(draws=50).draws["topic"] == truth["topic"]).mean())
    assert np.mean(probabilities) > 2 / 8  # Twice the prior.


def test_live_gradients_integrate_to_the_change_in_a_prediction(coin_model, observe_tosses):
    user, noises = observe_tosses(coin_model, 2, 1), np.linspace(0.2, 0.4, 201)
    probabilities = [user.predict(STATE | {"noise": noise})["heads"] for noise in noises]
    gradients = [user.gradient(STATE | {"noise": noise}, "heads")["noise"] for noise in noises]
    assert integrate.cumulative_trapezoid(gradients, noises, initial=0) == pytest.approx(
        np.subtract(probabilities, probabilities[0]), abs=0.02 * np.ptp(probabilities)
    )
    assert set(user.gradient(STATE, "heads")) == {"noise"}


@pytest.mark.parametrize(
    ("state", "action", "message"),
    [
        ({"sky": "dry"}, "heads", "needs noise"),
        (("dry", 1, 2), "heads", "3 entries"),
        (("dri", 1), "heads", "Did you mean 'dry'"),
        (("dry", np.nan), "heads", "finite number"),
        (("dry", 1), "edge", "Unknown action"),
    ],
)
def test_an_invalid_step_is_rejected_and_not_recorded(coin_model, state, action, message):
    user = coin_model.new_user()
    with pytest.raises(tm.InputError, match=message):
        user.observe(state, action)
    assert user.predict(STATE) == coin_model.new_user().predict(STATE)


def test_a_live_user_takes_only_available_actions(clinic_model):
    user = clinic_model.new_user()
    probabilities = user.predict("new")
    assert probabilities["finish"] == 0
    assert probabilities["start"] + probabilities["stop"] == pytest.approx(1)
    with pytest.raises(tm.InputError, match="'done' is terminal"):
        user.predict("done")
    with pytest.raises(tm.InputError, match="'quit' is terminal"):
        user.observe("quit", "stop")
    with pytest.raises(tm.InputError, match="not available in 'new'"):
        user.observe("new", "finish")
