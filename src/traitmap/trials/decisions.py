"""The numeric arrays that the estimators use: an action given to a person, and what followed."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from traitmap.trials.arrays import Floats, Integers, Mask, encode_bits, find_run_starts
from traitmap.trials.constants import MAX_SAMPLE_SIZE

_MIN_SAMPLED_PEOPLE = 50


@dataclass(frozen=True, eq=False)
class Decisions:
    """Decisions sorted by person and time. Each array but the first two has one entry per decision.

    Attributes:
        feature_values: As (features, visits), with NaN for a missing value.
        action_sets: The distinct sets of allowed actions, as (sets, actions).
        person: The person's index.
        step: The number of earlier visits, including skipped ones.
        visit: The decision's column in `feature_values`.
        next_visit: The following visit's column, or -1.
        action_set: The row in `action_sets`.
        action: The index of the action given.
        score: The outcomes combined on a scale from 0 to 1, or NaN.
        dropped_out: Whether the person left the trial after this decision.
        history: The shrunken mean excess of the person's earlier scores over the average.
        propensity: The probability of the action given.
        weight: 1 / (propensity x response probability), or 0 where the reward is unknown.
    """

    feature_values: Floats
    action_sets: Mask
    person: Integers
    step: Integers
    visit: Integers
    next_visit: Integers
    action_set: Integers
    action: Integers
    score: Floats
    dropped_out: Mask
    history: Floats
    propensity: Floats
    weight: Floats

    def __len__(self) -> int:
        return len(self.person)

    @property
    def action_count(self) -> int:
        return self.action_sets.shape[1]

    @property
    def person_count(self) -> int:
        return len(self.person_starts)

    @cached_property
    def is_transition(self) -> Mask:
        """Whether each decision has both an outcome and a next state."""
        return (self.next_visit >= 0) & ~np.isnan(self.score)

    @cached_property
    def person_starts(self) -> NDArray[np.intp]:
        """The index of each person's first decision."""
        return find_run_starts(self.person)

    @cached_property
    def uniform_policy(self) -> Floats:
        """The uniform distribution over each set of allowed actions, as (sets, actions)."""
        return self.action_sets / self.action_sets.sum(axis=1, keepdims=True)

    def select_rows(self, selection: Mask | Integers) -> "Decisions":
        """Return the decisions at a mask or at indices."""
        if selection.dtype == bool and selection.all():
            return self
        rows = np.flatnonzero(selection) if selection.dtype == bool else selection
        columns = {field.name: getattr(self, field.name)[rows] for field in fields(self)[2:]}
        return replace(self, **columns)

    def find_person_rows(self, people: Integers) -> Integers:
        """Return the rows of `people`, which index `person_starts` and may repeat."""
        people = np.sort(people)
        sizes = np.diff(self.person_starts, append=len(self))[people]
        offsets = self.person_starts[people] - (np.cumsum(sizes) - sizes)
        return np.repeat(offsets, sizes) + np.arange(sizes.sum())

    def sample_rows(self) -> Integers:
        """Return all rows, or beyond `MAX_SAMPLE_SIZE` those of a fixed random sample of people."""
        if len(self) <= MAX_SAMPLE_SIZE:
            return np.arange(len(self))
        count = self.person_count
        sample_count = min(count, max(_MIN_SAMPLED_PEOPLE, count * MAX_SAMPLE_SIZE // len(self)))
        people = np.random.default_rng(0).choice(count, sample_count, replace=False)
        return self.find_person_rows(people)

    def sample_people(self) -> "Decisions":
        """Return the decisions at `sample_rows`."""
        return self if len(self) <= MAX_SAMPLE_SIZE else self.select_rows(self.sample_rows())

    def compute_thresholds(self) -> Floats:
        """Return each feature's mean over the transitions that have it, capped at its maximum."""
        visits = self.visit[self.is_transition] if self.is_transition.any() else self.visit
        thresholds = np.zeros(len(self.feature_values))
        for feature, all_values in enumerate(self.feature_values):
            values = all_values.take(visits)
            if np.isnan(mean := values.mean()):
                values = values[~np.isnan(values)]
                mean = values.mean() if len(values) else 0.0
            # Rounding can put the mean of a constant feature above its value.
            thresholds[feature] = min(mean, values.max()) if len(values) else mean
        return thresholds

    def binarize_features(self, thresholds: Floats, visits: Integers) -> Mask:
        """Return, as (features, `visits`), whether each value is at or above its threshold.

        A missing value gives 0. The feature's missing indicator distinguishes it from a low one.
        """
        bits = np.empty((len(thresholds), len(visits)), bool)
        for feature, threshold in enumerate(thresholds):
            values = self.feature_values[feature].take(visits)
            np.greater_equal(values, threshold, out=bits[feature])
        return bits

    def encode_states(
        self, features: list[int], thresholds: Floats, visits: Integers | None = None
    ) -> Integers:
        """Return the state at each decision, or at other `visits`."""
        visits = self.visit if visits is None else visits
        bits = [self.feature_values[index].take(visits) >= thresholds[index] for index in features]
        return encode_bits(np.array(bits, bool).reshape(len(bits), len(visits)))

    def build_covariates(self, thresholds: Floats) -> Floats:
        """Return the pre-treatment covariates: features, their bits, history, allowed actions."""
        values = self.feature_values.take(self.visit, axis=1)
        allowed = self.action_sets.T[~self.action_sets.all(axis=0)].take(self.action_set, axis=1)
        bits = values >= thresholds[:, None]
        np.copyto(values, thresholds[:, None], where=np.isnan(values))
        return np.vstack([values, bits, self.history, allowed]).T

    def map_blocks(self, function: Callable[["Decisions"], Floats]) -> Floats:
        """Apply a row-wise `function` in blocks, to bound the memory of its intermediate arrays."""
        if len(self) <= MAX_SAMPLE_SIZE:
            return function(self)
        blocks = np.array_split(np.arange(len(self)), 5 * len(self) // MAX_SAMPLE_SIZE)
        return np.concatenate([function(self.select_rows(rows)) for rows in blocks])
