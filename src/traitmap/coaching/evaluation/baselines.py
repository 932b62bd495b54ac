"""The strategies without a model of users, against which the coach is compared."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from traitmap.coaching.menu import Menu
from traitmap.worlds.world import Floats

Offers = NDArray[np.int8]  # Indices into the menu.
Successes = NDArray[np.bool_]
# (past interventions, past successes, rng) -> each person's next intervention. Both arrays are
# (people, decisions so far).
Strategy = Callable[[Offers, Successes, np.random.Generator], Any]

POOLED_THOMPSON = "pooled thompson"
RULE_PREFIX = "after a failure: "
FIXED_PREFIX = "always "


def build_baselines(menu: Menu) -> dict[str, Strategy]:
    """Return by name the strategies that read only a person's own past."""
    costs = np.array([item.cost for item in menu])

    def sample_thompson(
        offers: Offers, successes: Successes, rng: np.random.Generator
    ) -> NDArray[np.intp]:
        was_offered = offers[..., None] == np.arange(len(menu))
        success_counts = (was_offered & successes[..., None]).sum(axis=1)
        failure_counts = was_offered.sum(axis=1) - success_counts
        return (rng.beta(1 + success_counts, 1 + failure_counts) - costs).argmax(axis=1)

    def build_constant(index: int) -> Strategy:
        return lambda *_: index

    def build_rule(index: int) -> Strategy:
        # A failure under another intervention, which only exploration offers, does not count.
        return lambda offers, successes, _: (
            index * (~successes & np.isin(offers, [0, index])).any(axis=1)
        )

    return {
        "nothing": build_constant(0),
        "random": lambda offers, _, rng: rng.integers(len(menu), size=len(offers)),
        "thompson": sample_thompson,
        **{FIXED_PREFIX + item.name: build_constant(i) for i, item in enumerate(menu) if i},
        **{RULE_PREFIX + item.name: build_rule(i) for i, item in enumerate(menu) if i},
    }


class PooledThompson:
    """Thompson sampling with one Beta posterior per context and intervention, for all people."""

    def __init__(self, costs: Floats, context_count: int) -> None:
        self._costs, self._counts = costs, np.ones((2, context_count, len(costs)))

    def select_offers(
        self, contexts: NDArray[np.intp], rng: np.random.Generator
    ) -> NDArray[np.intp]:
        """Return an offer for each of `contexts`."""
        failure_counts, success_counts = self._counts[:, contexts]
        return (rng.beta(success_counts, failure_counts) - self._costs).argmax(axis=1)

    def add_outcomes(
        self, contexts: NDArray[np.intp], offers: Offers, successes: Successes
    ) -> None:
        """Count the `successes` of `offers`."""
        np.add.at(self._counts, (successes.astype(np.intp), contexts, offers), 1)
