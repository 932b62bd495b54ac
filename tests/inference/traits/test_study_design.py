import numpy as np
import pandas as pd
import pytest
from scipy.special import entr, expit

import traitmap as tm
from traitmap.worlds import Outcome, world_from_transitions

PRICES = [1, 2, 3, 4, 5, 6, 7, 8, 9, 20]
UNIFORM_DISCOUNT = {"discount": (0, 1)}


@pytest.fixture(scope="module")
def waiting():
    """People wait if 10 discount exceeds the price."""
    choices = [
        ("now", "take", [Outcome("done", 1, "price")]),
        ("now", "wait", [Outcome("later")]),
        ("later", "collect", [Outcome("done", 1, 10)]),
    ]
    return world_from_transitions(
        choices, start="now", terminal=["done"], name="waiting", parameters={"price": 5}
    )


@pytest.fixture(scope="module")
def bisection(waiting):
    return tm.design(
        waiting, vary={"price": PRICES}, traits=UNIFORM_DISCOUNT, precision=0.04, episodes=12
    )


def compute_entropy(probability):
    return (entr(probability) + entr(1 - probability)) / np.log(2)


def test_information_without_noise_is_the_entropy_of_the_choice(bisection):
    ranking = bisection.ranking
    assert ranking["price"][0] == 5 and ranking["bits"].is_monotonic_decreasing
    assert ranking["bits"].to_numpy() == pytest.approx(
        compute_entropy((ranking["price"] / 10).clip(0, 1)), abs=0.02
    )


def test_information_leaves_out_what_is_learned_of_other_traits(waiting):
    people = tm.Population.of(2048, discount=(0, 1), rationality=(0.1, 1.5))
    plan = tm.design(waiting, traits="discount", population=people, price=2, episodes=1)
    discount, rationality = np.linspace(0, 1, 400)[:, None], np.linspace(0.1, 1.5, 400)
    waits = expit(rationality * (10 * discount - 2)).mean(axis=1)
    assert plan.bits[0] == pytest.approx(
        compute_entropy(waits.mean()) - compute_entropy(waits).mean(), abs=0.025
    )


def test_adaptive_tasks_bisect_and_need_under_half_the_episodes(bisection):
    errors = bisection.errors["discount"]["adaptive"]
    assert errors[:3].to_numpy() == pytest.approx([0.289, 0.144, 0.076], abs=0.01)
    needed = bisection.episodes_needed
    assert needed["adaptive"] == 4 and needed["fixed"] > 4 and (needed["random"] or 13) > 8


def test_the_next_task_follows_the_log(bisection):
    log = pd.DataFrame({"person": "a", "episode": [0, 1], "step": 0, "state": "now"})
    log = log.assign(action=["wait", "take"], price=[5, 7])
    assert bisection.next_task() == {"price": 5}
    assert bisection.next_task(log[:1])["price"] in (7, 8)
    assert bisection.next_task(log) == {"price": 6}
    with pytest.raises(tm.InputError, match="price"):
        bisection.next_task(log.drop(columns="price"))
    with pytest.raises(tm.InputError, match="Give one"):
        bisection.next_task(log.assign(person=["a", "b"]))


def test_the_next_task_follows_a_fitted_posterior(waiting):
    rows = [
        (limit, price, 0, "now", "wait" if price < limit else "take", price)
        for limit in (2, 8)
        for price in (1, 3, 5, 7, 9)
    ]
    log = pd.DataFrame(rows, columns=["person", "episode", "step", "state", "action", "price"])
    fitted = tm.fit(waiting, log, traits=UNIFORM_DISCOUNT, rationality=20, lapse=0)
    for limit in (2, 8):
        options = {"traits": "discount", "population": fitted.posterior(limit), "episodes": 1}
        assert tm.design(waiting, vary={"price": PRICES}, **options).next_task() == {"price": limit}


def test_worlds_options_and_horizons_can_be_varied():
    vary = {"length": [3, 5], "width": [4], "horizon": [8]}
    plan = tm.design({"a": "chain", "b": "wall"}, vary=vary, episodes=2)
    assert set(plan.ranking["world"]) == {"a", "b"} and plan.ranking["decisions"].max() <= 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"burdn": [1]}}, "Did you mean 'burden'"),
        ({"vary": {"burden": []}}, "from 1 to 500 variants"),
        ({"vary": {"burden": range(501)}}, "from 1 to 500 variants"),
        ({"vary": {"discount": [0.5]}}, "cannot be set or varied"),
        ({"precision": 0}, "above 0"),
        ({"precision": {"burden": 1}}, "Unknown measured trait"),
        ({"population": {"discount": 0.5}}, "several finite values"),
        ({"episodes": 0}, "episodes must be"),
    ],
)
def test_invalid_arguments_raise_input_errors(ankle, options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.design(ankle, **options)


def test_a_design_warns_only_if_the_noise_is_unspecified(waiting, bisection):
    assert [warning.code for warning in bisection.warnings] == ["noise_not_specified"]
    assert "even in people without noise" in bisection.summary()
    options = {"traits": "discount", "episodes": 1}
    assert not tm.design(waiting, rationality=np.inf, **options).warnings
    assert not tm.design(waiting, population={"rationality": (1, 2)}, **options).warnings
