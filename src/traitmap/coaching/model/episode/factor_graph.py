"""The posterior over each person's traits, the interventions' effects and the noise.

A person is one of the particles θ. An intervention a has one of a grid of effects h, which all
people share. An episode under a has the behavior category b with probability L[a, b, h, θ].
People and interventions form a bipartite factor graph, on which belief propagation runs: a
person's message to a is the log likelihood of their episodes as a function of h, with θ and the
other effects summed out. Each new episode replaces that person's messages, so no evidence counts
twice, and the cost of a step does not grow with the number of people.

The noise hypothesis is one more shared variable. It sets the prior over θ, which includes a noise
level, and it receives messages in the same way, under `NOISE_KEY`.
"""

from collections.abc import Mapping
from functools import lru_cache, reduce

import numpy as np

from traitmap.agents import apply_lapse
from traitmap.coaching import constants
from traitmap.coaching.model.effect_prior import compute_effect_priors, condition_effects
from traitmap.coaching.model.noise import NOISE_KEY, NoiseModel
from traitmap.coaching.records import Statistics
from traitmap.coaching.simulation.responses import Float32s
from traitmap.compiling import compile_kernel
from traitmap.worlds.world import Floats

# The episodes under one intervention, each as the behavior categories that it is consistent with.
Observations = tuple[tuple[int, ...], ...]

# Smaller values would underflow when multiplied in single precision.
_MIN_LOG_RATIO = -35
_MIN_WEIGHT = 1e-20
_NEGLIGIBLE_WEIGHT = 1e-7
_LIKELIHOOD_CACHE_SIZE = 256
_MESSAGE_SCALE = 1e5  # Messages are rounded to five decimals, which keeps saved files small.
_EFFECT_RESOLUTION = 1000  # A forecast is recomputed when a probability changes by 1 in this many.


class FactorGraph:
    """The shared posterior, which is the prior times the messages of all people.

    Args:
        probabilities: L without lapses, as (interventions, categories, effects, particles). The
            target behavior is category 0.
        noise: The prior over the particles.
    """

    def __init__(self, probabilities: Float32s, noise: NoiseModel) -> None:
        intervention_count, category_count, _, particle_count = probabilities.shape
        self._noise = noise
        self._probabilities = apply_lapse(
            probabilities, constants.BEHAVIOR_LAPSE, 1 / category_count
        )
        self._log_probabilities = np.log(self._probabilities)
        self._depends_on_effect = [bool((rows != rows[:, :1]).any()) for rows in probabilities]
        # L averaged over the posterior of each effect, and the rounded posterior that it is for.
        self._forecast = np.empty((intervention_count, category_count, particle_count), np.float32)
        self._forecast_keys = np.zeros(probabilities.shape[::2])
        self._get_likelihood = lru_cache(_LIKELIHOOD_CACHE_SIZE)(self._compute_likelihood)
        self._effect_priors, self._totals = compute_effect_priors(), Statistics()
        self._log_likelihoods = np.zeros(probabilities.shape[::2])
        self._refresh_effects()

    def set_totals(self, totals: Statistics) -> None:
        """Set the shared posterior to the prior times `totals`, the messages of all people."""
        if totals is self._totals:
            return
        has_changed = False
        for key in self._totals | totals:
            if key != NOISE_KEY and totals.get(key) is not self._totals.get(key):
                self._log_likelihoods[int(key)], has_changed = totals.get(key, 0), True
        self._totals = totals
        if has_changed:
            self._refresh_effects()

    def compute_messages(
        self, observations: Mapping[int, Observations], sent: Statistics
    ) -> Statistics:
        """Return the messages of a person's `observations`, to replace those that they `sent`."""
        level_prior = self.compute_level_probabilities(sent)
        weights, factors = self._multiply_factors(observations, sent, level_prior)
        messages = {}
        for index, (likelihood, factor) in factors.items():
            effect_likelihood = likelihood @ _compute_cavity(weights, factor)
            messages[str(index)] = _encode_message(effect_likelihood.astype(float))
        if self._noise.is_learned:
            level_likelihood = self._noise.sum_by_level(weights) / level_prior
            messages[NOISE_KEY] = _encode_message(self._noise.proportions @ level_likelihood)
        return messages

    def compute_person_weights(
        self, observations: Mapping[int, Observations], sent: Statistics
    ) -> Floats:
        """Return a person's posterior over the particles, from `observations` by intervention."""
        level_prior = self.compute_level_probabilities(sent)
        weights = self._multiply_factors(observations, sent, level_prior)[0]
        return weights / weights.sum()

    def compute_level_probabilities(self, sent: Statistics) -> Floats:
        """Return a person's prior over noise levels, excluding the messages that they `sent`."""
        return self._noise.estimate_levels(self._totals, sent)

    def compute_effect_probabilities(self) -> Floats:
        """Return the posterior over effect multiples, as (interventions, effects)."""
        return self._effects

    def find_effect_modes(self) -> list[int]:
        """Return the index of each intervention's most probable effect multiple."""
        return self._log_effects.argmax(axis=1).tolist()

    def forecast_interventions(self, weights: Floats, costs: Floats) -> tuple[Floats, Floats]:
        """Look one episode ahead for a person with the particle `weights`.

        Returns:
            For each intervention, the probability of the target behavior, and the expected score
            of the best intervention in the following episode, given this episode's behavior.
        """
        # Once the noise is learned, most levels have no weight, and are skipped.
        active = (weights > _NEGLIGIBLE_WEIGHT).nonzero()[0]
        span = slice(active[0], active[-1] + 1)
        forecast = self._forecast[..., span]
        intervention_count, category_count, particle_count = forecast.shape
        joint = forecast * np.maximum(weights[span], _MIN_WEIGHT, dtype=np.float32)
        joint = joint.reshape(-1, particle_count)
        marginal = np.einsum("ij->i", joint).astype(float)
        next_scores = (joint @ forecast[:, 0].T - marginal[:, None] * costs).max(axis=1)
        return marginal[::category_count], next_scores.reshape(intervention_count, -1).sum(axis=1)

    def _multiply_factors(
        self, observations: Mapping[int, Observations], sent: Statistics, level_prior: Floats
    ) -> tuple[Floats, dict[int, tuple[Float32s, Float32s]]]:
        """Return unnormalized particle weights, and each effect's likelihood and its marginal."""
        weights, factors = self._noise.compute_particle_prior(level_prior), {}
        for index, episodes in observations.items():
            likelihood = self._get_likelihood(index, episodes)
            factor = likelihood[0]
            if self._depends_on_effect[index]:
                factor = (
                    _compute_softmax(self._log_effects[index] - sent.get(str(index), 0))
                    @ likelihood
                )
                factors[index] = likelihood, factor
            weights *= factor
        return weights, factors

    def _refresh_effects(self) -> None:
        self._effects, priors = condition_effects(self._log_likelihoods, self._effect_priors)
        self._log_effects = np.log(priors) + self._log_likelihoods
        keys = np.rint(_EFFECT_RESOLUTION * self._effects)
        for index in (keys != self._forecast_keys).any(axis=1).nonzero()[0].tolist():
            effects = (keys[index] / keys[index].sum()).astype(np.float32)
            np.matmul(effects, self._probabilities[index], out=self._forecast[index])
        self._forecast_keys = keys

    def _compute_likelihood(self, index: int, episodes: Observations) -> Float32s:
        """Return the relative likelihood of `episodes`, as (effects, particles).

        It has a single row if the intervention at `index` does not depend on its effect.
        """
        table = self._log_probabilities[index, :, : None if self._depends_on_effect[index] else 1]
        terms = (
            episodes.count(categories) * reduce(np.logaddexp, (table[b] for b in categories))
            for categories in sorted(set(episodes))
        )
        log_likelihood = next(terms)
        for term in terms:
            log_likelihood += term
        # In place, since allocating arrays of this size costs as much as the arithmetic.
        log_likelihood -= log_likelihood.max()
        np.maximum(log_likelihood, _MIN_LOG_RATIO, out=log_likelihood)
        return np.exp(log_likelihood, out=log_likelihood)


# A step applies the next functions many times to short arrays, where NumPy's overhead dominates.


@compile_kernel()
def _compute_cavity(weights: Floats, factor: Float32s) -> Float32s:
    """Return the particle `weights` without `factor`, scaled to a maximum of 1."""
    cavity, max_weight = np.empty(len(weights), np.float32), 0.0
    for index in range(len(weights)):
        max_weight = max(max_weight, weights[index] / factor[index])
    for index in range(len(weights)):
        cavity[index] = max(weights[index] / (factor[index] * max_weight), _MIN_WEIGHT)
    return cavity


@compile_kernel()
def _encode_message(likelihood: Floats) -> Floats:
    """Return the rounded log of `likelihood` relative to its maximum."""
    message, max_likelihood = np.empty(len(likelihood)), likelihood.max()
    for index in range(len(likelihood)):
        log_ratio = np.log(likelihood[index] / max_likelihood)
        message[index] = np.rint(log_ratio * _MESSAGE_SCALE) / _MESSAGE_SCALE
    return message


@compile_kernel()
def _compute_softmax(log_weights: Floats) -> Float32s:
    weights, max_log_weight = np.empty(len(log_weights), np.float32), log_weights.max()
    for index in range(len(weights)):
        weights[index] = np.exp(max(log_weights[index] - max_log_weight, _MIN_LOG_RATIO))
    total = weights.sum()
    for index in range(len(weights)):
        weights[index] /= total
    return weights
