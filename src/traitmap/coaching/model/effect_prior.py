"""The joint prior over the interventions' true effects: they may all fail together."""

import numpy as np

from traitmap.coaching import constants
from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats

_INEFFECTIVE_PROBABILITY = constants.INEFFECTIVE_MENU_PROBABILITY
_MIN_LOG_RATIO = -60


def compute_effect_priors() -> Floats:
    """Return the prior over `EFFECT_MULTIPLES` if the menu is effective, and if it is not."""
    multiples = constants.EFFECT_MULTIPLES
    bump = np.exp(-0.5 * ((multiples - 1) / constants.EFFECT_NEAR_GIVEN_STANDARD_DEVIATION) ** 2)
    marginal = (
        constants.EFFECT_NEAR_GIVEN_PROBABILITY * bump / bump.sum()
        + constants.EFFECT_ZERO_PROBABILITY * (multiples == 0)
        + constants.EFFECT_UNIFORM_PROBABILITY / len(multiples)
    )
    zero = constants.INEFFECTIVE_ZERO_PROBABILITY
    ineffective = zero * (multiples == 0) + (1 - zero) * marginal
    effective = (marginal - _INEFFECTIVE_PROBABILITY * ineffective) / (1 - _INEFFECTIVE_PROBABILITY)
    return np.array([effective, ineffective])


@compile_kernel()
def condition_effects(log_likelihoods: Floats, priors: Floats) -> tuple[Floats, Floats]:
    """Return each intervention's posterior, and its prior given the other interventions' data.

    `log_likelihoods` and both results are (interventions, hypotheses). `priors` has a row for an
    effective menu, and one for an ineffective menu.
    """
    offer_count, size = log_likelihoods.shape
    posteriors, cavities = np.empty((offer_count, size)), np.empty((offer_count, size))
    log_factors = np.empty(offer_count)  # The log Bayes factor for an ineffective menu.
    for offer in range(offer_count):
        max_log_likelihood, effective, ineffective = log_likelihoods[offer].max(), 0.0, 0.0
        for index in range(size):
            log_ratio = max(log_likelihoods[offer, index] - max_log_likelihood, _MIN_LOG_RATIO)
            posteriors[offer, index] = np.exp(log_ratio)
            effective += posteriors[offer, index] * priors[0, index]
            ineffective += posteriors[offer, index] * priors[1, index]
        log_factors[offer] = np.log(ineffective / effective)
    log_odds = np.log(_INEFFECTIVE_PROBABILITY / (1 - _INEFFECTIVE_PROBABILITY)) + log_factors.sum()
    for offer in range(offer_count):
        weight, total = 1 / (1 + np.exp(log_factors[offer] - log_odds)), 0.0
        for index in range(size):
            cavities[offer, index] = (1 - weight) * priors[0, index] + weight * priors[1, index]
            posteriors[offer, index] *= cavities[offer, index]
            total += posteriors[offer, index]
        for index in range(size):
            posteriors[offer, index] /= total
    return posteriors, cavities
