"""The likelihood of a noisy user's steps, which reveal more about traits than a behavior's name."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from traitmap.coaching import constants
from traitmap.coaching.records import Step
from traitmap.coaching.simulation.behaviors import index_state_actions
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.coaching.simulation.responses import Float32s, ResponseTable
from traitmap.planning import log_policy

_MAX_TABLE_CELLS = 20_000_000
_EPISODE_CACHE_SIZE = 4096
_NEGLIGIBLE_SHIFT_WEIGHT = 1e-3


class StepLikelihood:
    """Scores steps for each user of a noisy cohort. Its policy tables are built on first use."""

    def __init__(self, cohort: Cohort, responses: ResponseTable) -> None:
        self._cohort, self._shift_grids = cohort, responses.shift_grids
        self._shift_weights = [responses.compute_shift_weights(item) for item in cohort.menu]
        self._state_action_indices = index_state_actions(cohort.world)
        self.compute_log_likelihood = lru_cache(_EPISODE_CACHE_SIZE)(self._compute_log_likelihood)

    @cached_property
    def is_available(self) -> bool:
        """Whether the policy tables fit in `_MAX_TABLE_CELLS`."""
        cohort = self._cohort
        # The user with the highest discount has the most stages.
        user = cohort.select_users(cohort.parameter_values["discount"].argmax())
        policy_count = cohort.size * sum(map(len, self._shift_grids.values()))
        return policy_count * log_policy(cohort.world, **user).size <= _MAX_TABLE_CELLS

    @cached_property
    def _log_policies(self) -> dict[str | None, Float32s]:
        """The log policies by shifted parameter, as (stages, state-actions, shifts, users)."""
        cohort = self._cohort
        tables: dict[str | None, np.ndarray] = {}
        min_log_probability = np.log(constants.MIN_STEP_PROBABILITY)
        for name, shifts in self._shift_grids.items():
            shifted = {name: cohort.shift_parameter(name, shifts[:, None])} if name else {}
            table = log_policy(cohort.world, **cohort.parameter_values | shifted)
            table = np.maximum(table, min_log_probability, dtype=np.float32)
            table = table.reshape(len(shifts), cohort.size, *table.shape[-2:])
            tables[name] = np.ascontiguousarray(table.transpose(2, 3, 0, 1))
        return tables

    def _compute_log_likelihood(
        self, intervention_index: int, effect_index: int, steps: Sequence[Step]
    ) -> Float32s:
        """Return each user's log likelihood up to a constant, with the shift summed out."""
        table = self._log_policies[self._cohort.menu[intervention_index].shifts]
        weights = self._shift_weights[intervention_index][effect_index]
        significant = np.flatnonzero(weights > _NEGLIGIBLE_SHIFT_WEIGHT)
        support = slice(significant[0], significant[-1] + 1)
        stages = np.minimum(np.arange(len(steps)), len(table) - 1)
        state_actions = [self._state_action_indices[step] for step in steps]
        log_ratios = table[stages, state_actions, support].sum(axis=0)
        log_ratios -= log_ratios.max()
        ratios = np.exp(np.maximum(log_ratios, constants.MIN_EPISODE_LOG_LIKELIHOOD_RATIO))
        return np.log(weights[support] @ ratios)
