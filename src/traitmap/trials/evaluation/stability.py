"""Rerun a whole method on bootstrap samples of people, and on permuted actions."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

from traitmap import parallel
from traitmap.trials.constants import MAX_BOOTSTRAP_COUNT, MAX_PERMUTATION_COUNT
from traitmap.trials.data.trial_log import Log
from traitmap.trials.decisions import Decisions
from traitmap.trials.learning.model import FitMethod, FittedModel
from traitmap.trials.study import Study

_MAX_DECISIONS_AT_FULL_COUNT = 10_000


@dataclass(frozen=True, eq=False)
class Stability:
    """How often bootstrap samples of people lead to the same features.

    Attributes:
        selected: The proportion of resamples that select each candidate.
        same_features: The proportion that select exactly the features of the whole log.
        resamples: The number of resamples.
    """

    selected: pd.Series
    same_features: float
    resamples: int


def bootstrap_selection(log: Log, fitted: FittedModel, method: FitMethod, seed: int) -> Stability:
    """Repeat the feature selection of `method` on bootstrap samples of people."""
    decisions = log.decisions.select_rows(log.decisions.weight > 0)
    count = _choose_repeat_count(decisions, MAX_BOOTSTRAP_COUNT)
    selections: list[set[int]] = [set()] * count
    if log.features and log.study.max_features:
        task = partial(_select_on_resample, decisions, log.study, method)
        selections = parallel.run(task, range(count), label="Resampling people", seed=seed)
    frequencies = {
        name: np.mean([index in selection for selection in selections])
        for index, name in enumerate(log.features)
    }
    same_features = selections.count(set(fitted.features)) / count
    return Stability(pd.Series(frequencies, dtype=float), same_features, count)


def estimate_permuted_gain(log: Log, method: FitMethod, seed: int) -> float:
    """Return the mean gain that the model claims when permutation has removed every effect."""
    decisions = log.decisions.select_rows(log.decisions.weight > 0)
    task = partial(_predict_gain_on_permutation, decisions, log.study, method)
    count = _choose_repeat_count(decisions, MAX_PERMUTATION_COUNT)
    return float(np.mean(parallel.run(task, range(count), label="Shuffling actions", seed=seed)))


def _select_on_resample(
    decisions: Decisions, study: Study, method: FitMethod, _: int, rng: Generator
) -> set[int]:
    people = rng.integers(decisions.person_count, size=decisions.person_count)
    return set(method(decisions.select_rows(decisions.find_person_rows(people)), study).features)


def _predict_gain_on_permutation(
    decisions: Decisions, study: Study, method: FitMethod, _: int, rng: Generator
) -> float:
    """Permute the actions among the decisions that allowed the same ones, and refit."""
    rows, action_set = np.empty(len(decisions), int), decisions.action_set
    rows[np.argsort(action_set)] = np.lexsort((rng.random(len(rows)), action_set))
    permuted = replace(decisions, action=decisions.action[rows], weight=decisions.weight[rows])
    return float(method(permuted, study).predict_gains(permuted).mean())


def _choose_repeat_count(decisions: Decisions, max_count: int) -> int:
    """Reduce the count for a long log, to a fifth at most."""
    count = max_count * _MAX_DECISIONS_AT_FULL_COUNT // len(decisions)
    return int(np.clip(count, max_count // 5, max_count))
