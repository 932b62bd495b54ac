"""Parameter recovery: estimate the known traits of people simulated from a fit."""

import numpy as np
import pandas as pd

from traitmap.agents.likelihood import TableFactory
from traitmap.inference.traits.constants import QUANTILES
from traitmap.inference.traits.hierarchy.marginal_likelihood import MarginalLikelihood
from traitmap.inference.traits.hierarchy.model import transform_scores
from traitmap.inference.traits.hierarchy.person_posteriors import PosteriorSummarizer

_SIMULATED_PERSON_COUNT = 128


def simulate_recovery(
    likelihood: MarginalLikelihood,
    build_table: TableFactory,
    build_choice_table: TableFactory | None,
    hyperparameters: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Return `Fit.recovery`. Each simulated person faces the choice sets of a real one."""
    hierarchy, size = likelihood.hierarchy, _SIMULATED_PERSON_COUNT
    indices = np.resize(rng.permutation(len(likelihood.data.people)), size)
    data = likelihood.data.select_people(indices)
    noise = rng.standard_normal((size, len(hierarchy.traits)))
    scores = hierarchy.compute_scores(np.tile(hyperparameters, (size, 1)), data.design, noise)
    true_values = transform_scores(hierarchy.traits, scores)
    visits = data.visits.tocoo()
    person, cell = visits.coords
    shared = hierarchy.get_shared_values(hyperparameters)
    table, points = build_table(true_values), np.arange(size)[:, None]
    probability = table.compute_probabilities(shared, cell, points, person)[:, 0]
    # The cells of a choice set are adjacent, so one cumulative sum serves to sample all choices.
    choice_set = data.layout.choice_set[cell]
    starts = np.flatnonzero(np.diff(person, prepend=-1) | np.diff(choice_set, prepend=-1))
    cumulative = np.append(0, probability.cumsum(dtype=float))
    visited = np.repeat(np.arange(len(starts)), visits.data[starts].astype(int))
    bounds = cumulative[np.append(starts, len(cell))]
    chosen = np.searchsorted(cumulative[1:-1], rng.uniform(bounds[visited], bounds[visited + 1]))
    simulated = likelihood.with_data(data.replace_choices(person[chosen], cell[chosen]))
    if build_choice_table is not None:  # The logged variables are no evidence on simulated people.
        simulated = MarginalLikelihood.from_quadrature(
            simulated.data, hierarchy, likelihood.quadrature, build_choice_table
        )
    summarizer = PosteriorSummarizer(likelihood.quadrature, hierarchy.traits)
    estimates = summarizer.compute_estimates(simulated.compute_posteriors(hyperparameters))
    return pd.DataFrame(
        {
            "trait": np.tile(list(true_values), size),
            "true": np.column_stack(list(true_values.values())).ravel(),
            **{name: estimates[name].ravel() for name in QUANTILES},
        }
    )
