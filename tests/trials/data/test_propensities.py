"""Both conventions for a column of probabilities, and logs that contradict their column."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import traitmap as tm
from traitmap.trials import load_study, read_log
from traitmap.trials.evaluation.effects import estimate_proximal_effects

STUDY = {"time": "day", "outcomes": {"y": {"range": (-20, 20), "reported": "same"}}}


def simulate_log(high=0.8, low=0.2, risk=0.5, seed=0, size=2400):
    """Return a log with no effect, in which people at risk are treated more often."""
    rng = np.random.default_rng(seed)
    person, day = np.divmod(np.arange(size), 8)
    at_risk = rng.random(size) < risk
    p_treatment = np.where(at_risk, high, low)
    action = 1 * (rng.random(size) < p_treatment)
    columns = {
        "p_treatment": p_treatment,
        "p_given": np.where(action, p_treatment, 1 - p_treatment),
    }
    columns |= {"at_risk": at_risk, "y": 4 * at_risk + rng.normal(size=size)}
    return pd.DataFrame({"person": person, "day": day, "action": action, **columns})


def read_frame(frame, **settings):
    return read_log(load_study(STUDY, **settings), frame)


def test_both_conventions_give_the_same_weights():
    frame = simulate_log()
    log = read_frame(frame, treatment_probability="p_treatment")
    assert_allclose(log.decisions.weight, read_frame(frame, propensity="p_given").decisions.weight)
    assert estimate_proximal_effects(log).estimate[0] == pytest.approx(0, abs=0.3)


@pytest.mark.parametrize("design", [(0.8, 0.2), (0.6, 0.6), (0.6, 3 / 7), (0.56, 0.44), (0.3, 0.1)])
def test_a_column_under_the_other_key_is_rejected(design):
    frame = simulate_log(*design)
    with pytest.raises(tm.InputError, match='write treatment_probability = "p_treatment"'):
        read_frame(frame, propensity="p_treatment")
    with pytest.raises(tm.InputError, match='write propensity = "p_given"'):
        read_frame(frame, treatment_probability="p_given")


def test_a_column_that_fits_both_conventions_is_resolved_by_a_feature_or_reported():
    frame = simulate_log(risk=0.8)
    assert "also fits" in read_frame(frame, propensity="p_treatment").assignment.note
    with pytest.raises(tm.InputError, match="fits the probability of treatment"):
        read_frame(frame, propensity="p_treatment", features=["at_risk"])


def test_a_correct_column_is_accepted_with_extreme_probabilities():
    for seed in range(25):
        frame = simulate_log(0.995, 0.02, risk=0.05, seed=seed, size=240)
        for settings in ({"propensity": "p_given"}, {"treatment_probability": "p_treatment"}):
            assert read_frame(frame, features=["at_risk"], **settings).assignment.source == "given"


def test_the_probability_of_treatment_is_divided_among_treatments():
    frame = simulate_log()
    frame["action"] *= 1 + (np.random.default_rng(1).random(len(frame)) < 0.25)
    log = read_frame(frame, treatment_probability="p_treatment")
    expected = frame.p_given * np.array([1, 0.75, 0.25])[frame.action]
    assert_allclose(log.decisions.propensity, expected, rtol=0.1)


@pytest.mark.parametrize(
    ("value", "source"), [(0.6, "given"), ("0.6", "given"), (0.4, "corrected")]
)
def test_a_constant_probability(value, source):
    study = STUDY | {"propensity": "replaced"}
    log = read_log(load_study(study, treatment_probability=value), simulate_log(0.6, 0.6))
    assert log.assignment.source == source
    assert_allclose(log.decisions.propensity, 0.4 + 0.2 * log.decisions.action, atol=0.02)


@pytest.mark.parametrize(
    "settings", [{"propensity": "p_given"}, {"treatment_probability": "p_treatment"}]
)
def test_a_certain_action_is_not_a_randomized_decision(settings):
    frame = simulate_log(0.5, 0)
    log = read_frame(frame, **settings)
    assert log.excluded_rows == {"not randomized": (~frame.at_risk).sum()}
    assert estimate_proximal_effects(log).estimate[0] == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(
    ("columns", "settings", "message"),
    [
        ({"p": 0}, {"treatment_probability": "p"}, r"row \d+: 'p' must hold the probability of"),
        ({"p": 0.1}, {"propensity": "p"}, "contradicts 'p'.*correct it"),
        ({}, {"treatment_probability": 60}, "between 0 and 1"),
        ({}, {"propensity": 0.6}, "treatment_probability = 0.6"),
        ({}, {"propensity": "p", "treatment_probability": "p"}, "not both"),
        ({"action": ["a", "b"] * 1200}, {"treatment_probability": 0.5}, "Set `control`"),
    ],
)
def test_invalid_probabilities_are_named(columns, settings, message):
    with pytest.raises(tm.InputError, match=message):
        read_frame(simulate_log().assign(**columns), **settings)
