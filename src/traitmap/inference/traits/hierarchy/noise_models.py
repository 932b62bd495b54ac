"""Average over two noise models: a finite shared rationality, and an infinite one.

At any finite rationality, a person whose action values nearly tie chooses at random. That model
alone would therefore exclude low discounts in a noise-free log. The noise-free model alone would
read each choice of a noisy person as a hard bound on their traits. So each gets its posterior
probability, from its marginal likelihood.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtr

from traitmap.agents.likelihood import TableFactory
from traitmap.inference.traits.constants import (
    HYPERPRIORS,
    IMITATION_WEIGHT,
    MAX_NOISY_RATIONALITY_RATIO,
    MIN_MODEL_PROBABILITY,
    NOISE_FREE_PRIOR,
)
from traitmap.inference.traits.hierarchy.marginal_likelihood import MarginalLikelihood
from traitmap.inference.traits.hierarchy.posterior import HyperPosterior, list_plausible_populations
from traitmap.inference.traits.hierarchy.quadrature import Normals, refine_quadrature

_SCREENED_PERSON_COUNT = 500
# The noise-free model is not fitted if, before any refit, it loses this many nats.
_MAX_TOTAL_DEFICIT, _MAX_DEFICIT_PER_PERSON = 20.0, 0.1


def is_noise_free_plausible(noisy: HyperPosterior, has_lapse_rate: bool) -> bool:
    """Return whether the noise-free model is close enough to `noisy` to be worth fitting."""
    data, hierarchy = noisy.likelihood.data, noisy.likelihood.hierarchy
    if data.is_deterministic:
        return True
    indices = np.arange(0, len(data.people), -(-len(data.people) // _SCREENED_PERSON_COUNT))
    likelihood = noisy.likelihood.with_data(data.select_people(indices))
    names = list(hierarchy.shared)
    draws = np.tile(noisy.mode.center, (6, 1))
    draws[1:, names.index("rationality")] = np.inf
    if has_lapse_rate and "lapse" in names:
        draws[2:, names.index("lapse")] = -1, 0, 1, 2
    log_likelihoods = likelihood.compute_log_likelihood(draws)
    deficit = log_likelihoods[0] - log_likelihoods[1:].max()
    return deficit < _MAX_TOTAL_DEFICIT + _MAX_DEFICIT_PER_PERSON * len(indices)


def compute_noise_free_probability(noisy: HyperPosterior, noise_free: HyperPosterior) -> float:
    """Return the posterior probability of `noise_free`, rounded to 0 or 1 if it is that close."""
    shared = noisy.likelihood.hierarchy.shared
    scores = noisy.draws[:, list(shared).index("rationality")]
    limit = np.log(MAX_NOISY_RATIONALITY_RATIO) / shared["rationality"].scale
    proportions = np.array([(scores > limit).mean(), ndtr(-limit / HYPERPRIORS["shared"][1])])
    posterior_mass, prior_mass = 1 - (1 - IMITATION_WEIGHT) * proportions
    noisy_evidence = noisy.log_evidence + np.log(posterior_mass / prior_mass)
    log_odds = logit(NOISE_FREE_PRIOR) + noise_free.log_evidence - noisy_evidence
    probability = float(expit(log_odds))
    is_decisive = min(probability, 1 - probability) < MIN_MODEL_PROBABILITY
    return float(round(probability)) if is_decisive else probability


def mix_noise_models(
    noisy: HyperPosterior,
    noise_free: HyperPosterior,
    probability: float,
    build_table: TableFactory,
    max_point_count: int,
    rng: np.random.Generator,
    advance: Callable[[], None],
) -> HyperPosterior:
    """Return a posterior like `noisy`, but with `probability` at infinite rationality."""
    hierarchy = noisy.likelihood.hierarchy
    axis = list(hierarchy.shared).index("rationality")

    def insert_rationality(draws: np.ndarray) -> np.ndarray:
        return np.insert(draws, axis, np.inf, axis=-1)

    def mix_draws(finite: np.ndarray, infinite: np.ndarray) -> np.ndarray:
        size = min(len(finite), len(infinite))
        count = round(probability * size)
        parts = rng.permutation(finite)[count:size], rng.permutation(infinite)[:count]
        return rng.permutation(np.vstack([parts[0], insert_rationality(parts[1])]))

    # One quadrature must resolve the posteriors of both models.
    modes = noisy.mode.center, insert_rationality(noise_free.mode.center)
    populations = [
        list_plausible_populations(posterior.likelihood, posterior.mode)
        for posterior in (noisy, noise_free)
    ]
    plausible = Normals(*map(np.concatenate, zip(*populations, strict=True)))
    data = noisy.likelihood.data
    pilot = data.select_people(rng.permutation(len(data.people))[:_SCREENED_PERSON_COUNT])
    likelihood = MarginalLikelihood.from_quadrature(
        pilot, hierarchy, noise_free.likelihood.quadrature, build_table
    )
    posteriors = rng.permutation(np.vstack([likelihood.compute_posteriors(mode) for mode in modes]))
    quadrature = refine_quadrature(
        likelihood.quadrature, posteriors, plausible, max_point_count, rng
    )
    if quadrature is not likelihood.quadrature:
        likelihood = MarginalLikelihood.from_quadrature(pilot, hierarchy, quadrature, build_table)
    advance()
    return replace(
        noisy,
        likelihood=likelihood.with_data(data),
        mode=noisy.mode._replace(center=modes[probability > 0.5]),
        draws=mix_draws(noisy.draws, noise_free.draws),
        thinned_draws=mix_draws(noisy.thinned_draws, noise_free.thinned_draws),
        problem=noisy.problem or noise_free.problem,
    )
