"""A Bayes filter for the topic that a user seeks in the two-level menu.

A hypothesis is a topic and one rounding of the entries' labels. All are enumerated, and each is
paired with a few particles of the user's parameters. Every action in the main menu multiplies a
pair's weight by its probability under the user's policy. Of a sub-menu, the filter uses only that
the user left it.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from traitmap.compiling import compile_kernel
from traitmap.simulators.menus.foraging import ITEM_COUNT, LOW, TARGET, Searcher, draw_searcher
from traitmap.simulators.menus.step_table import StepTable
from traitmap.simulators.menus.two_level import (
    Search,
    compute_entry_policy,
    compute_topic_levels,
    weigh_target_entries,
)

PARTICLE_COUNT = 12
_ROUNDINGS = (np.arange(2**ITEM_COUNT)[:, None] >> np.arange(ITEM_COUNT)) & 1
_LABEL_RADIX = (LOW + 1) ** np.arange(ITEM_COUNT)


class TopicFilter:
    """Infers the target's entry from gaze and topics, given the simulator's policy and prior."""

    def __init__(self) -> None:
        self._search: Search | None = None
        self._step_count = 0

    def __call__(self, search: Search) -> np.ndarray:
        """Process the steps since the last call with this search.

        Args:
            search: A search in progress. Its labels, target and user are not read.

        Returns:
            The probability that each entry holds the target.
        """
        if search is not self._search:
            self._enumerate_hypotheses(search)
        steps = StepTable.from_array(search.tabulate_steps()[self._step_count :])
        for row in range(len(steps.move)):
            labels = np.where(steps.opened[row], LOW, self._labels) - steps.promotions[row]
            labels = labels.clip(min=TARGET) * steps.observed[row]
            # Hypotheses that agree on the observed labels have the same likelihood.
            _, first, group = np.unique(labels @ _LABEL_RADIX, True, True)
            likelihoods = _compute_likelihoods(
                _draw_particles(), labels[first], steps.gaze[row], steps.move[row]
            )
            self._weights *= likelihoods[group] + 1e-12  # The floor prevents an all-zero posterior.
            self._weights /= self._weights.sum()
        self._step_count += len(steps.move)
        topic_weights = np.bincount(self._topics, self._weights.sum(axis=1), ITEM_COUNT)
        weights = topic_weights @ weigh_target_entries(search.topics, search.opened)
        return weights / weights.sum()

    def _enumerate_hypotheses(self, search: Search) -> None:
        level_sums = compute_topic_levels(search.topics).sum(axis=2)
        is_distinct = (level_sums[:, None] % 2 >= _ROUNDINGS).all(axis=2)
        self._topics, rounding = np.nonzero(is_distinct)
        self._labels = level_sums[self._topics] // 2 + _ROUNDINGS[rounding]
        prior = 1 / is_distinct.sum(axis=1)
        self._weights = np.outer(prior[self._topics], np.ones(PARTICLE_COUNT))
        self._search, self._step_count = search, 0


@cache
def _draw_particles() -> np.ndarray:
    """Return a Latin hypercube sample of the prior, whose parameters are independent."""
    rng = np.random.default_rng(0)
    draws = np.array([Searcher.from_user(draw_searcher(rng)) for _ in range(1000)])
    quantiles = np.quantile(draws, (np.arange(PARTICLE_COUNT) + 0.5) / PARTICLE_COUNT, axis=0)
    return rng.permuted(quantiles, axis=0)


@compile_kernel(nogil=True)
def _compute_likelihoods(
    particles: np.ndarray, labels: np.ndarray, gaze: int, move: int
) -> np.ndarray:
    likelihoods = np.empty((len(labels), len(particles)))
    for particle, values in enumerate(particles):
        user = Searcher(values[0], values[1], values[2], values[3], values[4])
        for row in range(len(labels)):
            likelihoods[row, particle] = compute_entry_policy(user, labels[row], gaze)[move]
    return likelihoods
