from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp, ndtr, ndtri

import traitmap as tm
from traitmap.inference.traits import grid_estimation
from traitmap.inference.traits.hierarchy import posterior

# Continuing is worth 12 * discount, and stopping 8. No state repeats.
ONE_CHOICE = """state,action,next_state,probability,reward
start,continue,last,1,0
start,stop,quit,1,8
last,finish,done,1,12
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    path = tmp_path_factory.mktemp("noise") / "world.csv"
    path.write_text(ONE_CHOICE)
    return tm.load_world(path)


def simulate_study(world, rationality, people=200, episodes=1):
    population = {"discount": (0.55, 0.8)}
    return tm.simulate(world, population, people=people, episodes=episodes, rationality=rationality)


@cache
def fit_one_choice(world, rationality):
    study = simulate_study(world, rationality)
    return study, tm.fit(world, study, traits="discount")


def compute_coverage(fit, study):
    truth, rows = study.people.set_index("person")["discount"], fit.people.droplevel("trait")
    return truth.between(rows["low"], rows["high"]).mean()


@pytest.mark.parametrize("rationality", [0.3, 2, np.inf])
def test_one_choice_per_person_leaves_the_noise_undecided_and_keeps_coverage(world, rationality):
    study, fit = fit_one_choice(world, rationality)
    assert fit.converged and compute_coverage(fit, study) > 0.85
    assert 0.02 < fit.noise_free_probability < 0.5 and "average over both" in fit.summary()
    is_infinite = np.isinf(fit.members["rationality"])
    assert is_infinite.mean() == pytest.approx(fit.noise_free_probability, abs=0.02)


def test_repeated_choices_decide_the_noise_level(world):
    noisy, noise_free = (
        tm.fit(world, simulate_study(world, rationality, 60, 30), traits="discount")
        for rationality in (1, np.inf)
    )
    assert noisy.noise_free_probability == 0 and noise_free.noise_free_probability > 0.3


def test_a_listed_rationality_stays_finite(world):
    fit = tm.fit(world, simulate_study(world, np.inf), traits="discount", shared="rationality")
    assert fit.noise_free_probability is None and np.isfinite(fit.members["rationality"]).all()


def test_an_averaged_fit_saves_and_serves_as_a_population(world, tmp_path):
    fit = fit_one_choice(world, np.inf)[1]
    fit.save(tmp_path / "fit.nc")
    assert tm.Fit.load(tmp_path / "fit.nc").to_dict() == fit.to_dict()
    log = tm.simulate(world, tmp_path / "fit.nc", people=2000, episodes=1).log
    finished = (log["action"] == "finish").sum() / 2000
    assert finished == pytest.approx(fit.predicted_behavior_rates["done"], abs=0.04)
    assert "done" in tm.nudge(world, to="done", population=tmp_path / "fit.nc").summary()


@pytest.mark.parametrize(("max_entry_count", "tolerance"), [(10**9, 0.1), (1, 0.6)])
def test_the_evidence_matches_sampling_from_the_prior(
    world, monkeypatch, max_entry_count, tolerance
):
    results = []

    def record_result(*arguments):
        results.append(posterior.infer_hyperparameters(*arguments))
        return results[-1]

    monkeypatch.setattr(grid_estimation, "infer_hyperparameters", record_result)
    monkeypatch.setattr(posterior, "MAX_CACHED_ENTRIES", max_entry_count)
    study = simulate_study(world, 1, people=30, episodes=4)
    tm.fit(world, study, traits="discount", rationality=1, lapse=0)

    rng = np.random.default_rng(0)
    center, log_scale, skew = rng.normal([0, np.log(0.8), 0], [1.2, 0.6, 0.3], (30_000, 3)).T
    x = ndtri((np.arange(64)[:, None] + 0.5) / 64)
    z = center + np.exp(log_scale) * (np.sinh(np.arcsinh(x) + skew) - np.sinh(skew))
    probability = expit(12 * ndtr(ndtri(0.8) + 0.55 * z) - 8)
    counts = (
        pd.Series(study.log["action"] == "continue")
        .groupby(study.log["person"], observed=True)
        .sum()
    )
    log_likelihood = sum(
        person_count * np.log((probability**count * (1 - probability) ** (4 - count)).mean(axis=0))
        for count, person_count in counts.value_counts().items()
    )
    expected = logsumexp(log_likelihood) - np.log(len(center))
    assert results[0].log_evidence == pytest.approx(expected, abs=tolerance)
