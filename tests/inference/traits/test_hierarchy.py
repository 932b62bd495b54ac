"""The hierarchy against slow, direct calculations."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, ndtr, ndtri, softmax

import traitmap as tm
from traitmap.inference.traits.hierarchy.choice_data import Block
from traitmap.inference.traits.hierarchy.covariates import PersonDesign
from traitmap.inference.traits.hierarchy.model import Hierarchy
from traitmap.inference.traits.hierarchy.quadrature import (
    Normals,
    create_quadrature,
    sample_mixture,
)
from traitmap.inference.traits.hierarchy.sobol import sample_sobol
from traitmap.inference.traits.hierarchy.weights import GroupWeights, ScaledBlock, thin_likelihoods
from traitmap.parameters import Prior
from traitmap.worlds import Outcome, world_from_transitions


def test_posteriors_and_leave_one_out_loss_match_brute_force():
    """People wait with log odds 6 discount - 3. The sums run over draws from the prior."""
    waiting = [
        ("now", "take", [Outcome("done", 1, 3)]),
        ("now", "wait", [Outcome("later")]),
        ("later", "collect", [Outcome("done", 1, 6)]),
    ]
    world = world_from_transitions(waiting, start="now", terminal=["done"], name="waiting")
    waits, episode_count = np.array([0, 2, 5, 6, 6, 4, 1]), 6
    rows = [
        (person, episode, 0, "now", "wait" if episode < count else "take")
        for person, count in enumerate(waits)
        for episode in range(episode_count)
    ]
    log = pd.DataFrame(rows, columns=["person", "episode", "step", "state", "action"])
    fitted = tm.fit(world, log, traits="discount", rationality=1, lapse=0)

    center, log_scale, skew = ndtri(stats.qmc.Sobol(3, rng=0).random(8192)).T[..., None]
    x = ndtri((np.arange(200) + 0.5) / 200)
    skewed = np.sinh(np.arcsinh(x) + 0.3 * skew) - np.sinh(0.3 * skew)
    discount = ndtr(ndtri(0.8) + 0.55 * (1.2 * center + 0.8 * np.exp(0.6 * log_scale) * skewed))
    probability = expit(6 * discount - 3)
    likelihood = np.array(
        [probability**n * (1 - probability) ** (episode_count - n) for n in waits]
    )
    marginal = likelihood.mean(axis=-1)
    posterior = likelihood / (200 * marginal[..., None]) * softmax(np.log(marginal).sum(0))[:, None]

    assert fitted.people["mean"].to_numpy() == pytest.approx(
        (posterior * discount).sum((1, 2)), abs=0.005
    )
    for name, level in {"low": 0.05, "high": 0.95}.items():
        below = discount < fitted.people[name].to_numpy()[:, None, None]
        assert (posterior * below).sum((1, 2)) == pytest.approx(level, abs=0.012)
    loss = waits @ np.log((posterior / probability).sum((1, 2)))
    loss += (episode_count - waits) @ np.log((posterior / (1 - probability)).sum((1, 2)))
    assert fitted.models["log_loss"][0] == pytest.approx(loss / len(log), abs=0.005)


@pytest.mark.parametrize("traits", [2, 3, 4])
def test_the_density_is_that_of_the_simulated_people(traits):
    rng = np.random.default_rng(traits)
    hierarchy = Hierarchy(dict.fromkeys("abcd"[:traits], Prior(0)), {}, group_count=2)
    mean, deviation = hierarchy.prior_moments
    hyperparameters, points = (
        mean + 0.4 * deviation * rng.normal(size=len(mean)),
        create_quadrature(traits, rng),
    )
    weights = softmax(
        hierarchy.compute_log_density(hyperparameters[None], points)[1, 0] + points.log_volume
    )
    noise = rng.normal(size=(40_000, traits))
    z = hierarchy.compute_scores(
        np.tile(hyperparameters, (len(noise), 1)),
        PersonDesign.from_complete_values(np.ones(len(noise), int), 2),
        noise,
    )
    assert weights @ points.scores == pytest.approx(z.mean(axis=0), abs=0.06)
    assert np.cov(points.scores.T, aweights=weights) == pytest.approx(np.cov(z.T), abs=0.12)


def test_sobol_points_are_balanced_and_nearly_uncorrelated():
    points = sample_sobol(1024, 14, np.random.default_rng(0))
    for size in (32, 1024):
        assert (np.arange(size) == np.sort((points[:size] * size).astype(int), axis=0).T).all()
    assert (np.histogram2d(*points.T[:2], 32, [(0, 1)] * 2)[0] == 1).all()
    # The largest of the 91 correlations is below the standard error of one for random points.
    assert np.corrcoef(points.T) == pytest.approx(np.eye(14), abs=1 / 32)


def test_thinned_likelihoods_give_the_dense_marginals_and_posteriors():
    rng = np.random.default_rng(0)
    hierarchy = Hierarchy(dict.fromkeys("abcd", Prior(0)), {}, group_count=1)
    quadrature = sample_mixture(
        Normals(np.zeros((1, 4)), 2 * np.eye(4)[None]), np.ones(1), 8192, rng
    )
    draws = hierarchy.prior_moments[0] + 0.05 * rng.normal(size=(200, 14))
    distances = (quadrature.scores - rng.normal(0, 0.8, (20, 1, 4))) / [0.2, 0.5, 1, 3]
    likelihoods = np.exp(-(distances**2).sum(axis=-1).clip(max=80) / 2).astype(np.float32)
    block = Block(np.arange(20), PersonDesign.from_complete_values(np.zeros(20, int), 1), None)
    weights, dense = GroupWeights(hierarchy, quadrature, draws), ScaledBlock(block, likelihoods, 0)
    thinned = dense._replace(thinned=thin_likelihoods(likelihoods, weights.by_draw[0, 0], rng))
    assert thinned.thinned.nnz < likelihoods.size / 8
    assert weights.compute_marginals(thinned) == pytest.approx(
        weights.compute_marginals(dense), rel=0.03
    )
    mass, points = weights.sum_posteriors(thinned, rng)
    expected = weights.sum_posteriors(dense, rng)[0] @ quadrature.scores / len(draws)
    assert mass @ quadrature.scores / len(draws) == pytest.approx(expected, abs=0.02)
    assert quadrature.scores[points].mean(axis=1) == pytest.approx(expected, abs=0.2)
