import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, logit

import traitmap as tm
from traitmap.inference.traits import CHOICE_RULES
from traitmap.inference.traits.money.likelihood import MoneyTable, encode_offers

HYPERBOLIC = {"models": "hyperbolic", "lapse": 0}


@pytest.fixture(scope="module")
def hyperbolic_fit(answers):
    return tm.fit_money(answers, **HYPERBOLIC)


def get_impatience(fitted):
    return fitted.people.xs("impatience", level="trait")["median"].to_numpy()


def test_impatience_is_recovered(answers, hyperbolic_fit):
    true, rows = (
        answers.groupby("subjID")["truth"].first(),
        hyperbolic_fit.people.xs("impatience", level="trait"),
    )
    assert np.corrcoef(np.log(true), np.log(rows["median"]))[0, 1] > 0.95
    assert true.between(rows["low"].to_numpy(), rows["high"].to_numpy()).mean() >= 0.8


def test_another_layout_time_unit_and_currency_give_the_same_people(answers, hyperbolic_fit):
    other = pd.DataFrame(
        {
            "id": answers["subjID"],
            "weeks": answers["delay_later"] / 7,
            "now": 100 * answers["amount_sooner"],
            "then": 100 * answers["amount_later"],
            "took it": answers["choice"].map({0: "yes", 1: "no"}),
        }
    )
    roles = ["person", "delay_later", "amount_sooner", "amount_later", "chose_sooner"]
    fitted = tm.fit_money(
        other, columns=dict(zip(roles, other, strict=True)), time_unit="week", **HYPERBOLIC
    )
    assert get_impatience(fitted) == pytest.approx(7 * get_impatience(hyperbolic_fit), rel=1e-3)
    assert "delays in weeks" in fitted.summary()


def test_the_true_model_and_rule_win(answers):
    models, rules = ["exponential", "hyperbolic"], ["difference", "log_odds"]
    fitted = tm.fit_money(answers, models=models, rules=rules, lapse=0)
    assert len(fitted.models) == 4 and fitted.models["model"][0] == "hyperbolic (log_odds)"


def test_a_discount_rate_becomes_a_population_that_worlds_take(answers):
    fitted = tm.fit_money(answers, models="exponential", lapse=0)
    assert fitted.population.draws["discount"] == pytest.approx(
        np.exp(-fitted.members["discount_rate"])
    )
    assert "rationality" not in fitted.population.draws
    assert "One step of the world" in fitted.population.warnings[-1].message


def test_many_delays_are_rounded_and_missing_answers_are_counted(answers, hyperbolic_fit):
    jitter = np.random.default_rng(0).uniform(0.999, 1.001, len(answers))
    rows = answers.assign(
        delay_later=answers["delay_later"] * jitter,
        choice=answers["choice"].mask(answers.index == 4),
    )
    fitted = tm.fit_money(rows, **HYPERBOLIC)
    assert get_impatience(fitted)[1:] == pytest.approx(get_impatience(hyperbolic_fit)[1:], rel=0.03)
    assert "rounded" in fitted.summary() and "1 without an answer" in fitted.summary()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"choice": 2}, {}, "row 1, column 'choice'"),
        ({"delay_sooner": 9999}, {}, "before the sooner delay"),
        ({"amount_later": -5}, {}, "Only the difference rule"),
        ({"trial": 1}, {}, "repeats the person, trial"),
        ({}, {"columns": {"delay": "delay_later"}}, "Unknown kind of column"),
        ({}, {"rules": "softmax"}, "Unknown rule"),
        ({}, {"discount": 0.9}, "Unknown trait"),
    ],
)
def test_invalid_arguments_raise_input_errors(answers, change, options, message):
    with pytest.raises(tm.InputError, match=message):
        tm.fit_money(answers.assign(**change), **options)


def test_the_hbayesdm_example_is_read_as_it_is(shared_data):
    fitted = tm.fit_money(shared_data / "hbayesdm" / "dd_example.tsv", **HYPERBOLIC)
    assert fitted.converged and fitted.decisions == 2160 and len(fitted.behaviors) == 20


def test_real_people_are_predicted_well(shared_data):
    roles = ["amount_sooner", "amount_later", "delay_later", "chose_sooner"]
    columns = dict(zip(roles, ["val_imm", "val_del", "del", "imm_chosen"], strict=True))
    fitted = tm.fit_money(
        shared_data / "delay-discounting" / "choices.csv", columns=columns, hold_out=5
    )
    assert fitted.converged and fitted.decisions == 421 * 56
    assert fitted.models["held_out_log_loss"][0] < 0.320


def test_answers_in_words_and_trials_by_session_give_the_same_people(answers, hyperbolic_fit):
    trial_index = answers.groupby("subjID").cumcount()
    words = answers["choice"].astype(int).map({0: "Now", 1: "later"})
    table = answers.assign(choice=words, session=trial_index // 5, trial=trial_index % 5)
    assert get_impatience(tm.fit_money(table, **HYPERBOLIC)) == pytest.approx(
        get_impatience(hyperbolic_fit)
    )


@pytest.mark.parametrize("rule", CHOICE_RULES)
def test_money_probabilities_follow_their_formulas(rule):
    rng = np.random.default_rng(0)
    early, late = rng.choice([0, 2.5], (40, 1)), rng.uniform(3, 90, (40, 1))
    small, large = rng.uniform(1, 9, (40, 1)), rng.uniform(10, 20, (40, 1))
    names = ["delay_sooner", "delay_later", "amount_sooner", "amount_later"]
    questions = pd.DataFrame(np.hstack([early, late, small, large]), columns=names)
    k, s, b, lapse = rng.uniform([0.001, 0.5, 0.1, 0], [0.2, 1.5, 2, 0.2], (50, 4)).T
    traits = {"impatience": k, "curvature": s, "rationality": b, "lapse": lapse}
    table = MoneyTable(encode_offers(questions, rule), {}, traits)

    first, second = 1 / (1 + (k * early) ** s), 1 / (1 + (k * late) ** s)
    odds = {
        "log_odds": logit(second / first) - logit(small / large),
        "ratio": np.log(second / first) - np.log(small / large),
        "difference": large * second - small * first,
    }[rule]
    waits = lapse / 2 + (1 - lapse) * expit(b * odds)
    probability = np.stack([1 - waits, waits], axis=1).reshape(80, 50)
    assert table.compute_probabilities(
        {}, np.arange(80), np.arange(50)[None], np.zeros(80)
    ) == pytest.approx(probability, rel=1e-4)
    counts = rng.integers(0, 30, (3, 80)) * [[1], [0], [1]]  # Far below the smallest double.
    logs = table.compute_log_likelihood({}, sparse.csr_array(counts.astype(np.float32)))
    assert logs == pytest.approx(counts @ np.log(probability), rel=1e-4)


def test_indifference_points_give_the_traits_that_made_them():
    """The logit of a point is logistic around that of the discount weight, with scale 1 / 4."""
    rng = np.random.default_rng(0)
    impatience, delay = np.exp(rng.normal(-4, 1, (80, 1))), np.array([1, 7, 30, 90, 180, 365, 1000])
    points = expit(-np.log(impatience * delay) + rng.logistic(0, 1 / 4, (80, 7)))
    columns = {"person": np.arange(80).repeat(7), "delay_later": np.tile(delay, 80)}
    table = pd.DataFrame(columns | {"amount_later": 200, "indifference": 200 * points.ravel()})
    fitted = tm.fit_money(table, models="hyperbolic", lapse=0, hold_out="people:0.1")
    rows = fitted.people.xs("impatience", level="trait")
    assert (
        0.82 < np.mean((rows["low"] < impatience[:, 0]) & (impatience[:, 0] < rows["high"])) < 0.98
    )
    assert fitted.members["rationality"].median() == pytest.approx(4, rel=0.15)
    assert fitted.baselines["uniform"] == pytest.approx(np.log(41)) and not fitted.warnings[1:]
    assert fitted.models["held_out_log_loss"][0] < fitted.baselines["counts_by_state"] - 0.3


@pytest.mark.parametrize("person_count", [1, 40])
def test_repeated_and_rare_questions_have_the_same_likelihood(person_count):
    rng = np.random.default_rng(0)
    columns = {
        "delay_sooner": 0,
        "delay_later": [3, 30, 300],
        "amount_sooner": 4,
        "amount_later": 9,
    }
    points = {name: rng.uniform(0.01, 0.5, 150) for name in ("impatience", "rationality", "lapse")}
    table = MoneyTable(encode_offers(pd.DataFrame(columns), "log_odds"), {}, points)
    counts = rng.integers(0, 3, (person_count, 6)).astype(np.float32)
    probabilities = table.compute_probabilities({}, np.arange(6), np.arange(150)[None], np.zeros(6))
    log_likelihood = table.compute_log_likelihood({}, sparse.csr_array(counts))
    assert log_likelihood == pytest.approx(counts @ np.log(probabilities), abs=1e-4)
