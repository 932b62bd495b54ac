"""Tabulate each user's behavior along a grid of shifts, and integrate over the shift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from traitmap.coaching import constants
from traitmap.coaching.simulation.cohort import Cohort
from traitmap.planning import Intervention
from traitmap.progress import track_progress
from traitmap.worlds.world import Floats, Indices

Float32s = NDArray[np.float32]

_USER_BATCH_SIZE = 512
_MIN_SHIFT_WEIGHT = 1e-9  # Smaller weights would be slow subnormal floats in later products.


@dataclass(frozen=True)
class ResponseTable:
    """A cohort's behaviors under shifts. The mappings are keyed by `Intervention.shifts`.

    Attributes:
        menu: The interventions.
        effect_multiples: The multiples of each intervention's mean shift that the grids cover.
        shift_grids: The shifts of each parameter.
        behavior_codes: For each parameter, the behaviors as (episodes, shifts, users).
    """

    menu: Sequence[Intervention]
    effect_multiples: Floats
    shift_grids: Mapping[str | None, Floats]
    behavior_codes: Mapping[str | None, Indices]

    def rank_behaviors(self) -> list[int]:
        """Return the behavior codes in order of decreasing frequency."""
        codes = np.concatenate([codes.ravel() for codes in self.behavior_codes.values()])
        return np.argsort(-np.bincount(codes), kind="stable").tolist()

    def compute_probabilities(self, behavior_code: int) -> Float32s:
        """Return the probability of one behavior, as (interventions, effect multiples, users)."""
        frequencies = {
            name: (codes == behavior_code).mean(axis=0, dtype=np.float32)
            for name, codes in self.behavior_codes.items()
        }
        return np.stack(
            [self.compute_shift_weights(item) @ frequencies[item.shifts] for item in self.menu]
        )

    def compute_shift_weights(self, item: Intervention) -> Float32s:
        """Return the distribution of an intervention's shift, as (effect multiples, shifts)."""
        shifts, multiples = self.shift_grids[item.shifts], self.effect_multiples[:, None]
        # A weaker effect varies less. The floor interpolates between the two nearest grid points.
        spacing = np.ptp(shifts[:2]) or 1.0
        standard_deviation = np.maximum(item.spread * np.minimum(abs(multiples), 1), spacing / 2)
        weights = np.exp(-0.5 * ((shifts - item.mean * multiples) / standard_deviation) ** 2)
        weights[(self.effect_multiples == 0) | (item.mean == item.spread == 0)] = shifts == 0
        weights[weights < _MIN_SHIFT_WEIGHT] = 0
        return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def tabulate_responses(
    cohort: Cohort,
    effect_multiples: Floats,
    rng: np.random.Generator,
    grid_size: int = constants.SHIFT_GRID_SIZE,
) -> ResponseTable:
    """Return the behaviors of `cohort` on about `grid_size` shifts of each shifted parameter."""
    grids = {
        name: _build_shift_grid(
            [item for item in cohort.menu if item.shifts == name], effect_multiples, grid_size
        )
        for name in dict.fromkeys(item.shifts for item in cohort.menu)
    }
    batches = np.split(np.arange(cohort.size), range(0, cohort.size, _USER_BATCH_SIZE)[1:])
    behavior_codes = {}
    with track_progress("Mapping responses", len(grids) * cohort.size) as advance:
        for name, shifts in grids.items():
            parts = []
            for user_indices in batches:
                parts.append(_sweep_shifts(cohort, name, shifts, user_indices, rng))
                advance(len(user_indices))
            behavior_codes[name] = np.concatenate(parts, axis=-1)
    return ResponseTable(cohort.menu, effect_multiples, grids, behavior_codes)


def _build_shift_grid(
    interventions: Sequence[Intervention], effect_multiples: Floats, grid_size: int
) -> Floats:
    """Return evenly spaced shifts that include 0 and cover those that `interventions` can cause."""
    extremes = [
        item.mean * multiple + sign * constants.SHIFT_GRID_STANDARD_DEVIATIONS * item.spread
        for item, multiple, sign in product(interventions, effect_multiples[[0, -1]], (-1, 1))
    ]
    low, high = min(0, *extremes), max(0, *extremes)
    spacing = (high - low) / grid_size or 1.0
    return spacing * np.arange(np.floor(low / spacing), np.ceil(high / spacing) + 1)


def _sweep_shifts(
    cohort: Cohort,
    name: str | None,
    shifts: Floats,
    user_indices: NDArray[np.intp],
    rng: np.random.Generator,
) -> Indices:
    """Return behavior codes as (episodes, shifts, users). Equal clipped values are solved once."""
    is_distinct, shifted = np.ones((len(user_indices), len(shifts)), bool), {}
    if name is not None:
        values = cohort.shift_parameter(name, shifts[:, None], user_indices).T
        is_distinct[:, 1:] = values[:, 1:] != values[:, :-1]
        shifted[name] = values[is_distinct]
    rows = user_indices.repeat(is_distinct.sum(axis=1))
    episode_count = (
        constants.EPISODES_PER_SHIFT if len(shifts) > 1 else constants.EPISODES_PER_SINGLE_SHIFT
    )
    codes = cohort.sample_behaviors(cohort.select_users(rows) | shifted, rng, episode_count)
    row_indices = is_distinct.cumsum().reshape(is_distinct.shape) - 1
    return codes.reshape(len(rows), -1).T.take(row_indices.T, axis=1)
