import numpy as np
import pytest

import traitmap as tm
from traitmap.planning import resample_indices


@pytest.mark.parametrize("seed", range(6))
def test_each_count_is_its_expectation_rounded_up_or_down(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random(40) * (rng.random(40) < 0.7) if seed else np.ones(40)
    size = int(rng.integers(1, 300))
    counts = np.bincount(resample_indices(weights, size, rng), minlength=40)
    assert (abs(counts - size * weights / weights.sum()) < 1).all()


def test_resampling_does_not_alias_with_periodic_draws():
    population = tm.Population({"discount": np.resize([0.2, 0.8], 4096)}, 1 + np.arange(4096) / 1e9)
    assert population.sample(2048).draws["discount"].mean() == pytest.approx(0.5, abs=0.03)


def test_reweighting_matches_the_conjugate_posterior():
    prior = tm.Population.of(confidence="beta(2, 3)")
    p = prior.draws["confidence"]
    posterior = prior.reweight(7 * np.log(p) + 2 * np.log1p(-p) - 1e4)
    assert posterior.weights @ p == pytest.approx(9 / 14, abs=1e-3)
    with pytest.raises(tm.InputError, match="log_likelihood"):
        prior.reweight(-np.inf)
